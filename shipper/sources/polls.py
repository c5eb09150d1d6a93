"""The agent's side of each polled source: its orders for the child, and how its last cycle went."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shipper.documents.metrics import interval_start, metric_document
from shipper.errors import InputError, ShipperError
from shipper.metrics import definitions
from shipper.metrics.definition import Definition, Scope
from shipper.metrics.tally import Tally
from shipper.records import Document, digest
from shipper.settings import Settings
from shipper.sources import activity, htcondor_config, pools
from shipper.sources.cycle import Evaluating, Named, Orders
from shipper.sources.htcondor_config import daemons
from shipper.sources.worker import Worker

log = logging.getLogger(__name__)

_WARY_SECONDS = 3600
_COLLECTOR = "shipper.sources.collector:poll"
_MONITORED = "shipper.sources.collector:monitored"
_OF_SCHEDD: tuple[Scope, Scope] = ("statistics", "queue")

Emit = Callable[[list[Document]], None]


class Poll:
    def __init__(self, name: str, function: str, orders: Orders, agent: str, off: str = "") -> None:
        self.name, self.off, self.orders = name, off, orders
        self.error = ""
        self.last_success_seconds: float | None = None
        self.took_seconds = 0.0
        self._function, self._agent = function, agent
        self._wary_until_seconds = 0.0
        self._slot_interval: int | None = None

    def run(self, worker: Worker, emit: Emit, seconds: float) -> None:
        """One cycle and its health. One that fails leaves a gap."""
        started, error = time.monotonic(), ""
        try:
            for documents in self._cycle(worker, seconds):
                emit(documents)
            self.last_success_seconds = time.time()
        except ShipperError as failure:
            error = str(failure)
        if worker.interrupted:
            return
        self.took_seconds = time.monotonic() - started
        if error and error != self.error:
            log.warning("No metrics from %s: %s.", self.name, error)
        elif self.error and not error:
            log.info("Metrics from %s are back.", self.name)
        self.error = error
        emit([self._health("AgentPollOk", int(not error), seconds, error or None),
              self._health("AgentPollSeconds", round(self.took_seconds, 3), seconds)])  # fmt: skip

    def trial(self, worker: Worker, *arguments: Any) -> tuple[list[Document], list[str]]:
        """The metrics as they are now, and remarks on definitions. Nothing is remembered."""
        orders = replace(self.orders, seconds=time.time(), memory=None, trial=True)
        steps = list(self._steps(worker, orders, *arguments))
        documents = [document for step in steps if isinstance(step, list) for document in step]
        return documents, [step for step in steps if isinstance(step, str)]

    def _cycle(self, worker: Worker, seconds: float) -> Iterator[list[Document]]:
        every = self.orders.settings.pool.slot_interval_seconds
        slot_interval = interval_start(seconds, every) if every else None
        orders = replace(self.orders, seconds=seconds, slots=slot_interval != self._slot_interval)
        yield from self._steps(worker, orders)
        self._slot_interval = slot_interval

    def _steps(self, worker: Worker, orders: Orders, *arguments: Any) -> Iterator[Any]:
        orders = replace(orders, wary=time.monotonic() < self._wary_until_seconds)
        timeout_seconds, evaluating = orders.settings.pool.timeout_seconds, False
        try:
            for step in worker.stream(self._function, orders, *arguments, timeout_seconds=timeout_seconds):
                if isinstance(step, Evaluating):
                    evaluating = step.now
                elif isinstance(step, Named):
                    self.orders = replace(self.orders, pool=step.pool, ask_name=False)
                else:
                    yield step
        except ShipperError as error:
            if not evaluating:
                raise
            self._wary_until_seconds = time.monotonic() + _WARY_SECONDS
            raise InputError(f"an expression in an ad or a definition was too costly ({error})") from None

    def _health(self, name: str, value: float, seconds: float, text: str | None = None) -> Document:
        return metric_document(
            name,
            seconds,
            pool=self.orders.pool,
            interval_seconds=self.orders.settings.pool.interval_seconds,
            value=value,
            text=text,
            labels={"schedd": self._agent, "source": self.name},
        )


class ActivityPoll(Poll):
    def __init__(self, kind: str, orders: Orders, off: str, *, is_read: bool) -> None:
        super().__init__(f"{kind} metrics", "shipper.sources.activity:count", orders, orders.schedd, off)
        self.kind, self.inbox = kind, activity.Inbox(orders.definitions)
        self._is_read = is_read
        self._tally: Tally | None = None
        self._spoilt_by = ""

    def run(self, worker: Worker, emit: Emit, seconds: float) -> None:
        # With no event log, "0 holds" would be a guess.
        if self._is_read or self.inbox.has_had_any:
            super().run(worker, emit, seconds)

    def catch_up(self, worker: Worker) -> None:
        """Count what has come so far, so that a burst is not held in memory."""
        try:
            (self._tally,) = self._count(worker, self.orders, last=False)
        except ShipperError as error:
            self._spoilt_by = str(error)

    def _cycle(self, worker: Worker, seconds: float) -> Iterator[list[Document]]:
        spoilt_by = (
            "records came faster than they could be counted" if self.inbox.overflowed else self._spoilt_by
        )
        self._spoilt_by, self.inbox.overflowed = "", False
        try:
            if spoilt_by:
                self.inbox.take(ends_interval=True)
                raise InputError(spoilt_by)
            yield from self._count(worker, replace(self.orders, seconds=seconds), last=True)
        finally:
            self._tally = None

    def _count(self, worker: Worker, orders: Orders, *, last: bool) -> Iterator[Any]:
        ads = self.inbox.take(ends_interval=last)
        return self._steps(worker, orders, activity.MY_TYPES[self.kind], ads, self._tally, last)


def find(settings: Settings, condor: Mapping[str, str], schedd: str, *, anywhere: bool = False) -> list[Poll]:
    """Every source, on or off: the schedd's first, since a pool may be slow. See `pools.reported`."""
    reported = pools.reported(settings, condor, anywhere=anywhere)
    # condor_gangliad's files are about the pool, so a fault in them must not stop a schedd's agent.
    defined = definitions.load(settings.pool, condor if reported and settings.sources.discover else {})
    own = pools.own_name(settings, condor)

    orders = partial(_orders, settings, defined)

    def unless_defined(orders: Orders) -> str:
        return "" if orders.definitions else "no metric definition needs it"

    address_file = condor.get("SCHEDD_ADDRESS_FILE", "")
    off = "" if address_file and "SCHEDD" in daemons(condor) else "this host runs no schedd"
    off = off if settings.sources.discover else "discovery is off"
    statistics, queue = (orders(scope, own, schedd=schedd, addresses=[address_file]) for scope in _OF_SCHEDD)
    polls = [
        Poll("schedd statistics", "shipper.sources.schedd:poll_statistics", statistics, schedd, off),
        Poll("queue", "shipper.sources.schedd:poll_queue", queue, schedd, off or unless_defined(queue)),
    ]
    files: list[tuple[Scope, Any, str]] = [
        ("jobs", settings.sources.history, "HISTORY"),
        ("events", settings.sources.event_log, "EVENT_LOG"),
    ]
    for kind, named, knob in files:
        is_read = bool(not off and htcondor_config.value(condor, "SCHEDD", knob) if named is None else named)
        seen = orders(kind, own, schedd=schedd)
        polls.append(ActivityPoll(kind, seen, unless_defined(seen), is_read=is_read))
    polls += of_pools(settings, condor, defined, schedd, anywhere=anywhere)
    if not reported:
        off = "the central manager's agent reports the pool; to do it here, give --collector"
        polls.append(Poll("collector", _COLLECTOR, orders("pool", own), schedd, off))
    return polls


