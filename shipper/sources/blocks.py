"""Cuts a file into blocks of whole records, and converts them so that a bad record costs only itself."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shipper.classads.secrets import mask
from shipper.errors import ShipperError
from shipper.formats.format import Converter
from shipper.records import Document, Rejected

log = logging.getLogger(__name__)

BLOCK_BYTES = 2**18  # small enough for its copies to stay in the processor's cache
START_BYTES = 2**20  # by which a file is recognised
MAX_RECORD_BYTES = 32 * 2**20

_OVERLAP_BYTES = 4096  # more than the mark that ends a record

Read = Callable[[int, int], bytes]  # (size, offset), as os.pread
Boundary = Callable[[bytes], int]


class Block(NamedTuple):
    offset: int
    end: int
    data: bytes  # only the start, if the record is past the limit


def next_block(read: Read, boundary: Boundary, offset: int, *, final: bool) -> Block | None:
    """The whole records at `offset`. Only a file that is `final` also gives its unfinished last one."""
    size = BLOCK_BYTES
    while True:
        data = read(size, offset)
        if length := boundary(data):
            if size > BLOCK_BYTES:  # do not add megabytes of neighbours to a large record
                length = boundary(data[: _first_boundary(boundary, data) + BLOCK_BYTES])
            return Block(offset, offset + length, data[:length])
        if len(data) < size:
            return Block(offset, offset + len(data), data) if final and data else None
        if size >= MAX_RECORD_BYTES:
            data = data[:BLOCK_BYTES]
            end = _end_of_record(read, boundary, offset + size - _OVERLAP_BYTES, final)
            return Block(offset, end, data) if end else None
        size *= 2


def all_blocks(read: Read, boundary: Boundary, offset: int = 0, *, final: bool) -> Iterator[Block]:
    while block := next_block(read, boundary, offset, final=final):
        offset = block.end
        yield block


def up_to(read: Read, end: int) -> Read:
    return lambda size, offset: read(max(min(size, end - offset), 0), offset)


def convert(converter: Converter, boundary: Boundary, block: Block) -> list[Document | Rejected]:
    if block.end - block.offset > len(block.data):
        return [_rejected(f"a record of more than {MAX_RECORD_BYTES >> 20} MiB", block)]
    try:
        return converter.convert(block.data, block.offset)
    except ShipperError:
        raise
    except Exception as error:
        cut = boundary(block.data[: len(block.data) // 2]) or boundary(block.data[:-1])
        if not cut:
            log.exception("A record at byte %d cannot be converted. Please report this fault.", block.offset)
            return [_rejected(f"a fault in condor-shipper ({type(error).__name__})", block)]
    first = Block(block.offset, block.offset + cut, block.data[:cut])
    second = Block(first.end, block.end, block.data[cut:])
    return convert(converter, boundary, first) + convert(converter, boundary, second)


def _rejected(reason: str, block: Block) -> Rejected:
    text = mask(block.data[:BLOCK_BYTES].decode(errors="replace"))
    return Rejected(f"{reason}, at bytes {block.offset} to {block.end}", text)


def _end_of_record(read: Read, boundary: Boundary, offset: int, final: bool) -> int | None:
    while not boundary(data := read(BLOCK_BYTES, offset)):
        if len(data) < BLOCK_BYTES:
            return offset + len(data) if final else None
        offset += BLOCK_BYTES - _OVERLAP_BYTES
    return offset + _first_boundary(boundary, data)


def _first_boundary(boundary: Boundary, data: bytes) -> int:
    return bisect_left(range(len(data)), True, key=lambda length: boundary(data[:length]) > 0)
