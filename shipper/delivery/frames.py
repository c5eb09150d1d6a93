"""The spool's format on disk: a segment is a row of frames, each some compressed documents."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson
import zstandard

from shipper.errors import ConfigError
from shipper.records import Document

FORMAT_VERSION = 1

_MAGIC = b"\xf0csp"
# Magic and checksum, then what the checksum covers: version, payload bytes, documents, time of reading.
_FRONT = struct.Struct("<4sI")
_HEADER = struct.Struct("<HIId")
_HEADER_BYTES = _FRONT.size + _HEADER.size


class Frame(NamedTuple):
    start: int
    end: int
    count_of_documents: int
    read_seconds: float
    payload: bytes

    def ids(self) -> list[str]:
        with io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(self.payload)) as lines:
            return list(orjson.loads(lines.readline()))

    def documents(self, index: str) -> list[Document]:
        lines = zstandard.decompress(self.payload).split(b"\n")
        return [Document(index, id, body) for id, body in zip(orjson.loads(lines[0]), lines[1:], strict=True)]


def encode(documents: Sequence[Document], read_seconds: float, level: int) -> bytes:
    ids = orjson.dumps([document.id for document in documents])
    payload = zstandard.compress(b"\n".join([ids, *(document.body for document in documents)]), level)
    covered = _HEADER.pack(FORMAT_VERSION, len(payload), len(documents), read_seconds) + payload
    return _FRONT.pack(_MAGIC, zlib.crc32(covered)) + covered


def read(segment: Path, offset: int) -> Iterator[Frame]:
    """The whole frames from `offset` on. Damage shows as a hole between two of them."""
    with segment.open("rb") as file:
        size = file.seek(0, 2)
        while offset + _HEADER_BYTES <= size:
            file.seek(offset)
            front, header = file.read(_FRONT.size), file.read(_HEADER.size)
            (magic, checksum), (version, length, count, seconds) = (
                _FRONT.unpack(front),
                _HEADER.unpack(header),
            )
            end = offset + _HEADER_BYTES + length
            if (
                magic == _MAGIC
                and end <= size
                and zlib.crc32(header + (payload := file.read(length))) == checksum
            ):
                if version > FORMAT_VERSION:
                    raise ConfigError(f"{segment} was written by a newer condor-shipper. Upgrade to send it.")
                yield Frame(offset, end, count, seconds, payload)
                offset = end
            else:
                file.seek(offset + 1)
                skipped = file.read().find(_MAGIC)
                offset = size if skipped < 0 else offset + 1 + skipped
