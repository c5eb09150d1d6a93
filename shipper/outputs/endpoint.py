"""One HTTP server and the credentials for it, which nothing that it says can bring into a log."""

import json
import re
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from shipper.errors import ConfigError, OutputError
from shipper.outputs.credentials import WANTS_CERTIFICATE, Credentials, Proof
from shipper.settings.urls import Url


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str
    parsed: Any  # None unless the text is a JSON object or array


class Endpoint:
    """Safe to share between threads."""

    def __init__(
        self, url: Url, credentials: Credentials | None, tls: ssl.SSLContext, *, table: str, cleartext: bool
    ) -> None:
        from shipper.outputs.transport import Transport  # slow to import, and most commands ask no server

        if credentials and not (url.tls or url.loopback or cleartext):
            raise ConfigError(
                f"Credentials would go unencrypted to {url}. "
                f"Use https://, or set {table}.allow_cleartext_credentials = true."
            )
        self.url, self._credentials, self._table = url, credentials, table
        self._transport = Transport(url, tls, table)

    def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any],
        body: bytes | None,
        headers: Mapping[str, str],
        timeout_seconds: float,
    ) -> Reply:
        """Any reply, whatever its status. OutputError if there is none."""
        target = quote(f"{self.url.prefix}/{path.lstrip('/')}", safe="/%*,:=")
        if query := {name: _parameter(value) for name, value in params.items() if value is not None}:
            target += "?" + urlencode(query, quote_via=quote)
        proof = self._prove(method, self._transport.host + target, body)
        status, reply_headers, text = self._transport.send(
            method, target, body, {**headers, **proof.headers}, timeout_seconds
        )
        if status >= 300:
            text = _blanked(text, proof.secrets)
        return Reply(status, reply_headers, text, _parse(text))

    def advice(self, reply: Reply) -> str:
        """What to do about a status that means the same from any server or proxy."""
        if reply.status == 401 and not self._credentials:
            return f"It wants credentials: set username and password_file, or a token, in [{self._table}]."
        if reply.status == 401 and self._credentials:
            return f"It refused the credentials: check {self._credentials.source}."
        if reply.status == 403:
            given = self._credentials.source if self._credentials else f"the credentials in [{self._table}]"
            return f"The account lacks a right: grant it, or check {given}."
        if 300 <= reply.status < 400:
            place = re.split("[?#;]", reply.headers.get("location", ""))[0].rpartition("@")[2][:200]
            return f"It redirects to {place!r}, and redirects are not followed. Set url to the server itself."
        if reply.status == 400 and "HTTPS" in reply.text and not self.url.tls:
            return "That port expects TLS: start url with https://."
        if reply.status == 400 and "certificate" in reply.text:
            return WANTS_CERTIFICATE
        return ""

    def close(self) -> None:
        self._transport.close()

    def _prove(self, method: str, url: str, body: bytes | None) -> Proof:
        try:
            return self._credentials.prove(method, url, body) if self._credentials else Proof({})
        except ConfigError as error:  # the file may be in the middle of being replaced
            raise OutputError(f"{self.url} was not asked. {error}") from None


def _blanked(text: str, secrets: tuple[str, ...]) -> str:
    if parsed := _parse(text):
        text = json.dumps(parsed)  # some servers escape the `/` and `=` of base64
    for secret in secrets:
        text = text.replace(json.dumps(secret)[1:-1], "***")
    return text


def _parse(text: str) -> Any:
    try:
        parsed = json.loads(text)  # unlike orjson, it takes the half characters that a cut preview ends in
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict | list) else None


def _parameter(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
