"""One cycle over this host's schedd: its statistics, or its queue. It runs in the child process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import classad2
import htcondor2

from shipper.documents.pool import statistic_pattern
from shipper.errors import InputError
from shipper.metrics.definition import projection
from shipper.sources.cycle import Cycle, Orders, Step

_JOBS_PER_QUERY = 25_000
_JOBS_PER_COUNT = 1000  # counting takes several times the memory of the ads
_BY = "SCHEDD_COLLECT_STATS_BY_"
_OF_A_SUBMITTER = re.compile(r"(Recent)?(Jobs|FileTransfer)\w+|(Idle|Running|Held|Flocked)Jobs")


def poll_statistics(orders: Orders) -> Iterator[Step]:
    with _schedd(orders) as address:
        # The schedd answers a collector's queries too, with all its statistics if asked.
        schedd = htcondor2.Collector(address)
        (own,) = schedd.query(htcondor2.AdType.Schedd, statistics="ALL:2")
        submitters = schedd.query(htcondor2.AdType.Submitter)
    groups = [name[len(_BY) :] for name in htcondor2.param if name.upper().startswith(_BY)]
    ads = split_statistics(own, submitters, groups)
    for ad in ads:
        ad["ScheddName"] = orders.schedd
    cycle = Cycle(orders)
    yield from cycle.snapshots(ads, orders.settings.pool.interval_seconds)
    yield from cycle.count(ads)
    yield from cycle.metrics()


def split_statistics(schedd: Any, submitters: list[Any], groups: list[str]) -> list[Any]:
    """The schedd's ad, and one for each owner or group whose name was part of its attributes' names."""
    parts: dict[tuple[str, str], Any] = {}

    def part(by: str, who: str) -> Any:
        kind = {"MyType": "OwnerStatistics", "Owner": who}
        if by.lower() != "owner":
            kind = {"MyType": "GroupStatistics", "StatisticsBy": by}
        times = {name: schedd[name] for name in ("DaemonStartTime", "MyCurrentTime") if name in schedd}
        key = by.lower(), re.sub(r"\W", "_", who)
        return parts.setdefault(key, classad2.ClassAd(kind | times | {"Name": who}))

    for submitter in submitters:
        name = submitter["Name"].rpartition("@")[0] or submitter["Name"]
        # A submitter's ad has its owner's statistics with no prefix.
        part("Owner", name).update(
            {key: submitter[key] for key in submitter if _OF_A_SUBMITTER.fullmatch(key)}
        )
    for found in filter(None, map(statistic_pattern(groups).fullmatch, list(schedd))):
        part(found["by"], found["who"])[(found["recent"] or "") + found["name"]] = schedd.pop(found[0])
    schedd["MyType"] = "ScheddStatistics"
    return [schedd, *parts.values()]


def poll_queue(orders: Orders) -> Iterator[Step]:
    cycle = Cycle(orders)
    attributes = list(projection(orders.definitions))
    with _schedd(orders) as address:
        schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": address, "CondorVersion": ""}))
        (summary,) = schedd.query(opts=htcondor2.QueryOpts.SummaryOnly)
        # A query's whole answer is held at once, so a long queue is read in slices.
        slices = summary["Jobs"] // _JOBS_PER_QUERY + 1
        for part in range(slices):
            jobs = schedd.query(f"(ClusterId + ProcId) % {slices} == {part}", attributes)
            while jobs:
                # Any user can put any expression into a job.
                yield from cycle.count(jobs[:_JOBS_PER_COUNT], wary=True)
                del jobs[:_JOBS_PER_COUNT]
    yield from cycle.metrics()


@contextmanager
def _schedd(orders: Orders) -> Iterator[str]:
    """Its address, from its own file, so that it can be asked while the collector is down."""
    file = Path(orders.addresses[0])
    try:
        address = file.read_text(errors="replace").partition("\n")[0].strip()
    except OSError as error:
        raise InputError(f"the schedd is not running, or {file} cannot be read: {error.strerror}") from None
    if not address.startswith("<"):
        raise InputError(f"{file} holds no address of a schedd")
    htcondor2.param["QUERY_TIMEOUT"] = str(max(int(orders.settings.pool.timeout_seconds / 3), 1))
    try:
        yield address
    except htcondor2.HTCondorException as error:
        raise InputError(
            f"the schedd at {address} does not answer, or refuses: {error}".rstrip(".")
        ) from None
