"""A server's URL, checked so that it is safe to print."""

import re
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from shipper.errors import ConfigError

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Url(NamedTuple):
    text: str
    tls: bool
    host: str
    port: int
    prefix: str

    def __str__(self) -> str:
        return self.text

    @property
    def loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def parse_url(text: str, setting: str = "url") -> Url:
    """No error repeats `text`: a mistyped URL may hold a password anywhere."""
    text = text.strip().rstrip("/")
    if "@" in text:
        raise ConfigError(
            f"{setting} must not hold a user or password, which the process list and logs would show. "
            "Use the username and password_file settings."
        )
    if not text.lower().startswith(("http://", "https://")):
        raise ConfigError(
            f"{setting} must start with https:// or http://, as in https://search.example:9200."
        )
    if re.search(r"[\s?#,]", text) or not text.isprintable():
        raise ConfigError(f"{setting} must hold no space, comma, ? or #. Give several URLs as a list.")
    try:
        parts = urlsplit(text)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host, port = "", None
    if not re.fullmatch(r"[\w.:-]+", host) or port == 0:
        raise ConfigError(f"{setting} has no valid host and port. Write it as https://search.example:9200.")
    return Url(text, parts.scheme == "https", host, port or _DEFAULT_PORTS[parts.scheme], parts.path)
