"""Sends documents again, with growing pauses, until an output has taken or refused each of them."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import tenacity

from shipper.delivery.dead_letters import DeadLetters
from shipper.errors import OutputError, ShipperError
from shipper.outputs.output import Output
from shipper.records import Document

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 10
_REPEAT_WARNING_SECONDS = 600


class Attempts:
    """One line of deliveries to an output, and how it is going."""

    def __init__(self, name: str, output: Output, dead_letters: DeadLetters) -> None:
        self.name, self._output, self._dead_letters = name, output, dead_letters
        self.delivered = 0
        self.failures = 0  # in a row, with nothing taken
        self.error, self._failing_since = "", 0.0
        self.is_answered = False  # the output was reached, so a failure may be this index's alone
        self.sending_since: float | None = None
        self._warned_at = 0.0

    @property
    def failing_seconds(self) -> float:
        return time.monotonic() - self._failing_since if self.failures else 0

    def deliver(
        self,
        load: Callable[[], Sequence[Document]],
        give_up: Callable[[], bool],
        sleep: Callable[[float], object] = time.sleep,
        turn: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`load` gives the same documents for each attempt, so that they need not be held during a pause."""
        waiting: Sequence[int] | None = None

        def attempt() -> None:
            nonlocal waiting
            with turn():
                documents = load()
                if documents:
                    positions = range(len(documents)) if waiting is None else waiting
                    left, reason = self._send([documents[at] for at in positions])
                    waiting = [positions[at] for at in left]
                    if waiting:
                        raise OutputError(reason)
                    self._succeeded()

        tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and not give_up()),
            after=self._failed,
            wait=self._pause,
            sleep=sleep,  # type: ignore[arg-type]
        )(attempt)

    def _succeeded(self) -> None:
        if self._warned_at:
            log.info("%s is taking documents again.", self.name)
        self.failures, self.error, self._warned_at = 0, "", 0.0

    def _send(self, documents: Sequence[Document]) -> tuple[Sequence[int], str]:
        self.sending_since, self.is_answered = time.monotonic(), False
        try:
            receipt = self._output.send(documents)
            self.is_answered = True
        finally:
            self.sending_since = None
        self._dead_letters.add(self.name, receipt.refused)
        self.delivered += len(documents) - len(receipt.waiting) - len(receipt.refused)
        if len(receipt.waiting) < len(documents):
            self.failures = 0
        return receipt.waiting, receipt.reason

    def _failed(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        expected = isinstance(error, ShipperError | OSError)
        self.error = str(error) if expected else repr(error)
        self._failing_since = self._failing_since if self.failures else time.monotonic()
        self.failures += 1
        if not self._warned_at or time.monotonic() - self._warned_at > _REPEAT_WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Waiting for %s: %s", self.name, self.error, exc_info=None if expected else error)

    def _pause(self, state: tenacity.RetryCallState) -> float:
        state.attempt_number = self.failures  # any progress starts the pauses afresh
        return tenacity.wait_random_exponential(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, min=0.05)(state)
