"""Reads whole files once, on several cores where their records allow it."""

import gzip
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

from shipper import config, formats
from shipper.errors import InputError
from shipper.formats.format import Converter, Format, Origin
from shipper.records import Document, Rejected, digest
from shipper.settings import Settings
from shipper.sources import blocks, htcondor_config
from shipper.sources.parallel import Converted, convert_in_order

_local_htcondor = cache(htcondor_config.read_if_possible)

_MAX_WORKERS = 4
_BLOCKS_WORTH_WORKERS = 16


class _Stream:
    """Reads at offsets that never go back, from what cannot seek. A failure ends it like an end of file."""

    def __init__(self, file: BufferedReader | gzip.GzipFile) -> None:
        self.failure = ""
        self._file = file
        self._offset, self._held = 0, b""

    def read(self, size: int, offset: int) -> bytes:
        parts = [self._held[offset - self._offset :]]
        held = len(parts[0])
        try:
            while held < size and not self.failure and (part := self._file.read1(size - held)):
                parts.append(part)
                held += len(part)
        except (OSError, EOFError, zlib.error) as error:
            self.failure = f"cannot be read past byte {offset + held:,}: {error}"
        self._held, self._offset = b"".join(parts), offset
        return self._held[:size]


def documents_of(paths: Iterable[Path], settings: Settings) -> Iterator[Document | Rejected]:
    for path in paths:
        yield from chain.from_iterable(read_file(path, settings))


def read_file(
    path: Path, settings: Settings, kind: str | None = None, advance: Callable[[int], Any] = int
) -> Iterator[Converted]:
    """A file's documents, block by block. `advance` is told how many bytes of the file each block took."""
    with ExitStack() as stack:
        raw, modified_seconds = _open(path, stack)
        stream = _Stream(gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw)
        told = 0
        for converted in _read_stream(stream, path, modified_seconds, settings, kind):
            yield converted
            if raw.seekable():
                advance(raw.tell() - told)
                told = raw.tell()
        if stream.failure:
            raise InputError(f"{path} {stream.failure}")


def _read_stream(
    stream: _Stream, path: Path, modified_seconds: float, settings: Settings, kind: str | None
) -> Iterator[Converted]:
    start = stream.read(blocks.START_BYTES, 0)
    if not start.strip() and len(start) < blocks.START_BYTES:
        return
    formats.require_lines(start, str(path))
    format = formats.named(kind or _recognise(path, start))
    if not kind and not format.boundary(start):  # a history looks like a dump until its first banner
        format = formats.named(_recognise(path, stream.read(blocks.MAX_RECORD_BYTES, 0)))
    head = format.head(start)
    if not settings.schedd:  # the file is this host's
        settings = htcondor_config.with_defaults(settings, _local_htcondor())
    name, identity = path.name.removesuffix(".gz"), head.identity if head else digest(start)
    origin = Origin(str(settings.schedd), config.zone(settings), name, modified_seconds, identity)
    source = blocks.all_blocks(stream.read, format.boundary, final=True)
    empty = True
    for converted in convert_all(format, format.converter(origin, settings), source):
        empty = empty and not converted
        yield converted
    if empty and kind and not format.recognises(start):
        raise InputError(f"{path} holds no records of the kind {kind}.")


def local_schedd() -> str:
    return htcondor_config.schedd_name(_local_htcondor())


def _open(path: Path, stack: ExitStack) -> tuple[BufferedReader, float]:
    try:
        file = open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    stack.enter_context(file)
    return file, os.fstat(file.fileno()).st_mtime if file.seekable() else time.time()


def _recognise(path: Path, start: bytes) -> str:
    if name := formats.recognise(start):
        return name
    raise InputError(
        f"{path} is not a file that HTCondor writes: no history, event log, daemon log or dump of ads. "
        "If only its start is damaged, name its kind with --kind."
    )


def convert_all(
    format: Format, converter: Converter, source: Iterator[blocks.Block], *, alone: bool = False
) -> Iterator[Converted]:
    """In order. Unless it must work `alone`, a large file is shared among child processes."""
    convert = partial(blocks.convert, converter, format.boundary)
    workers = 1 if alone or format.joins else min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    ahead = list(islice(source, _BLOCKS_WORTH_WORKERS if workers > 1 else 0))
    if len(ahead) == _BLOCKS_WORTH_WORKERS:
        yield from convert_in_order(convert, chain(ahead, source), workers)
    else:
        yield from map(convert, chain(ahead, source))
    yield list(converter.unsettled())
