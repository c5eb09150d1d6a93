"""How to reach the cluster and prove who we are."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from shipper.settings.table import Table


class Cluster(Table):
    username: Annotated[str | None, Meta(description="The user for basic authentication.")] = None
    password_file: Annotated[
        Path | None, Meta(description="Holds that user's password. Or set `CONDOR_SHIPPER_PASSWORD`.")
    ] = None
    api_key_file: Annotated[
        Path | None,
        Meta(description="Holds an API key, encoded or as `id:key`. Or set `CONDOR_SHIPPER_API_KEY`."),
    ] = None
    token_file: Annotated[
        Path | None,
        Meta(description="Holds a bearer token, which may change. Or set `CONDOR_SHIPPER_TOKEN`."),
    ] = None
    aws_region: Annotated[
        str | None, Meta(description="Sign requests with AWS SigV4 for this region. Needs the `aws` extra.")
    ] = None
    aws_service: Annotated[
        Literal["es", "aoss"], Meta(description="`es` for a managed domain, `aoss` for a serverless one.")
    ] = "es"
    ca_file: Annotated[
        Path | None, Meta(description="The authorities to trust, in PEM. Default: the system's trust store.")
    ] = None
    certificate_file: Annotated[Path | None, Meta(description="A client certificate, in PEM.")] = None
    key_file: Annotated[
        Path | None, Meta(description="The client certificate's key, unless it is in the same file.")
    ] = None
    verify_certificate: Annotated[
        bool, Meta(description="Check the server's certificate. Without it, anyone can pose as the server.")
    ] = True
    allow_cleartext_credentials: Annotated[
        bool, Meta(description="Send credentials over `http://` to hosts other than loopback.")
    ] = False
    timeout_seconds: Annotated[
        float, Meta(description="How long a server may stay silent before a request fails.", gt=0, le=86400)
    ] = 60
