"""A request's way to one server and back, and why it failed, in plain words."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from http.client import BadStatusLine, IncompleteRead
from typing import Any

import opensearchpy
import urllib3

from shipper import __version__
from shipper.errors import OutputError
from shipper.outputs.credentials import WANTS_CERTIFICATE
from shipper.settings.urls import Url

_EVERY_STATUS = range(1000)
_KEPT_CONNECTIONS = 16
_NAME_MISMATCHES = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH


class Transport(opensearchpy.Urllib3HttpConnection):
    """It never retries, and follows no redirect."""

    def __init__(self, url: Url, tls: ssl.SSLContext, table: str) -> None:
        super().__init__(
            url.host,
            url.port,
            use_ssl=url.tls,
            ssl_context=tls,
            pool_maxsize=_KEPT_CONNECTIONS,
            headers={"user-agent": f"condor-shipper/{__version__}", "accept": "application/json"},
        )
        self._url, self._table = url, table

    def send(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], timeout_seconds: float
    ) -> tuple[int, Mapping[str, str], str]:
        """The reply's status, headers and text. OutputError if there is no reply."""
        headers = {name.lower(): value for name, value in headers.items()}  # or they would not replace ours
        try:
            reply: tuple[int, Mapping[str, str], str] = self.perform_request(
                method, target, body=body, timeout=timeout_seconds, ignore=_EVERY_STATUS, headers=headers
            )
        except opensearchpy.ConnectionError as error:
            raise OutputError(f"{self._url} {self._explain(error, timeout_seconds)}") from None
        return reply

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        """The library would log whole bodies, and turn a server's headers into Python warnings."""

    log_request_success = log_request_fail = _raise_warnings = _ignore

    def _explain(self, error: opensearchpy.ConnectionError, timeout_seconds: float) -> str:
        causes = list(_causes(error))
        for cause in reversed(causes):
            match cause:
                case ssl.SSLCertVerificationError() if cause.verify_code in _NAME_MISMATCHES:
                    return f"has a certificate for another name than {self._url.host}. Use that name in url."
                case ssl.SSLCertVerificationError():
                    return (
                        f"has a certificate that is not trusted ({cause.verify_message}). "
                        f"Renew it if it has expired; else set {self._table}.ca_file to its authority."
                    )
                case ssl.SSLError() if any(word in str(cause) for word in ("WRONG_VERSION", "RECORD_LAYER")):
                    return "does not speak TLS. If that is intended, start url with http://."
                case ssl.SSLError() if any(word in str(cause) for word in ("_CERTIFICATE", "UNKNOWN_CA")):
                    return f"ended the TLS handshake. {WANTS_CERTIFICATE}"
                case ConnectionRefusedError():
                    return (
                        f"refused the connection on port {self._url.port}. Start the server, or correct url."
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
                    hint = "" if self._url.tls else " If it expects TLS, start url with https://."
                    return f"closed the connection without an HTTP reply.{hint}"
        root = causes[-1]
        return f"cannot be reached: {root if isinstance(root, OSError) else type(root).__name__}."


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The libraries wrap an error several times, as an argument or as a cause."""
    yield error
    inner = next((arg for arg in error.args if isinstance(arg, BaseException)), error.__cause__)
    if inner:
        yield from _causes(inner)
