"""One cycle over a pool. It runs in the child process."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import classad2
import htcondor2

from shipper.documents.pool import SLOT_ATTRIBUTES
from shipper.errors import InputError
from shipper.metrics.definition import Definition
from shipper.metrics.selection import Selection
from shipper.sources.cycle import Cycle, Orders, Step

# These are few and go into snapshots, so they are fetched whole.
_DAEMONS = frozenset({"scheduler", "submitter", "negotiator", "collector", "accounting"})
_SLOTS_PER_QUERY = 20_000


def poll(orders: Orders) -> Iterator[Step]:
    cycle, settings = Cycle(orders), orders.settings.pool
    # Each silent collector must leave time for the next, and for the work.
    htcondor2.param["QUERY_TIMEOUT"] = str(
        max(int(settings.timeout_seconds / (len(orders.addresses) + 1)), 1)
    )
    collector, whole, projected = _first_answer(orders)
    yield from cycle.snapshots(Selection(whole).of_types(_DAEMONS).ads, settings.interval_seconds)
    yield from cycle.count(whole + projected)
    del whole, projected
    yield from cycle.metrics()
    if orders.slots:
        attributes = [*SLOT_ATTRIBUTES, *orders.settings.attributes.pin]
        for constraint in _slot_slices(collector):
            slots = _query(collector, constraint, attributes)
            yield from cycle.snapshots(slots, settings.slot_interval_seconds)
            del slots


def _first_answer(orders: Orders) -> tuple[str, list[Any], list[Any]]:
    """All of a cycle's ads come from one collector, and each comes once."""
    whole = _constraint(_DAEMONS.union(*(d.targets for d in orders.definitions if d.needs_whole_ads)))
    others = [d for d in orders.definitions if not d.needs_whole_ads and d.targets - _DAEMONS]
    rest = f"({whole}) =!= true && ({_constraint(t for d in others for t in d.targets - _DAEMONS)})"
    failures = []
    for collector in orders.addresses:
        try:
            projected = _query(collector, rest, _attributes(others)) if others else []
            return collector, _query(collector, whole, ()), projected
        except InputError as error:
            failures.append(str(error))
    raise InputError("; ".join(failures))


def _attributes(definitions: Iterable[Definition]) -> set[str]:
    return {name for definition in definitions for name in definition.attributes}


def _constraint(targets: Iterable[str]) -> str:
    special = {"any": "true", "machine_slot1": '(MyType == "Machine" && SlotID == 1 && DynamicSlot =!= true)'}
    return " || ".join(
        special.get(target, f"MyType == {classad2.quote(target)}") for target in sorted({*targets})
    )


def _slot_slices(collector: str) -> Iterator[str]:
    """Constraints that each give a bounded number of slots: a query's whole answer is held at once."""
    slots = 'MyType == "Machine"'
    names = Selection(_query(collector, slots, ["Name"])).column("toLower(Name)")
    # ClassAds compare strings without regard to case.
    edges = sorted(name for name in names if isinstance(name, str) and name.isascii())
    edges = [classad2.quote(name) for name in edges[_SLOTS_PER_QUERY::_SLOTS_PER_QUERY]]
    for low, high in zip(["", *edges], [*edges, ""], strict=True):
        yield slots + (low and f" && Name >= {low}") + (high and f" && Name < {high}")


def _query(collector: str, constraint: str, attributes: Collection[str]) -> list[Any]:
    try:
        ads: list[Any] = htcondor2.Collector(collector).query(constraint=constraint, projection=[*attributes])
    except htcondor2.HTCondorException as error:
        raise InputError(
            f"the collector {collector} does not answer, or refuses: {error}".rstrip(".")
        ) from None
    return ads
