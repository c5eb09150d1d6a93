"""How the agent proves who it is, and whom it trusts."""

import logging
import ssl
import sys
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol

from shipper.errors import ConfigError
from shipper.settings import secrets
from shipper.settings.cluster import Cluster
from shipper.settings.secrets import Secret, open_credential

WANTS_CERTIFICATE = "It wants a client certificate that it trusts: check certificate_file and key_file."
_IN_PEM = "in PEM form, with -----BEGIN at the start of a line. `openssl` converts DER and PKCS #12."


class Proof(NamedTuple):
    headers: dict[str, str]
    secrets: tuple[str, ...] = ()  # to blank out, should a server repeat them

    def __repr__(self) -> str:
        return "Proof(...)"


class Credentials(Protocol):
    @property
    def source(self) -> str:
        """The settings to edit when they are refused."""

    def prove(self, method: str, url: str, body: bytes | None) -> Proof: ...


class Password:
    def __init__(self, username: str, secret: Secret) -> None:
        secret.read()
        self._username, self._secret = username, secret
        self.source = f"the username {username!r} and {secret.source}"

    def prove(self, method: str, url: str, body: bytes | None) -> Proof:
        encoded = _base64(f"{self._username}:{self._secret.read()}")
        # Blanking a password such as "condor" out of index names would give it away.
        return Proof({"authorization": f"Basic {encoded}"}, (encoded,))


class Token:
    def __init__(self, scheme: str, secret: Secret) -> None:
        self._scheme, self._secret = scheme, secret
        self.source = secret.source
        self._read()

    def prove(self, method: str, url: str, body: bytes | None) -> Proof:
        token = self._read()
        # Elasticsearch shows a key in both forms, and base64 has no colon.
        sent = _base64(token) if self._scheme == "ApiKey" and ":" in token else token
        return Proof({"authorization": f"{self._scheme} {sent}"}, (sent, token))

    def _read(self) -> str:
        token = self._secret.read()
        if not token.isascii() or " " in token:
            raise ConfigError(f"{self.source} must hold the token alone: ASCII, with no spaces.")
        return token


class AwsSignature:
    source = "cluster.aws_region and the AWS credentials"

    def __init__(self, region: str, service: str) -> None:
        try:
            from botocore.session import Session
        except ImportError:
            raise ConfigError(f"cluster.aws_region needs: {sys.executable} -m pip install botocore") from None
        logging.getLogger("botocore").setLevel(logging.ERROR)  # at debug level it prints session tokens
        self._session, self._region, self._service = Session(), region, service

    def prove(self, method: str, url: str, body: bytes | None) -> Proof:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            found = self._session.get_credentials()
            keys = found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise ConfigError(f"Cannot get AWS credentials: {error}") from None
        if not keys:
            raise ConfigError("cluster.aws_region is set, but no AWS credentials were found.")
        # Not opensearch-py's signer, which signs a space in the query as `+`.
        request = AWSRequest(method, url, {"X-Amz-Content-SHA256": sha256(body or b"").hexdigest()}, body)
        SigV4Auth(keys, self._service, self._region).add_auth(request)
        return Proof(dict(request.headers), (keys.token,) if keys.token else ())


def cluster_credentials(cluster: Cluster) -> Credentials | None:
    password = Secret(secrets.PASSWORD, cluster.password_file, "cluster.password_file")
    api_key = Secret(secrets.API_KEY, cluster.api_key_file, "cluster.api_key_file")
    token = Secret(secrets.TOKEN, cluster.token_file, "cluster.token_file")
    found = [
        password_of(cluster.username, password, "cluster.username"),
        Token("ApiKey", api_key) if api_key.given else None,
        Token("Bearer", token) if token.given else None,
        AwsSignature(cluster.aws_region, cluster.aws_service) if cluster.aws_region else None,
    ]
    return only_one(found)


def password_of(username: str | None, password: Secret, username_setting: str) -> Password | None:
    if username and ":" in username:  # not repeated: a password may follow the colon
        raise ConfigError(f"{username_setting} must hold no colon. The password goes in {password.setting}.")
    if username:
        return Password(username, password)
    if password.given:
        raise ConfigError(f"{password.source} is set, but {username_setting} is not.")
    return None


def only_one(candidates: Sequence[Credentials | None]) -> Credentials | None:
    given = [found for found in candidates if found]
    if len(given) > 1:
        raise ConfigError(f"Keep one way to authenticate: {'; or '.join(found.source for found in given)}.")
    return given[0] if given else None


def tls_context(ca_file: Path | None, table: str) -> ssl.SSLContext:
    path = ca_file and _readable(ca_file, f"{table}.ca_file")
    try:
        context = ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ConfigError(f"{table}.ca_file must hold certificates {_IN_PEM}") from None
    # The same verdict on every Python: from 3.13 the default refuses many a private authority.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def cluster_tls_context(cluster: Cluster) -> ssl.SSLContext:
    context = tls_context(cluster.ca_file, "cluster")
    if not cluster.verify_certificate:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if cluster.certificate_file:
        certificate = _readable(cluster.certificate_file, "cluster.certificate_file")
        key = cluster.key_file and _readable(cluster.key_file, "cluster.key_file")
        try:
            context.load_cert_chain(certificate, key, password=_refuse_to_prompt)
        except ssl.SSLError as error:
            if "MISMATCH" in str(error):
                raise ConfigError("The key in cluster.key_file belongs to another certificate.") from None
            raise ConfigError(
                f"cluster.certificate_file and cluster.key_file must hold a certificate and its key {_IN_PEM}"
            ) from None
    elif cluster.key_file:
        raise ConfigError("cluster.key_file is set, but cluster.certificate_file is not.")
    return context


def _refuse_to_prompt() -> NoReturn:
    raise ConfigError("The key in cluster.key_file is encrypted. Decrypt it with `openssl pkey`.")


def _readable(path: Path, setting: str) -> str:
    """OpenSSL would not say which file it cannot read."""
    with open_credential(path, setting) as file:
        return file.name


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()
