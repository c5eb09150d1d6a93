"""Metrics to Graphite's carbon, as tagged series in its plain-text protocol."""

import socket
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from shipper.errors import OutputError
from shipper.outputs.escapes import percent_encoder
from shipper.outputs.output import Output, Receipt
from shipper.outputs.readings import Reading, Unfit, render_each
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.table import Table

_LONGEST_LINE_BYTES = 16384  # carbon hangs up on a longer one
_LONGEST_NAME_BYTES = 250  # it becomes a file name
_TIMEOUT_SECONDS = 30

_name = percent_encoder(r"[^A-Za-z0-9_.@%-]|^\.|\.(?=\.|\Z)")
_tag_name = percent_encoder(r"[^A-Za-z0-9_.@%-]")
_tag_value = percent_encoder(r"[^!-~]|[;/{}]|^~")


class Options(Table):
    host: Annotated[str, Meta(description="Where carbon runs.", min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(description="Its plain-text TCP port.", ge=1, le=65535)] = 2003
    prefix: Annotated[
        str, Meta(description="Start of every series name.", pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\Z")
    ] = "htcondor"


class Graphite(Output):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options = options

    def send(self, documents: Sequence[Document]) -> Receipt:
        lines, refused = render_each(documents, self._line)
        host, port = self._options.host, self._options.port
        try:
            with socket.create_connection((host, port), _TIMEOUT_SECONDS) as carbon:
                carbon.sendall(b"".join(line for _, line in lines))
                # The protocol has no acknowledgement, but carbon hangs up once it has read everything.
                carbon.shutdown(socket.SHUT_WR)
                answer = carbon.recv(1)
        except (OSError, UnicodeError) as error:
            raise OutputError(
                f"Cannot send to carbon at {host}:{port}: {error}. Check host and port in [outputs.graphite]."
            ) from None
        if answer:
            raise OutputError(
                f"{host}:{port} answered, which carbon never does. Check outputs.graphite.port."
            )
        return Receipt(refused=refused)

    def _line(self, reading: Reading) -> bytes:
        name, tags, value = reading.as_number(reserved=("name",))
        name = _name(name)
        pairs = "".join(f";{_tag_name(tag)}={_tag_value(text)}" for tag, text in tags.items())
        line = f"{self._options.prefix}.{name}{pairs} {value!r} {int(reading.seconds)}\n".encode()
        if len(name) > _LONGEST_NAME_BYTES or len(line) > _LONGEST_LINE_BYTES:
            raise Unfit(
                f"Graphite takes a name of {_LONGEST_NAME_BYTES} bytes and a line of {_LONGEST_LINE_BYTES}."
            )
        return line


OUTPUT = Graphite
