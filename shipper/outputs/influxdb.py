"""Metrics to InfluxDB, in line protocol over HTTP."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from shipper.errors import ConfigError, OutputError
from shipper.outputs.connection import error_of
from shipper.outputs.credentials import Token, only_one, password_of, tls_context
from shipper.outputs.endpoint import Endpoint
from shipper.outputs.escapes import percent_encoder
from shipper.outputs.output import Output, Receipt
from shipper.outputs.readings import Reading, render_each
from shipper.records import Document
from shipper.settings import Settings, secrets
from shipper.settings.table import Table
from shipper.settings.urls import parse_url

_TABLE = "outputs.influxdb"
_POINTS_AT_FAULT = re.compile("partial write|unable to parse|field type conflict")

# Line protocol has no escape for a backslash or a newline in a name or a tag. `#` starts a comment.
_measurement = percent_encoder(r"\\|^[#_]")
_tag = percent_encoder(r"\\")


class Options(Table):
    url: Annotated[str, Meta(description="The server.")] = "http://127.0.0.1:8086"
    database: Annotated[str, Meta(description="InfluxDB 1: the database, which must exist.")] = "htcondor"
    username: Annotated[str | None, Meta(description="InfluxDB 1: the user.")] = None
    password_file: Annotated[
        Path | None,
        Meta(description="Holds that user's password. Or set `CONDOR_SHIPPER_INFLUXDB_PASSWORD`."),
    ] = None
    bucket: Annotated[str | None, Meta(description="InfluxDB 2: the bucket, in place of a database.")] = None
    organization: Annotated[str | None, Meta(description="InfluxDB 2: the bucket's organization.")] = None
    token_file: Annotated[
        Path | None, Meta(description="InfluxDB 2: holds the token. Or set `CONDOR_SHIPPER_INFLUXDB_TOKEN`.")
    ] = None
    ca_file: Annotated[Path | None, Meta(description="As in `[cluster]`.")] = None
    allow_cleartext_credentials: Annotated[bool, Meta(description="As in `[cluster]`.")] = False
    timeout_seconds: Annotated[float, Meta(description="As in `[cluster]`.", gt=0, le=86400)] = 30


class InfluxDb(Output):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        if options.organization and not options.bucket:
            raise ConfigError(f"{_TABLE}.organization is set, but {_TABLE}.bucket is not.")
        password = secrets.Secret(secrets.INFLUXDB_PASSWORD, options.password_file, f"{_TABLE}.password_file")
        token = secrets.Secret(secrets.INFLUXDB_TOKEN, options.token_file, f"{_TABLE}.token_file")
        by_password = password_of(options.username, password, f"{_TABLE}.username")
        self._endpoint = Endpoint(
            parse_url(options.url, f"{_TABLE}.url"),
            only_one([by_password, Token("Token", token) if token.given else None]),
            tls_context(options.ca_file, _TABLE),
            table=_TABLE,
            cleartext=options.allow_cleartext_credentials,
        )
        self._options = options

    def send(self, documents: Sequence[Document]) -> Receipt:
        lines, refused = render_each(documents, _line)
        return Receipt(refused=refused + self._write(lines) if lines else refused)

    def close(self) -> None:
        self._endpoint.close()

    def _write(self, lines: list[tuple[Document, bytes]]) -> list[tuple[Document, str]]:
        """Return the refused. A reply does not say which they are, but writing a point twice does no harm."""
        options = self._options
        if options.bucket:
            path, place = "api/v2/write", {"bucket": options.bucket, "org": options.organization}
        else:
            path, place = "write", {"db": options.database}
        body, headers = b"".join(line for _, line in lines), {"content-type": "text/plain; charset=utf-8"}
        reply = self._endpoint.exchange(
            "POST", path, place | {"precision": "s"}, body, headers, options.timeout_seconds
        )
        if reply.status == 204:
            return []
        _, reason = error_of(reply.parsed)
        message = f"{self._endpoint.url} answered HTTP {reply.status}{reason and ': '}{reason}."
        if not (reply.status in (413, 422) or (reply.status == 400 and _POINTS_AT_FAULT.search(reason))):
            raise OutputError(f"{message} {self._endpoint.advice(reply) or f'Check [{_TABLE}].'}")
        if len(lines) == 1:
            return [(lines[0][0], message)]
        half = len(lines) // 2
        return self._write(lines[:half]) + self._write(lines[half:])


def _line(reading: Reading) -> bytes:
    series = _backslashed(", ", _measurement(reading.name))
    for name, value in reading.tags(reserved=("time", "value")).items():
        series += f",{_backslashed(',= ', _tag(name))}={_backslashed(',= ', _tag(value))}"
    if isinstance(reading.value, str):
        field = 'text="' + _backslashed('"\\', reading.value) + '"'
    else:
        field = f"value={reading.value!r}"  # with no `i` after it, a float: a field has one type for ever
    return f"{series} {field} {int(reading.seconds)}\n".encode()


def _backslashed(special: str, text: str) -> str:
    return re.sub(f"[{re.escape(special)}]", r"\\\g<0>", text)


OUTPUT = InfluxDb
