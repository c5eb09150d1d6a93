"""Keeps the list of gaps, and publishes the agent's state: to `status`, and as metrics."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from shipper import __version__
from shipper.agent.status import lag_seconds, load_gaps
from shipper.delivery import dead_letters
from shipper.delivery.checkpoints import Checkpoints
from shipper.documents.metrics import interval_start, metric_document
from shipper.records import Document, Gap, digest, moment

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 60
_GAPS_LISTED = 100


class Health:
    def __init__(self, schedd: str, pool: str, checkpoints: Checkpoints) -> None:
        self._schedd, self._checkpoints = schedd, checkpoints
        self._metric = partial(metric_document, pool=pool)
        self._reported: deque[Gap] = deque()  # by any thread
        self._unspooled: deque[tuple[float, int]] = deque()
        self._published: object = None
        self.new_gaps = 0
        self._gaps = load_gaps(checkpoints)

    def report(self, gap: Gap) -> None:
        start, end = (
            f"{moment(seconds):%Y-%m-%d %H:%M:%S}" for seconds in (gap.start_seconds, gap.end_seconds)
        )
        log.error("Gap in %s from %s to %s UTC: %s", gap.source, start, end, gap.reason)
        self._reported.append(gap)

    def count_unspooled(self, count: int) -> None:
        if count:
            self._unspooled.append((time.time(), count))

    def gap_documents(self) -> Iterator[Document]:
        """One for each gap that was reported since the last call."""
        if self._unspooled and time.time() - self._unspooled[0][0] > _HEARTBEAT_SECONDS:
            self.report_unspooled()
        while self._reported:
            gap = self._reported.popleft()
            self.new_gaps += 1
            listed = [*self._gaps["recent"], gap._asdict() | {"found_seconds": time.time()}]
            self._gaps = {
                "total": self._gaps["total"] + 1,
                "given_up": self._gaps["given_up"] + (gap.documents or 0),
                "recent": listed[-_GAPS_LISTED:],
            }
            document = self._metric(
                "AgentGap",
                gap.end_seconds,
                interval_seconds=1,
                value=gap.end_seconds - gap.start_seconds,
                text=gap.reason,
                labels={"schedd": self._schedd, "source": gap.source},
                gap_start=moment(gap.start_seconds),
                gap_end=moment(gap.end_seconds),
            )
            yield document._replace(id=digest(document.body))

    def report_unspooled(self) -> None:
        if lost := [self._unspooled.popleft() for _ in range(len(self._unspooled))]:
            count = sum(count for _, count in lost)
            reason = f"the spool was full: {count} snapshots and metrics were given up"
            self.report(Gap("spool", reason, lost[0][0], lost[-1][0], count))

    def save_gaps(self) -> None:
        self._checkpoints.save("gaps", self._gaps)

    def publish(self, status: dict[str, Any], emit: Callable[[list[Document]], None]) -> None:
        now = time.time()
        beat = interval_start(now, _HEARTBEAT_SECONDS)
        # A beat that is sent again overwrites itself, so a verification's result need not wait for the next.
        if (beat, status["verification"]) != self._published:
            self._published = beat, status["verification"]
            emit(list(self._heartbeat(status, now)))
        about = {"version": __version__, "schedd": self._schedd, "updated_seconds": beat}
        with suppress(OSError):  # on a full disk, `status` sees that this has grown old
            self._checkpoints.save("status", about | status, durable=False)

    def _heartbeat(self, status: dict[str, Any], now: float) -> Iterator[Document]:
        def metric(name: str, value: float, text: str | None = None, **labels: str) -> Document:
            labels["schedd"] = self._schedd
            return self._metric(
                name, now, interval_seconds=_HEARTBEAT_SECONDS, value=value, text=text, labels=labels
            )

        outputs = status["outputs"]
        yield metric("AgentHeartbeat", 1, __version__)
        yield metric("AgentLagSeconds", lag_seconds(status, now))
        yield metric("AgentSpoolBytes", max((output["spool_bytes"] for output in outputs), default=0))
        yield metric("AgentOverflowed", sum(output["overflowed"] for output in outputs))
        yield metric("AgentErrors", sum(bool(part["error"]) for part in status["sources"] + outputs))
        yield metric("AgentDeadLetters", dead_letters.count(self._checkpoints.state_dir))
        yield metric("AgentGaps", self._gaps["total"])
        for kind, count in status["documents_read"].items():
            yield metric("AgentDocumentsRead", count, kind=kind)
        if (verification := status["verification"]) and not verification["error"]:
            yield metric("AgentVerifyMissing", verification["missing"])
            yield metric("AgentVerifyAgeSeconds", now - verification["seconds"])
