"""Requests to the search cluster, with failover between its URLs."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import orjson

from shipper.errors import ConfigError, OutputError
from shipper.outputs.credentials import cluster_credentials, cluster_tls_context
from shipper.outputs.endpoint import Endpoint, Reply
from shipper.settings import Settings
from shipper.settings.urls import parse_url

log = logging.getLogger(__name__)

# These mean the same from a proxy as from the cluster. A proxy's own 400 or 404 says nothing of our data.
_MEANINGFUL_WITHOUT_JSON = (401, 403, 413, 429)
_WORTH_ANOTHER_URL = (None, 502, 503, 504)
_LONGEST_REASON_CHARACTERS = 2000


class ClusterError(OutputError):
    """`status` is None when there was no usable reply. `type` and `reason` are the server's, or empty."""

    def __init__(self, message: str, status: int | None = None, type: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.status, self.type, self.reason = status, type, reason


class Connection:
    """Safe to share between threads. `urls` takes the cluster's credentials to another server."""

    def __init__(self, settings: Settings, urls: Sequence[str] | None = None) -> None:
        cluster = settings.cluster
        parsed = [parse_url(url) for url in (settings.url if urls is None else urls)]
        if not parsed:
            raise ConfigError("No cluster is configured. Give --url, or set url in the configuration file.")
        credentials, tls = cluster_credentials(cluster), cluster_tls_context(cluster)
        self._endpoints = [
            Endpoint(url, credentials, tls, table="cluster", cleartext=cluster.allow_cleartext_credentials)
            for url in parsed
        ]
        self._current = 0
        self._timeout_seconds = cluster.timeout_seconds

    @property
    def url(self) -> str:
        """The URL in use, safe to print."""
        return str(self._endpoints[self._current].url)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Mapping[str, Any] | None = None,
        timeout_seconds: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """The parsed reply. `body` is ready bytes or a JSON-able object. Each URL is tried at most once."""
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        content_type = "application/x-ndjson" if path.endswith("_bulk") else "application/json"
        headers = {"content-type": content_type, **(headers or {})}
        timeout_seconds = timeout_seconds or self._timeout_seconds
        failures: list[ClusterError] = []
        first = self._current
        for position in chain(range(first, len(self._endpoints)), range(first)):
            endpoint = self._endpoints[position]
            try:
                reply = endpoint.exchange(method, path, params or {}, data, headers, timeout_seconds)
            except OutputError as error:
                failures.append(ClusterError(str(error)))
                continue
            failure = _failure(endpoint, reply)
            if failure and failure.status in _WORTH_ANOTHER_URL:
                failures.append(failure)
                continue
            if failures:
                log.warning("%s Now using %s.", failures[0], endpoint.url)
                self._current = position
            if failure:
                raise failure
            return reply.parsed
        telling = next((failure for failure in failures if failure.status), failures[0])
        raise ClusterError(" ".join(map(str, failures)), telling.status, telling.type, telling.reason)

    def server_seconds(self) -> float:
        """The server's clock as a Unix time, rounded down to a second."""
        health = self.request("GET", "/_cat/health", params={"format": "json"})  # a Date header is a proxy's
        try:
            return float(health[0]["epoch"])
        except (LookupError, TypeError, ValueError):
            raise ClusterError(f"{self.url} does not tell the time. Check that url is the cluster.") from None

    def close(self) -> None:
        for endpoint in self._endpoints:
            endpoint.close()


def _failure(endpoint: Endpoint, reply: Reply) -> ClusterError | None:
    if reply.status < 300 and reply.parsed is not None:
        return None
    start = f"{endpoint.url} answered HTTP {reply.status}"
    advice = endpoint.advice(reply)
    if reply.parsed is None or reply.status < 400:
        status = reply.status if reply.status in _MEANINGFUL_WITHOUT_JSON else None
        return ClusterError(f"{start}. {advice}" if advice else start + _unusable(reply), status)
    type, reason = error_of(reply.parsed)
    if type == "cluster_block_exception":  # a 403 that is not about rights
        advice = ""
    said = "".join(f": {part}" for part in (type, reason.rstrip(".")) if part)
    return ClusterError(f"{start}{said}. {advice}".rstrip(), reply.status, type, reason)


def _unusable(reply: Reply) -> str:
    text = reply.text.lstrip()
    if reply.status == 413:
        return ": the request is larger than the server or its proxy allows."
    if reply.status == 429:
        return ": too many requests."
    if not text:
        return " with an empty body."
    if text.startswith(("{", "[")):
        return " with JSON that is cut off or damaged."
    what = "an HTML page" if text.startswith("<") else "text that is not JSON"
    return f" with {what}, probably a proxy's. Check that url leads to the cluster, and that it is up."


def error_of(parsed: Any) -> tuple[str, str]:
    """The type and the reasons, outermost first, of the `error` in a reply or in a bulk item."""
    if not isinstance(parsed, dict):
        return "", ""
    error = parsed.get("error")
    if not isinstance(error, dict):  # Kibana, AWS and the security plugins put the text in `message`
        return "", _one_line(parsed.get("message") or parsed.get("Message") or error or "")
    causes = [error]
    while isinstance(inner := causes[-1].get("caused_by"), dict):
        causes.append(inner)
    if isinstance(roots := error.get("root_cause"), list):
        causes += [root for root in roots[:1] if isinstance(root, dict)]
    reasons = dict.fromkeys(str(cause["reason"]) for cause in causes if cause.get("reason"))
    return _one_line(error.get("type", "")), _one_line(": ".join(reasons))


def _one_line(said: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(said)[:_LONGEST_REASON_CHARACTERS])