def of_pools(
    settings: Settings,
    condor: Mapping[str, str],
    defined: Sequence[Definition],
    schedd: str,
    *,
    anywhere: bool = False,
) -> list[Poll]:
    polls = []
    for name, collectors in pools.reported(settings, condor, anywhere=anywhere).items():
        ask_name = not pools.is_named(name, settings, condor)
        orders = _orders(settings, defined, "pool", name, addresses=collectors, ask_name=ask_name)
        polls.append(Poll(f"collector {name}", _COLLECTOR, orders, schedd))
    return polls


def with_listed_pools(settings: Settings, condor: Mapping[str, str], worker: Worker) -> Mapping[str, str]:
    """As with condor_gangliad, what `MONITOR_COLLECTOR` lists takes the place of the fixed list."""
    listed = worker.call(_MONITORED, dict(condor), timeout_seconds=settings.pool.timeout_seconds)
    if not listed:
        raise InputError(f"MONITOR_COLLECTOR {condor['MONITOR_COLLECTOR']} lists no pool")
    return {**condor, "MONITOR_MULTIPLE_COLLECTORS": listed}


def _orders(
    settings: Settings, defined: Sequence[Definition], scope: Scope, pool: str, **more: Any
) -> Orders:
    memory = settings.state_dir / "metrics" / f"{scope}-{digest(pool)}.json"
    return Orders(settings, [d for d in defined if d.scope == scope], pool, 0, memory=memory, **more)
