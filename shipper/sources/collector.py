"""One cycle over a pool. It runs in the child process."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import classad2
import htcondor2

from shipper.documents.pool import SLOT_ATTRIBUTES, pool_name
from shipper.errors import InputError
from shipper.metrics.definition import projection
from shipper.metrics.selection import Selection
from shipper.sources import pools
from shipper.sources.cycle import Cycle, Named, Orders, Step

# These are few and go into snapshots, so they are fetched whole.
_DAEMONS = frozenset({"scheduler", "submitter", "negotiator", "collector", "accounting"})
_SLOTS_PER_QUERY = 20_000
_MY_TYPES = {"schedd": "scheduler", "startd": "machine", "master": "daemonmaster"}
_WORD = re.compile(r"[^\s,/]*[^\s,/:]")


def poll(orders: Orders) -> Iterator[Step]:
    settings = orders.settings.pool
    # Each silent collector must leave time for the next, and for the work.
    htcondor2.param["QUERY_TIMEOUT"] = str(
        max(int(settings.timeout_seconds / (len(orders.addresses) + 1)), 1)
    )
    collector, whole, projected = _first_answer(orders)
    if orders.ask_name and (hosts := _collector_host(collector)):
        orders = replace(orders, pool=pools.shared_name(collector, hosts) or orders.pool)
        yield Named(orders.pool)
    cycle = Cycle(orders)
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


def monitored(condor: Mapping[str, str]) -> str:
    """The pools that `MONITOR_COLLECTOR` lists, each once, in the form of `MONITOR_MULTIPLE_COLLECTORS`."""
    htcondor2.param["QUERY_TIMEOUT"] = "10"  # the other sources wait meanwhile
    name = condor.get("MONITOR_COLLECTOR_NAME_ATTR") or "Name"
    address = condor.get("MONITOR_COLLECTOR_ADDR_ATTR") or "CollectorHost"
    ad_type = (condor.get("MONITOR_COLLECTOR_AD_TYPE") or "schedd").lower()
    constraint = condor.get("MONITOR_COLLECTOR_CONSTRAINT") or "true"
    wanted = f"{_constraint([_MY_TYPES.get(ad_type, ad_type)])} && ({constraint})"
    ads = Selection(_query(condor["MONITOR_COLLECTOR"], wanted, [name, address]))
    listed = sorted(
        (pool, host)
        for pool, hosts in zip(ads.column(name), ads.column(address), strict=True)
        if type(pool) is str and type(hosts) is str and _WORD.fullmatch(pool)
        for host in filter(_WORD.fullmatch, hosts.replace(",", " ").split())
    )
    names = {pool_name(host): pool for pool, host in reversed(listed)}
    return " ".join(f"{pool}/{host}" for pool, host in listed if names[pool_name(host)] == pool)


def _collector_host(collector: str) -> str:
    """That setting of the collector's own; empty if it does not tell."""
    host, _, parameters = collector.strip("<>").partition("?")
    # The bindings crash on an address with no port.
    address = f"<{host.removesuffix(':9618')}:9618" if pools.port(host) == "9618" else f"<{host}"
    location = {"MyType": "Collector", "MyAddress": f"{address}?{parameters}>", "CondorVersion": ""}
    try:
        return str(htcondor2.RemoteParam(classad2.ClassAd(location)).get("COLLECTOR_HOST", ""))
    except htcondor2.HTCondorException:
        return ""


def _first_answer(orders: Orders) -> tuple[str, list[Any], list[Any]]:
    """All of a cycle's ads come from one collector, and each comes once."""
    whole = _constraint(_DAEMONS.union(*(d.targets for d in orders.definitions if d.needs_whole_ads)))
    others = [d for d in orders.definitions if not d.needs_whole_ads and d.targets - _DAEMONS]
    rest = f"({whole}) =!= true && ({_constraint(t for d in others for t in d.targets - _DAEMONS)})"
    failures = []
    for collector in orders.addresses:
        try:
            projected = _query(collector, rest, projection(others)) if others else []
            return collector, _query(collector, whole, ()), projected
        except InputError as error:
            failures.append(str(error))
    raise InputError("; ".join(failures))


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
