"""Shares the conversion of a large file among child processes."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import IO, Any

from shipper.errors import ShipperError
from shipper.records import Document, Rejected
from shipper.sources.blocks import Block

_BLOCKS_PER_TASK = 4
_TASKS_PER_WORKER = 2
_MFD_CLOEXEC = 1
_BY_LENGTH: dict[int, Any] = {len(kind._fields): kind for kind in (Document, Rejected)}

Converted = list[Document | Rejected]
Convert = Callable[[Block], Converted]


def convert_in_order(convert: Convert, source: Iterator[Block], workers: int) -> Iterator[Converted]:
    with ExitStack() as stack:
        # Blocks and documents go through files in memory, at a third of a pipe's cost.
        trays = [_new_tray() for _ in range(_TASKS_PER_WORKER * workers)]
        for tray in trays:
            stack.callback(os.close, tray)
        pipes: list[Connection] = []
        for _ in range(workers):
            pipes.append(_start_worker(convert, pipes, stack))
        pending: deque[tuple[Connection, int]] = deque()
        for pipe, tray in zip(cycle(pipes), cycle(trays)):
            if len(pending) == len(trays):
                yield _result(*pending.popleft())
            if not (task := list(islice(source, _BLOCKS_PER_TASK))):
                break
            _put(tray, task)
            with suppress(ConnectionError):  # `_result` tells
                pipe.send(tray)
            pending.append((pipe, tray))
        yield from (_result(*waiting) for waiting in pending)


def _start_worker(convert: Convert, earlier: list[Connection], stack: ExitStack) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("fork").Process(
        target=_serve, args=(convert, theirs, [*earlier, ours])
    )
    with theirs:
        worker.start()
    stack.callback(worker.join)
    stack.callback(worker.kill)
    return stack.enter_context(ours)


def _serve(convert: Convert, pipe: Connection, parents_ends: list[Connection]) -> None:
    # Another thread of the parent may have held the lock of its streams during the fork.
    sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(10_000)  # more objects than a task holds at once
    for end in parents_ends:  # so that the pipe ends when the parent does
        end.close()
    with suppress(EOFError, ConnectionError):
        while True:
            tray = pipe.recv()
            try:
                # A named tuple takes several times longer to pickle than a plain one.
                records = [tuple(record) for block in _take(tray) for record in convert(block)]
            except ShipperError as error:
                pipe.send(error)
            else:
                _put(tray, records)
                pipe.send(None)
    os._exit(0)  # without flushing those streams


def _result(pipe: Connection, tray: int) -> Converted:
    try:
        error = pipe.recv()
    except (EOFError, ConnectionError):
        raise ShipperError(
            "A process that converts records was killed, perhaps for lack of memory. "
            "Running this again is safe, and makes no duplicates."
        ) from None
    if error:
        raise error
    return [_BY_LENGTH[len(record)]._make(record) for record in _take(tray)]


def _new_tray() -> int:
    # Python has no os.memfd_create where it was built for an old glibc, as conda-forge's is.
    tray: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"tray", _MFD_CLOEXEC)
    if tray < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return tray


def _put(tray: int, content: object) -> None:
    with _rewound(tray, "wb") as file:
        pickle.dump(content, file)


def _take(tray: int) -> Any:
    with _rewound(tray, "rb") as file:
        return pickle.load(file)


def _rewound(tray: int, mode: str) -> IO[bytes]:
    os.lseek(tray, 0, os.SEEK_SET)
    return open(tray, mode, closefd=False)
