"""Metrics over the finished jobs and the events that the agent reads."""

import threading
from collections.abc import Iterator
from typing import Any

import classad2
import orjson

from shipper.documents.site_rules import SiteRules
from shipper.metrics.tally import Tally
from shipper.records import Document
from shipper.sources.cycle import Cycle, Orders, Step

MY_TYPES = {"jobs": "FinishedJob", "events": "Event"}

_FULL_BYTES = 4_000_000
_MOST_BYTES = 16 * _FULL_BYTES


class Inbox:
    """Holds the documents of one kind until the child counts them. An id counts once in two intervals."""

    def __init__(self) -> None:
        self.has_had_any = False
        self.overflowed = False
        self._lock = threading.Lock()
        self._bodies: dict[str, bytes] = {}
        self._bytes = 0
        self._counted: set[int] = set()
        self._counted_before: set[int] = set()

    @property
    def is_full(self) -> bool:
        return self._bytes > _FULL_BYTES

    def add(self, document: Document) -> None:
        self.has_had_any = True
        with self._lock:
            if self._bytes > _MOST_BYTES:
                self.overflowed = True
            elif (key := hash(document.id)) not in self._counted and key not in self._counted_before:
                self._bodies[document.id] = document.body
                self._bytes += len(document.body)

    def take(self, *, ends_interval: bool) -> list[bytes]:
        with self._lock:
            bodies, self._bodies, self._bytes = self._bodies, {}, 0
            self._counted.update(map(hash, bodies))
            if ends_interval:
                self._counted_before, self._counted = self._counted, set()
        return list(bodies.values())


def count(
    orders: Orders, my_type: str, bodies: list[bytes], tally: Tally | None, last: bool
) -> Iterator[Step | Tally]:
    """In the child: add to the interval's tally, and give that back or, at the `last`, its metrics."""
    import htcondor2  # noqa: F401 - it adds HTCondor's functions to the language

    cycle = Cycle(orders, tally)
    wanted = {name for definition in orders.definitions for name in definition.attributes}
    whole = any(definition.needs_whole_ads for definition in orders.definitions)
    ads = [
        classad2.ClassAd(_attributes(body, None if whole else wanted) | {"MyType": my_type})
        for body in bodies
    ]
    yield from cycle.count(ads, hidden=SiteRules(orders.settings.attributes).hides)
    yield from cycle.metrics() if last else [cycle.tally]


def _attributes(body: bytes, wanted: set[str] | None) -> dict[str, Any]:
    fields = orjson.loads(body)
    custom = {name: value for group in fields.pop("custom", {}).values() for name, value in group.items()}
    everything = (custom | fields).items()
    return {name: value for name, value in everything if wanted is None or name.lower() in wanted}
