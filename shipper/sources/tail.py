"""One file as it is being read, whatever its name is by now."""

import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec

from shipper.formats.format import Converter, Format, Head, Origin
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources import blocks

_HEAD_BYTES = 16384
_WITNESS_BYTES = 256
_HEADER_BYTES = 2048  # more than an event log's header and a witness


class Position(msgspec.Struct):
    """A file's entry in a checkpoint."""

    name: str
    inode: int
    size: int
    modified_ns: int
    backfill: bool
    last_seconds: float  # no record after this time has been read
    identity: str = ""
    sequence: int | None = None
    offset: int = 0
    old_bytes: int = 0  # were there at the first start: `since` applies to these alone
    witness: int = 0  # checksum of the bytes before `offset`: tells whether they are still there


class Tail:
    def __init__(self, position: Position, format: Format, origin: Origin, settings: Settings) -> None:
        self.position = position
        self.error = ""
        self._descriptor = -1
        self._format, self._origin, self._settings = format, origin, settings
        self._converter: Converter | None = None
        self._converted = 0  # behind the position while a converter that joins records reads them again
        self._seen: tuple[int, int] | None = None  # size and mtime when there was last nothing more to read
        self._changed_at = time.monotonic()

    @property
    def is_open(self) -> bool:
        return self._descriptor >= 0

    def open(self, path: Path) -> bool:
        """False if `path` has come to name another file."""
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            if self.stat().st_ino == self.position.inode:
                self.identify()
                return True
        except FileNotFoundError:
            pass
        except OSError:
            self.close()
            raise
        self.close()
        return False

    def take_over(self, other: "Tail") -> None:
        """Go on in the file that `other` has opened. It has our content, if perhaps another inode."""
        self._descriptor, self.error = other._descriptor, ""
        mine, its = self.position, other.position
        mine.inode, mine.identity, mine.sequence = its.inode, its.identity, its.sequence

    def close(self) -> None:
        if self.is_open:
            os.close(self._descriptor)
        self._descriptor, self._converter, self._seen = -1, None, None

    def stat(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def measure(self) -> os.stat_result:
        """Note its size in the position, which is all that is left of a file that is deleted unread."""
        position, stat = self.position, self.stat()
        if (position.size, position.modified_ns) != (stat.st_size, stat.st_mtime_ns):
            position.size, position.modified_ns = stat.st_size, stat.st_mtime_ns
            self._changed_at = time.monotonic()
        return stat

    def identify(self) -> None:
        """A file has no identity until its first record is whole."""
        if not self.position.identity:
            self.position.identity, self.position.sequence = self._head() or ("", None)

    def bytes_at(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def modified_seconds(self) -> float:
        return self.stat().st_mtime if self.is_open else self.position.modified_ns / 1e9

    def has_news(self) -> bool:
        stat = self.stat()
        return self._seen != (stat.st_size, stat.st_mtime_ns)

    def unread_bytes(self) -> int:
        return max((self.stat().st_size if self.is_open else self.position.size) - self.position.offset, 0)

    def free_share(self) -> float:
        """Of the file's disk."""
        disk = os.fstatvfs(self._descriptor)
        return disk.f_bavail / disk.f_blocks if disk.f_blocks else 1

    def quiet_seconds(self) -> float:
        return max(time.monotonic() - self._changed_at, time.time() - self.position.modified_ns / 1e9)

    def is_intact(self) -> bool:
        """Whether what has been read is still there, and the file was not emptied and written again."""
        position = self.position
        if position.sequence is not None and position.offset <= min(_HEADER_BYTES, self.stat().st_size):
            return self._head() == (position.identity, position.sequence)  # rotation rewrites the header
        return self._witness(position.offset) == position.witness

    def rest(self) -> None:
        """Give back the converter's memory. Another is made if the file grows after all."""
        self._converter = None

    def rewind(self) -> None:
        position = self.position
        position.identity, position.sequence, position.offset, position.witness = "", None, 0, 0
        position.old_bytes, self._converter = 0, None

    def read(self, *, final: bool = False) -> list[Document | Rejected] | None:
        """None once it has caught up."""
        position, stat = self.position, self.measure()
        converter = self._converter or (self._start(final) if stat.st_size > position.offset else None)
        if converter and self._converted < position.offset:
            self._read_again(converter)
            return []
        block = converter and blocks.next_block(
            self.bytes_at, self._format.boundary, position.offset, final=final
        )
        if not converter or not block or block.end == stat.st_size:
            self._seen = stat.st_size, stat.st_mtime_ns
        if not converter or not block:
            return None
        # What is held back goes out too, since the position moves past it.
        records = blocks.convert(converter, self._format.boundary, block) + converter.unsettled()
        if block.end - block.offset == len(block.data) >= _WITNESS_BYTES:
            position.witness = zlib.crc32(block.data[-_WITNESS_BYTES:])
        else:
            position.witness = self._witness(block.end)
        position.offset = self._converted = block.end
        if records and isinstance(records[-1], Document):
            position.last_seconds = min(records[-1].seconds, stat.st_mtime)
        return records

    def first_seconds(self) -> float:
        """The time of the file's first record."""
        converter = self._new_converter()
        if self.is_open and (
            block := blocks.next_block(self.bytes_at, self._format.boundary, 0, final=False)
        ):
            for record in blocks.convert(converter, self._format.boundary, block) + converter.unsettled():
                if isinstance(record, Document):
                    return record.seconds
        return self.modified_seconds()

    def _head(self) -> Head | None:
        head = self._format.head
        return head(self.bytes_at(_HEAD_BYTES, 0)) or head(self.bytes_at(blocks.START_BYTES, 0))

    def _start(self, final: bool) -> Converter | None:
        self.identify()
        if not self.position.identity:
            if not final:
                return None
            self.position.identity = f"{zlib.crc32(self.bytes_at(_HEAD_BYTES, 0)):x}"
        self._converter = self._new_converter()
        self._converted = 0 if self._format.joins else self.position.offset
        return self._converter

    def _new_converter(self) -> Converter:
        position = self.position
        origin = replace(
            self._origin, identity=position.identity, modified_seconds=position.modified_ns / 1e9
        )
        return self._format.converter(origin, self._settings)

    def _read_again(self, converter: Converter) -> None:
        read = blocks.up_to(self.bytes_at, self.position.offset)
        block = blocks.next_block(read, self._format.boundary, self._converted, final=True)
        if block:
            blocks.convert(converter, self._format.boundary, block)
            converter.unsettled()
        self._converted = block.end if block else self.position.offset

    def _witness(self, offset: int) -> int:
        size = min(offset, _WITNESS_BYTES)
        return zlib.crc32(self.bytes_at(size, offset - size))
