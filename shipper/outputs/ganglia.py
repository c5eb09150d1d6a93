"""Metrics straight to a gmond, in the XDR datagrams that gmetric would send."""

import math
import os
import re
import socket
import struct
import time
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from shipper.errors import OutputError
from shipper.outputs.escapes import identifier, likeness, percent_encoder
from shipper.outputs.output import Output, Receipt
from shipper.outputs.readings import Reading, render_each
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.table import Table

_METADATA, _STRING_VALUE, _SLOPE_BOTH = 128, 133, 3
_INTEGERS = {f"int{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32)}
_INTEGERS |= {f"uint{bits}": range(2**bits) for bits in (8, 16, 32)}

# gmond reads 1,472 bytes of a datagram, and prints a metric into 1,024 bytes of XML with no escaping.
_NAME_BYTES, _HOST_BYTES, _TEXT_BYTES, _UNITS_BYTES = 200, 120, 600, 32
_EXTRA_BYTES = {"group": 64, "cluster": 64, "title": 128, "desc": 384}
_NAME_CHARACTERS = "A-Za-z0-9_.@-"
# gmond takes these too, and a site's graphs have such names as "Idle Jobs in Pool".
_GIVEN_CHARACTERS = " ()+=,%" + _NAME_CHARACTERS
_GMONDS_OWN_NAMES = ("heartbeat", "location")
_xml_safe = percent_encoder(r'[^ -~]|["&<>]')

# Nothing tells a sender that gmond's receive buffer, of some 250 datagrams, is full.
_BURST_METRICS, _PAUSE_SECONDS = 20, 0.01


class Options(Table):
    host: Annotated[
        str, Meta(description="The address of a gmond's `udp_recv_channel`, on any host.", min_length=1)
    ] = "127.0.0.1"
    port: Annotated[int, Meta(description="That channel's port.", ge=1, le=65535)] = 8649


class Ganglia(Output):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        self._host, self._port = options.host, options.port

    def send(self, documents: Sequence[Document]) -> Receipt:
        rendered, refused = render_each(documents, _datagrams, with_absent=True)
        try:
            self._transmit([datagrams for _, datagrams in rendered if datagrams])
        except (OSError, UnicodeError) as error:
            raise OutputError(
                f"Cannot send to gmond at {self._host}:{self._port}: {error}. "
                "Check host and port in [outputs.ganglia]."
            ) from None
        return Receipt(refused=refused)

    def _transmit(self, metrics: list[list[bytes]]) -> None:
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda entry: entry[0])  # gmond prefers IPv4
        with socket.socket(family, kind) as gmond:
            gmond.connect(address)  # so that a closed port is reported
            for start in range(0, len(metrics), _BURST_METRICS):
                for datagrams in metrics[start : start + _BURST_METRICS]:
                    for datagram in datagrams:
                        gmond.send(datagram)
                time.sleep(_PAUSE_SECONDS)
            if code := gmond.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))


def _datagrams(reading: Reading) -> list[bytes]:
    """Metadata goes with every value, since a gmond that restarts forgets it."""
    seconds_left = reading.seconds_left(time.time())
    if seconds_left <= 0:  # gmond dates a value by its arrival
        return []
    if reading.absent:  # gmond cannot withdraw a value, so it gets a 0 that expires at once
        seconds_left = 1
    dmax = math.ceil(seconds_left) if seconds_left < 2**31 else 0
    tmax = min(math.ceil(2 * reading.interval_seconds), 2**31 - 1)
    name, spoof = _name(reading), _spoofed_host(reading)
    identity = _xdr(spoof or socket.gethostname(), name, int(bool(spoof)))
    given = {"group": "HTCondor"} | reading.ganglia
    extras = [
        _xdr(key.upper(), _text(given[key], size)) for key, size in _EXTRA_BYTES.items() if key in given
    ]
    units = _text(given.get("units", ""), _UNITS_BYTES)
    metadata = _xdr(_type(reading), name, units, _SLOPE_BOTH, tmax, dmax, len(extras)) + b"".join(extras)
    value = _xdr("%s", _text(str(reading.value), _TEXT_BYTES))
    return [_xdr(_METADATA) + identity + metadata, _xdr(_STRING_VALUE) + identity + value]


def _name(reading: Reading) -> str:
    given = reading.ganglia.get("name")
    name, labels = (given, {}) if given else (reading.name, reading.labels)
    parts = [name, *(f"{label}.{value}" for label, value in labels.items())]
    folded = "--".join(parts)
    ambiguous = folded.split("--") != parts or "---" in folded or any("." in label for label in labels)
    if ambiguous or folded.lower() in _GMONDS_OWN_NAMES:
        return likeness(folded, _NAME_CHARACTERS, _NAME_BYTES, identity=f"\0{name!r}{labels}")
    return identifier(folded, _GIVEN_CHARACTERS if given else _NAME_CHARACTERS, _NAME_BYTES)


def _spoofed_host(reading: Reading) -> str:
    """`address:name`. gmond files a host under the first part, which need not be a real address."""
    machine = reading.ganglia.get("machine") or re.sub(r":9618\Z", "", reading.pool)
    if not machine:
        return ""
    address = identifier(reading.ganglia.get("ip", machine), _NAME_CHARACTERS, _HOST_BYTES)
    return f"{address}:{identifier(machine, _NAME_CHARACTERS, _HOST_BYTES).replace('@', '.')}"


def _type(reading: Reading) -> str:
    asked = reading.ganglia.get("type", "").lower()
    if isinstance(reading.value, str) or (reading.absent and asked == "string"):
        return "string"
    fits = isinstance(reading.value, int) and reading.value in _INTEGERS.get(asked, ())
    return asked if fits or asked == "float" else "double"


def _text(text: str, limit_bytes: int) -> str:
    safe = _xml_safe(text)
    return safe if len(safe) <= limit_bytes else safe[: limit_bytes - 3] + "..."


def _xdr(*items: int | str) -> bytes:
    packed = b""
    for item in items:
        if isinstance(item, int):
            packed += struct.pack(">I", item)
        else:
            text = item.encode()
            packed += struct.pack(">I", len(text)) + text + bytes(-len(text) % 4)
    return packed


OUTPUT = Ganglia
