"""Metrics over the finished jobs and the events that the agent reads."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import classad2
import msgspec
import orjson

from shipper.documents.site_rules import SiteRules
from shipper.metrics.definition import Definition, projection
from shipper.metrics.tally import Tally
from shipper.records import Document
from shipper.sources.cycle import Cycle, Orders, Step

MY_TYPES = {"jobs": "FinishedJob", "events": "Event"}

_FULL_BYTES = 1_000_000
_MOST_BYTES = 64_000_000
_ENTRY_BYTES = 150  # for an id and its place in a dictionary
_BUCKETS, _IDS_PER_BUCKET, _HASH_BYTES = 4096, 64, 8


class Inbox:
    """Holds what the definitions need of one kind's documents, until the child counts them.

    An id counts once: an event comes again with its companion, and a job can be in two sources.
    """

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.has_had_any = False
        self.overflowed = False
        self._wanted = projection(definitions)
        self._lock = threading.Lock()
        self._ads: dict[str, bytes] = {}
        self._bytes = 0
        self._counted = _RecentIds()

    @property
    def is_full(self) -> bool:
        return self._bytes > _FULL_BYTES

    def add(self, document: Document) -> None:
        self.has_had_any = True
        ad = msgspec.json.encode(self._attributes(document))
        with self._lock:
            if self._bytes > _MOST_BYTES:
                self.overflowed = True
            elif document.id in self._ads or self._counted.add(document.id):
                self._ads[document.id] = ad
                self._bytes += len(ad) + _ENTRY_BYTES

    def take(self, *, ends_interval: bool) -> list[bytes]:
        """Within an interval the newest stays: a block of the file may have ended before its companion."""
        with self._lock:
            ads, self._bytes = self._ads, 0
            self._ads = dict([ads.popitem()] if ads and not ends_interval else [])
        return list(ads.values())

    def _attributes(self, document: Document) -> dict[str, Any]:
        fields = document.fields()
        if groups := fields.pop("custom", None):
            fields = {name: value for group in groups.values() for name, value in group.items()} | fields
        wanted = self._wanted
        return {name: value for name, value in fields.items() if name.lower() in wanted} if wanted else fields


class _RecentIds:
    """The hashes of about the last 250,000, in 2 MB. A set would take ten times that."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytes] = defaultdict(bytes)

    def add(self, id: str) -> bool:
        """False if it was there already."""
        bucket, key = hash(id) % _BUCKETS, hash(id).to_bytes(_HASH_BYTES, signed=True)
        if key in (keys := self._buckets[bucket]):
            return False
        self._buckets[bucket] = key + keys[: (_IDS_PER_BUCKET - 1) * _HASH_BYTES]
        return True


def count(
    orders: Orders, my_type: str, encoded: list[bytes], tally: Tally | None, last: bool
) -> Iterator[Step | Tally]:
    """In the child: add to the interval's tally, and give that back or, at the `last`, its metrics."""
    import htcondor2  # noqa: F401 - it adds HTCondor's functions to the language

    cycle = Cycle(orders, tally)
    shared = cache(lambda ad: classad2.ClassAd(orjson.loads(ad) | {"MyType": my_type}))
    yield from cycle.count(list(map(shared, encoded)), hidden=SiteRules(orders.settings.attributes).hides)
    yield from cycle.metrics() if last else [cycle.tally]
