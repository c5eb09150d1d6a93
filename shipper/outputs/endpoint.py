"""One HTTP server, and why it could not be reached, in plain words."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from http.client import BadStatusLine, IncompleteRead
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import opensearchpy
import urllib3

from shipper import __version__
from shipper.errors import ConfigError, OutputError
from shipper.outputs.credentials import Credentials, Proof
from shipper.settings.urls import Url

_EVERY_STATUS = range(1000)
_KEPT_CONNECTIONS = 16
_NAME_MISMATCHES = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


class _QuietTransport(opensearchpy.Urllib3HttpConnection):
    """The library would log whole bodies, and turn a server's headers into Python warnings."""

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    log_request_success = log_request_fail = _raise_warnings = _ignore


class Endpoint:
    """Safe to share between threads. It never retries, and follows no redirect."""

    def __init__(
        self, url: Url, credentials: Credentials | None, tls: ssl.SSLContext, *, table: str, cleartext: bool
    ) -> None:
        if credentials and not (url.tls or url.loopback or cleartext):
            raise ConfigError(
                f"Credentials would go unencrypted to {url}. "
                f"Use https://, or set {table}.allow_cleartext_credentials = true."
            )
        self.url, self._credentials, self._table = url, credentials, table
        self._transport = _QuietTransport(
            url.host,
            url.port,
            use_ssl=url.tls,
            ssl_context=tls,
            pool_maxsize=_KEPT_CONNECTIONS,
            headers={"user-agent": f"condor-shipper/{__version__}", "accept": "application/json"},
        )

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
        target = quote(f"{self.url.prefix}/{path.lstrip('/')}", safe="/%*,:?=&+")
        if query := {name: _parameter(value) for name, value in params.items() if value is not None}:
            target += ("&" if "?" in target else "?") + urlencode(query, quote_via=quote)
        proof = self._prove(method, self._transport.host + target, body)
        try:
            status, reply_headers, text = self._transport.perform_request(
                method,
                target,
                body=body,
                timeout=timeout_seconds,
                ignore=_EVERY_STATUS,
                headers={name.lower(): value for name, value in {**headers, **proof.headers}.items()},
            )
        except opensearchpy.ConnectionError as error:
            raise OutputError(f"{self.url} {self._explain(error, timeout_seconds)}") from None
        if status >= 300:
            for secret in proof.secrets:
                text = text.replace(secret, "***")
        return Reply(status, reply_headers, text)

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
            place = reply.headers.get("location", "").partition("?")[0].rpartition("@")[2][:200]
            return f"It redirects to {place!r}, and redirects are not followed. Set url to the server itself."
        if reply.status == 400 and "HTTPS" in reply.text and not self.url.tls:
            return "That port expects TLS: start url with https://."
        if reply.status == 400 and "certificate" in reply.text:
            return self._wants_certificate
        return ""

    def close(self) -> None:
        self._transport.close()

    @property
    def _wants_certificate(self) -> str:
        return "It wants a client certificate that it trusts: check certificate_file and key_file."

    def _prove(self, method: str, url: str, body: bytes | None) -> Proof:
        try:
            return self._credentials.prove(method, url, body) if self._credentials else Proof({})
        except ConfigError as error:  # the file may be in the middle of being replaced
            raise OutputError(f"{self.url} was not asked. {error}") from None

    def _explain(self, error: opensearchpy.ConnectionError, timeout_seconds: float) -> str:
        causes = list(_causes(error))
        for cause in reversed(causes):
            match cause:
                case ssl.SSLCertVerificationError() if cause.verify_code in _NAME_MISMATCHES:
                    return f"has a certificate for another name than {self.url.host}. Use that name in url."
                case ssl.SSLCertVerificationError():
                    return (
                        f"has a certificate that is not trusted ({cause.verify_message}). "
                        f"Renew it if it has expired; else set {self._table}.ca_file to its authority."
                    )
                case ssl.SSLError() if any(word in str(cause) for word in ("WRONG_VERSION", "RECORD_LAYER")):
                    return "does not speak TLS. If that is intended, start url with http://."
                case ssl.SSLError() if any(word in str(cause) for word in ("_CERTIFICATE", "UNKNOWN_CA")):
                    return f"ended the TLS handshake. {self._wants_certificate}"
                case ConnectionRefusedError():
                    return (
                        f"refused the connection on port {self.url.port}. Start the server, or correct url."
                    )
                case socket.gaierror():
                    return f"has a host name that does not resolve ({cause.strerror}). Check url."
                case TimeoutError() | urllib3.exceptions.ReadTimeoutError():
                    return (
                        f"did not answer within {timeout_seconds:g} s. "
                        f"Check the server and firewalls, or raise {self._table}.timeout_seconds."
                    )
                case IncompleteRead() | urllib3.exceptions.InvalidChunkLength():
                    return "sent a reply that was cut off."
                case UnicodeDecodeError():
                    return "sent a reply that is not JSON, perhaps a proxy's page. Check url."
                case ConnectionError() | BadStatusLine() | ssl.SSLEOFError():
                    hint = "" if self.url.tls else " If it expects TLS, start url with https://."
                    return f"closed the connection without an HTTP reply.{hint}"
        root = causes[-1]
        return f"cannot be reached: {root if isinstance(root, OSError) else type(root).__name__}."


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The libraries wrap an error several times, as an argument or as a cause."""
    yield error
    inner = next((arg for arg in error.args if isinstance(arg, BaseException)), error.__cause__)
    if inner:
        yield from _causes(inner)


def _parameter(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
