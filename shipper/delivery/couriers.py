"""Carries the spool's lanes to the outputs, with a thread for each pair so that none waits for another."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from shipper.delivery.dead_letters import DeadLetters
from shipper.delivery.lane import Lane
from shipper.delivery.retry import Attempts
from shipper.outputs.output import Output
from shipper.records import Document

_PARALLEL_BACKFILL_SENDS = 2
_FAILURES_WORTH_TELLING = 3


class Couriers:
    def __init__(self, outputs: Mapping[str, Output], dead_letters: DeadLetters) -> None:
        self._outputs, self._dead_letters = outputs, dead_letters
        self._turns = {name: threading.Semaphore(output.parallel_sends) for name, output in outputs.items()}
        self._backfill_turns = {name: threading.Semaphore(_PARALLEL_BACKFILL_SENDS) for name in outputs}
        self._routes: dict[tuple[str, Lane], Attempts] = {}
        self._delivered_by_closed_lanes: Counter[str] = Counter()
        self._closing = threading.Lock()  # a count must be in one of the two above, and only one
        self._stopped = threading.Event()

    def serve(self, lane: Lane) -> None:
        for name in lane.cursors:
            attempts = Attempts(f"{name} ({lane.index})", self._outputs[name], self._dead_letters)
            self._routes[name, lane] = attempts
            threading.Thread(
                target=self._carry, args=(name, lane, attempts), name=attempts.name, daemon=True
            ).start()

    def status(self) -> list[dict[str, Any]]:
        with self._closing:
            routes, delivered = self._routes.copy(), self._delivered_by_closed_lanes.copy()
        status = []
        for name, output in self._outputs.items():
            mine = {lane: attempts for (other, lane), attempts in routes.items() if other == name}
            backlogs = {lane: lane.backlog(name) for lane in mine}
            waits = [
                since
                for lane, (size, since) in backlogs.items()
                if size and since and lane.role != "backfill"
            ]
            failing = [attempts for attempts in mine.values() if attempts.failures >= _FAILURES_WORTH_TELLING]
            worst = max(failing, key=lambda attempts: attempts.failing_seconds, default=None)
            status.append(
                {
                    "name": name,
                    "delivered": delivered[name] + sum(a.delivered for a in mine.values()),
                    "spool_bytes": sum(size for size, _ in backlogs.values()),
                    "waiting_since_seconds": min(waits, default=None),
                    "overflowed": output.overflowed,
                    "error": f"{worst.name}: {worst.error}" if worst else "",
                }
            )
        return status

    def are_busy(self, patience_seconds: float) -> bool:
        """Whether anything waits for an output that has not been failing for longer than this."""
        return any(
            lane.backlog(name)[0] and attempts.failing_seconds <= patience_seconds
            for (name, lane), attempts in self._routes.copy().items()
        )

    def longest_send_seconds(self) -> float:
        starts = [attempts.sending_since for attempts in self._routes.copy().values()]
        return max((time.monotonic() - start for start in starts if start), default=0)

    def stop(self) -> None:
        self._stopped.set()

    def _carry(self, name: str, lane: Lane, attempts: Attempts) -> None:
        while lane.wait(name):
            taken: list[int] = []  # where the parcel starts and ends, once it has been read
            with suppress(Exception):  # only when stopped, and the lane still has the parcel
                attempts.deliver(
                    partial(_load, lane, name, taken),
                    give_up=self._stopped.is_set,
                    sleep=self._stopped.wait,
                    turn=partial(self._turn, name, lane),
                )
                lane.acknowledge(name, taken[1])
            if self._stopped.is_set():
                return
        with self._closing:
            self._delivered_by_closed_lanes[name] += self._routes.pop((name, lane)).delivered

    @contextmanager
    def _turn(self, name: str, lane: Lane) -> Iterator[None]:
        with ExitStack() as turns:
            if lane.role == "backfill":
                turns.enter_context(self._backfill_turns[name])
            turns.enter_context(self._turns[name])
            if self._stopped.is_set():
                raise InterruptedError("the agent is stopping")
            yield


def _load(lane: Lane, name: str, taken: list[int]) -> list[Document]:
    parcel = lane.take(name, taken[1] if taken else None)
    found = [parcel.start, parcel.end, len(parcel.documents)]
    if taken and taken != found:  # some of it was given up or damaged meanwhile: begin again
        taken[1] = 0
        return []
    taken[:] = found
    return parcel.documents
