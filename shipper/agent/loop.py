"""The agent's main loop: read, spool, and now and then commit."""

import logging
import queue
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from shipper import __version__, outputs
from shipper.agent import systemd
from shipper.agent.health import Health
from shipper.agent.inputs import Inputs
from shipper.agent.verification import SelfCheck
from shipper.delivery.checkpoints import Checkpoints
from shipper.delivery.couriers import Couriers
from shipper.delivery.dead_letters import DeadLetters
from shipper.delivery.spool import Spool
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources import discovery, heap, htcondor_config, pools
from shipper.sources.poller import Poller
from shipper.sources.source import Source

log = logging.getLogger(__name__)

# Small batches cost most of the CPU, so these are as long as lets a record arrive within a second.
_TICK_SECONDS = 0.75
_LOG_TICK_SECONDS = 2  # log lines may wait
_COMMIT_SECONDS = 2
_FLUSH_SECONDS = 10
_ONCE_PATIENCE_SECONDS = 10
_STUCK_TIMEOUTS = 20


class Agent:
    def __init__(self, settings: Settings) -> None:
        """A bad setting is refused here, with nothing left running."""
        heap.keep_small()
        self._stopping = False
        self._wakes: queue.SimpleQueue[Path | None] = queue.SimpleQueue()  # safe in a signal handler
        self._read: Counter[str] = Counter()
        self._unwritten: list[tuple[str, list[Rejected]]] = []
        self._disk_error = ""
        self._without_room: dict[bool, str] = {}  # a source that had to wait, by whether it was backfill
        self._committed_at = self._log_tick_at = 0.0

        condor = discovery.read_htcondor(settings)
        self._settings = settings = htcondor_config.with_defaults(settings, condor)
        schedd = str(settings.schedd)
        self._checkpoints = Checkpoints(settings.state_dir)
        self._health = Health(schedd, pools.own_name(settings, condor), self._checkpoints)
        self._dead_letters = DeadLetters(settings.state_dir, "agent", self._health.report)
        self._poller = Poller(settings, condor, schedd, self._add_snapshots)
        self._self_check: SelfCheck | None = None
        with ExitStack() as stack:
            self._inputs = Inputs(
                settings, condor, schedd, self._checkpoints, self._health.report, self._wakes.put
            )
            stack.callback(self._inputs.close)
            opened = outputs.open_all(settings, stack)
            self._couriers = Couriers(opened, self._dead_letters)
            stack.callback(self._couriers.stop)
            kinds = {name: output.kinds for name, output in opened.items()}
            self._spool = Spool(settings, kinds, self._couriers.serve, self._health.report)
            stack.callback(self._spool.close)
            self._resources = stack.pop_all()
        log.info("condor-shipper %s on %s, shipping to %s.", __version__, schedd, " and ".join(opened))
        for source in self._poller.status():
            if source["off"]:
                log.info("Off: %s: %s", source["name"], source["off"])

    def stop(self) -> None:
        self._stopping = True
        self._wakes.put(None)

    def run(self) -> None:
        with self._resources:
            self._poller.start()
            self._resources.callback(self._poller.stop)
            if self._settings.url and self._settings.sources.verify_every_seconds:
                self._self_check = SelfCheck(self._settings, self._inputs, self._add_repairs)
                self._resources.callback(self._self_check.stop)
            systemd.notify("READY=1")
            while not self._stopping:
                behind = self._turn()
                self._sleep(0 if behind else _TICK_SECONDS)
            self._poller.stop()
            self._turn(every_kind=True)
            deadline = time.monotonic() + _FLUSH_SECONDS
            self._drain(lambda: time.monotonic() < deadline and self._couriers.are_busy(1))
            self._commit("stopped")

    def run_once(self) -> dict[str, Any]:
        """Ship what is there, and return the status."""
        with self._resources:
            self._resources.callback(self._poller.stop)
            self._poller.once()
            while not self._stopping:
                if self._turn(every_kind=True):
                    continue
                was_busy = self._couriers.are_busy(_ONCE_PATIENCE_SECONDS)
                self._drain(lambda: not self._stopping and self._couriers.are_busy(_ONCE_PATIENCE_SECONDS))
                if not (was_busy and self._without_room):  # else a full spool has room again
                    break
            return self._commit("once") | {
                "new_gaps": self._health.new_gaps,
                "new_dead": self._dead_letters.count,
            }

    def _turn(self, *, every_kind: bool = False) -> bool:
        """Read a block from each source, and one of backfill. True if there may be more."""
        every_kind = every_kind or time.monotonic() >= self._log_tick_at
        sources = [source for source in self._inputs.look() if every_kind or source.location.kind != "logs"]
        if every_kind:
            self._without_room.clear()
        behind = [source for source in sources if self._take(source, backfill=False)]
        behind += islice((source for source in sources if self._take(source, backfill=True)), 1)
        if every_kind and not behind:
            self._log_tick_at = time.monotonic() + _LOG_TICK_SECONDS
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self._commit("running")
        return bool(behind)

    def _take(self, source: Source, *, backfill: bool) -> bool:
        if not source.has_work(backfill=backfill):
            return False
        if self._disk_error or not self._spool.make_room(source.location.kind, backfill=backfill):
            self._without_room.setdefault(backfill, source.location.name)
            source.release_deleted()
            return False
        batch = source.read(backfill=backfill)
        if batch is None:
            return False
        documents = [record for record in batch if isinstance(record, Document)]
        if len(documents) < len(batch):
            rejected = [record for record in batch if isinstance(record, Rejected)]
            self._unwritten.append((str(source.location.path), rejected))
        self._spool.append(documents, "backfill" if backfill else "")
        self._read[source.location.kind] += len(documents)
        if not backfill and source.location.kind in ("jobs", "events"):
            self._poller.observe(documents)
        return True

    def _add_repairs(self, jobs: list[Document]) -> None:
        if not self._disk_error and self._spool.make_room("jobs", backfill=True):
            self._spool.append(jobs, "backfill")

    def _add_snapshots(self, documents: list[Document]) -> None:
        kept = [
            kind
            for kind in {d.kind for d in documents}
            if not self._disk_error and self._spool.make_room(kind)
        ]
        self._spool.append(document for document in documents if document.kind in kept)
        self._health.count_unspooled(sum(document.kind not in kept for document in documents))

    def _commit(self, mode: str) -> dict[str, Any]:
        """The order is the guarantee: a source's position is saved only after all before it is on disk."""
        self._committed_at = time.monotonic()
        self._inputs.collect_gaps()
        if mode != "running":
            self._health.report_unspooled()
        self._spool.append(self._health.gap_documents(), "gaps")
        try:
            while self._unwritten:
                self._dead_letters.add(*self._unwritten[0])
                del self._unwritten[0]
            self._spool.commit(last=mode != "running")
            self._health.save_gaps()
            self._inputs.save()
            self._disk_error = ""
        except OSError as error:
            if not self._disk_error:
                log.error("Reading stops until the state directory can be written again: %s", error)
            self._disk_error = f"the state directory cannot be written: {error}"
        status = self._status(mode)
        self._health.publish(status, self._add_snapshots)
        if self._couriers.longest_send_seconds() < _STUCK_TIMEOUTS * self._settings.cluster.timeout_seconds:
            systemd.notify("WATCHDOG=1")
        heap.trim()
        return status

    def _status(self, mode: str) -> dict[str, Any]:
        # A long backfill normally waits for the cluster now and then.
        waiting = self._without_room.get(False) or (
            self._without_room.get(True, "") if mode == "once" else ""
        )
        return {
            "mode": mode,
            "paused": self._disk_error
            or (waiting and f"the spool has no room, so {waiting} waits in its files"),
            "sources": self._inputs.status() + self._poller.status(),
            "outputs": self._couriers.status(),
            "documents_read": dict(self._read),
            "verification": self._self_check and self._self_check.result,
        }

    def _drain(self, busy: Callable[[], bool]) -> None:
        self._wait_while(busy)
        self._commit("running")
        self._wait_while(busy)  # that commit may have spooled a new minute's heartbeat

    def _wait_while(self, busy: Callable[[], bool]) -> None:
        while busy():
            time.sleep(0.02)
            if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
                self._commit("running")

    def _sleep(self, seconds: float) -> None:
        """A new file is opened at once, but read at the tick."""
        deadline = time.monotonic() + seconds
        while not self._stopping:
            try:
                path = self._wakes.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return
            if path:
                self._inputs.notice(path)
            if time.monotonic() > deadline + _TICK_SECONDS:
                return
