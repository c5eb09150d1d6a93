"""Shares the conversion of a large file among child processes."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from typing import Any

from shipper.errors import ShipperError
from shipper.records import Document, Rejected
from shipper.sources.blocks import Block

_BLOCKS_PER_TASK = 4

Converted = list[Document | Rejected]

_convert: Callable[[Block], Converted]  # in a child


def convert_in_order(
    convert: Callable[[Block], Converted], source: Iterator[Block], workers: int
) -> Iterator[Converted]:
    with _deaths_explained(), ExitStack() as stack:
        # Blocks and documents go through files in memory, at a third of the cost of the pool's pipes.
        trays = [os.memfd_create("tray") for _ in range(2 * workers)]
        for tray in trays:
            stack.callback(os.close, tray)
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (convert,))
        stack.callback(pool.shutdown, cancel_futures=True)
        pending: deque[tuple[int, Future[int]]] = deque()
        for tray in cycle(trays):
            if len(pending) == len(trays):
                yield _result(*pending.popleft())
            if not (task := list(islice(source, _BLOCKS_PER_TASK))):
                break
            pending.append((tray, pool.submit(_work, tray, _put(tray, task))))
        yield from (_result(*waiting) for waiting in pending)


@contextmanager
def _deaths_explained() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise ShipperError(
            "A process that converts records was killed, perhaps for lack of memory. "
            "Running this again is safe, and makes no duplicates."
        ) from None


def _start(convert: Callable[[Block], Converted]) -> None:
    global _convert
    _convert = convert
    # A child flushes this as it exits. Another thread of the parent may have held its lock during the fork.
    sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(tray: int, size: int) -> int:
    # A named tuple takes several times longer to pickle than a plain one.
    return _put(tray, [tuple(record) for block in _take(tray, size) for record in _convert(block)])


def _result(tray: int, size: Future[int]) -> Converted:
    records = _take(tray, size.result())
    return [
        (Document if len(record) == len(Document._fields) else Rejected)._make(record) for record in records
    ]


def _put(tray: int, content: object) -> int:
    return os.pwrite(tray, pickle.dumps(content), 0)


def _take(tray: int, size: int) -> Any:
    return pickle.loads(os.pread(tray, size, 0))
