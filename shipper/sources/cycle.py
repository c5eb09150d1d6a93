"""What the polled sources share: the child's orders for one cycle, and the way from ads to documents."""

import resource
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from shipper.documents.metrics import metric_document
from shipper.documents.pool import Snapshots
from shipper.metrics.ads import attribute_names, conceal, defused, lines_of
from shipper.metrics.definition import Definition, references
from shipper.metrics.memory import Memory
from shipper.metrics.selection import Selection
from shipper.metrics.tally import Tally
from shipper.records import Document, digest
from shipper.settings import Settings

_BATCH_DOCUMENTS = 1000
_EVALUATION_BYTES = 1 << 30


@dataclass(frozen=True)
class Orders:
    settings: Settings
    definitions: Sequence[Definition]
    pool: str
    seconds: float
    schedd: str = ""  # whose own metrics these are; empty for a pool's
    addresses: Sequence[str] = ()  # the collectors, or the schedd's address file
    memory: Path | None = None
    ask_name: bool = False  # `pool` is only this agent's way to reach it
    slots: bool = False  # snapshots of slots are due
    wary: bool = False  # evaluating these ads has gone wrong lately
    trial: bool = False  # no snapshots, and say which definitions no ad counts towards


class Evaluating(NamedTuple):
    """Tells the parent that if the child dies now, an expression is the likely cause."""

    now: bool


class Named(NamedTuple):
    """Tells the parent what the pool calls itself."""

    pool: str


# A string is a remark on a definition.
Step = list[Document] | Evaluating | Named | str


class Cycle:
    def __init__(self, orders: Orders, tally: Tally | None = None) -> None:
        self.orders = orders
        self._memory = Memory.read(orders.memory, digest(repr(orders.settings.attributes)))
        labels = {"schedd": orders.schedd} if orders.schedd else {}
        self.tally = tally or Tally(orders.definitions, labels, self._memory.counters)
        self._snapshots = Snapshots(orders.settings.attributes)
        self._names: set[str] = set()

    def count(
        self, ads: list[Any], *, wary: bool = False, hidden: Callable[[str], bool] | None = None
    ) -> Iterator[Step]:
        """This changes the ads, so take their snapshots first."""
        yield Evaluating(True)
        with _bounded_memory():
            if wary or self.orders.wary:
                ads = defused(ads)
            names = attribute_names(ads)
            conceal(Selection(ads), names, self.orders.settings.attributes, hidden)
            self.tally.add(Selection(ads))
        self._names.update(name.lower() for name in names)
        yield Evaluating(False)

    def metrics(self) -> Iterator[Step]:
        yield from _batches(self._metric_documents())
        if self.orders.memory:
            self._memory.write(self.orders.memory)
        if self.orders.trial and self._names:
            yield from self._remarks()

    def snapshots(self, ads: Iterable[Any], interval_seconds: int) -> Iterator[Step]:
        def snapshot(ad: Any) -> Document:
            my_type = str(ad.get("MyType"))
            placed = self._snapshots.placer(my_type).read(lines_of(ad))
            return self._snapshots.document(my_type, placed, interval_seconds, orders.pool, orders.seconds)

        orders = self.orders
        return _batches(map(snapshot, () if orders.trial else ads))

    def _metric_documents(self) -> Iterator[Document]:
        for series, value in self._memory.close(self.tally):
            yield metric_document(
                series.name,
                self.orders.seconds,
                pool=self.orders.pool,
                interval_seconds=self.orders.settings.pool.interval_seconds,
                value=None if isinstance(value, str) else value,
                text=value if isinstance(value, str) else None,
                labels=series.labels,
                lifetime_seconds=series.lifetime_seconds,
                ganglia=series.ganglia,
                absent=value is None or None,
            )

    def _remarks(self) -> Iterator[str]:
        for definition in self.orders.definitions:
            if definition.regex or self.tally.matched(definition):
                continue
            needed = references([definition.value]) if definition.value else {(definition.name or "").lower()}
            if missing := sorted(needed - self._names - {"", "currenttime"}):
                yield f"{definition.where}: no ad has {' or '.join(missing)}"
            else:
                yield f"{definition.where}: no ad of this TargetType meets the Requirements and gives a value"


def _batches(documents: Iterator[Document]) -> Iterator[Step]:
    return iter(lambda: list(islice(documents, _BATCH_DOCUMENTS)), [])


@contextmanager
def _bounded_memory() -> Iterator[None]:
    """A few nested calls of strcat can ask for more memory than the host has."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + _EVALUATION_BYTES
    if limits[0] == resource.RLIM_INFINITY or most < limits[0]:
        resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
