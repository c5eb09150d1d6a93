"""Delivery with no spool, for commands that can simply be run again: they read on while the output works."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Self

from shipper.delivery.dead_letters import DeadLetters
from shipper.delivery.lane import BATCH_BYTES
from shipper.delivery.retry import Attempts
from shipper.errors import OutputError
from shipper.outputs.output import Output
from shipper.records import Document

_SENDERS = 2
_PATIENCE_SECONDS = 300
_PATIENCE_AT_FIRST_SECONDS = 10  # a wrong URL or a read-only index is more likely than an outage


class Direct:
    """Leaving the `with` block waits for all that was added."""

    def __init__(self, output: Output, dead_letters: DeadLetters) -> None:
        self.delivered = 0
        self._output, self._dead_letters = output, dead_letters
        self._senders = ThreadPoolExecutor(_SENDERS)
        self._sending: deque[Future[int]] = deque()
        self._batches: dict[str, list[Document]] = defaultdict(list)
        self._held_bytes = 0
        self._stopped = threading.Event()
        self._working: set[str] = set()
        self._failed: dict[str, OutputError] = {}

    def add(self, documents: Iterable[Document]) -> None:
        for document in documents:
            self._batches[document.index].append(document)
            self._held_bytes += len(document.body)
            if self._held_bytes >= BATCH_BYTES:
                self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._flush()
                self._wait(0)
        finally:
            self._stopped.set()
            self._senders.shutdown(cancel_futures=True)
            self._output.close()
        if error is None and self._failed:
            raise self._incomplete()

    def _flush(self) -> None:
        while self._batches:
            self._sending.append(self._senders.submit(self._deliver, self._batches.popitem()[1]))
            self._wait(_SENDERS + 1)
        self._held_bytes = 0

    def _wait(self, in_flight: int) -> None:
        while len(self._sending) > in_flight:
            self.delivered += self._sending.popleft().result()

    def _deliver(self, batch: list[Document]) -> int:
        """An index that stays closed to us is left out from then on, and the others are still sent."""
        index = batch[0].index
        attempts = Attempts(f"the cluster ({index})", self._output, self._dead_letters)

        def give_up() -> bool:
            has_worked = index in self._working if attempts.is_answered else self._working
            patience_seconds = _PATIENCE_SECONDS if has_worked else _PATIENCE_AT_FIRST_SECONDS
            return self._stopped.is_set() or attempts.failing_seconds > patience_seconds

        try:
            if index not in self._failed:
                attempts.deliver(lambda: batch, give_up, self._stopped.wait)
                self._working.add(index)
        except OutputError as error:
            self._failed[index] = error
            if not attempts.is_answered:
                raise self._incomplete() from None
        return attempts.delivered

    def _incomplete(self) -> OutputError:
        failed = self._failed.copy()
        reason = str(next(iter(failed.values()))).rstrip(".;")
        return OutputError(
            f"Gave up on {', '.join(failed)}: {reason}. Running this again is safe, and makes no duplicates."
        )
