"""Figures from the search cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from shipper.errors import OutputError
from shipper.outputs.connection import ClusterError
from shipper.outputs.indices import index_pattern, parse_index
from shipper.outputs.patience import PatientConnection
from shipper.records import PERIODS, index_name
from shipper.settings import Settings
from shipper.views.measures import TIME, Key, Measure, Where, count
from shipper.views.report import aggregations, coverage
from shipper.views.report.aggregations import Json, Plan, in_seconds, key_within, milliseconds, query, source
from shipper.views.report.periods import Period
from shipper.views.report.store import QUARTILES, Groups, Top, Values

_PAGE_GROUPS = 25_000
_TOP_CANDIDATES = 5000  # from each shard
# A group's histogram takes up to 200 kB of the server's heap, which no circuit breaker counts.
_SLICE_GROUPS = 500
_JOBS_WORTH_A_HISTOGRAM = 100
_TIMEOUT_SECONDS = 600


class _Slice(NamedTuple):
    low: str | None
    high: str | None
    small_groups: bool


class ClusterStore:
    concurrent = True

    def __init__(self, settings: Settings) -> None:
        self._settings, self._connection = settings, PatientConnection(settings)
        self.name = f"{settings.prefix}-* at {self._connection.url}"
        self.kinds: Sequence[str] = tuple(PERIODS)
        jobs = index_pattern(settings, "jobs")
        with suppress(ClusterError):  # an account that may only read sees new jobs a moment later
            self._connection.request("POST", f"/{jobs}/_refresh")
        if not self._connection.request("POST", f"/{jobs}/_search", {"size": 0})["_shards"]["total"]:
            raise OutputError(
                f"{self._connection.url} has no index {settings.prefix}-jobs-*. "
                "Check --prefix, or ship some history first."
            )

    def groups(
        self,
        kind: str,
        where: Where,
        keys: Sequence[Key],
        measures: Sequence[Measure],
        top: Top | None = None,
    ) -> Groups:
        plan, chosen = Plan(kind, measures), query(kind, where)
        if not keys:
            everything = {"filter": {"match_all": {}}, "aggs": plan.aggregations}
            return {(): plan.values(self._aggregate(kind, chosen, everything))}
        if top and len(keys) == 1:
            order = {aggregations.name(measures[0].parts[0]): "asc" if top.least else "desc"}
            terms = source(keys[0]) | {"size": top.size, "shard_size": _TOP_CANDIDATES, "order": order}
            reply = self._aggregate(kind, chosen, {"terms": terms, "aggs": plan.aggregations})
            return {(bucket["key"],): plan.values(bucket) for bucket in reply.get("buckets", [])}
        if any(part.function in QUARTILES for measure in measures for part in measure.parts):
            found = self._in_slices(kind, chosen, keys, measures)
        else:
            found = self._in_pages(kind, chosen, keys, plan, _PAGE_GROUPS)
        if top:
            named = [key for key in found if None not in key]
            named.sort(key=lambda key: found[key][0] or 0, reverse=not top.least)
            return {key: found[key] for key in named[: top.size]}
        return found

    def series(
        self, kind: str, where: Where, buckets: Sequence[Period], measures: Sequence[Measure]
    ) -> list[Values]:
        plan = Plan(kind, measures)
        ranges = [{"from": milliseconds(part.start), "to": milliseconds(part.end)} for part in buckets]
        by_time = {"date_range": {"field": TIME, "format": "epoch_millis", "ranges": ranges}}
        found = self._aggregate(kind, query(kind, where), by_time | {"aggs": plan.aggregations})
        return [plan.values(bucket) for bucket in found.get("buckets") or [{}] * len(buckets)]

    def caveats(self, period: Period) -> list[str]:
        self._refuse_closed_indices(period)
        return coverage.caveats(self, period)

    def _refuse_closed_indices(self, period: Period) -> None:
        """A search passes over them without a word."""
        prefix, only = (
            self._settings.prefix,
            {"expand_wildcards": "closed", "filter_path": "*.mappings._meta"},
        )
        last = f"{prefix}-{index_name('jobs', period.end - 1)}"
        for name in self._connection.request("GET", f"/{prefix}-jobs-*/_mapping", params=only):
            index = parse_index(prefix, name)
            if index and index.end and index.end.timestamp() > period.start and name <= last:
                raise OutputError(f"{name} holds jobs of this period, and is closed. Open it first.")

    def _in_slices(self, kind: str, chosen: Json, keys: Sequence[Key], measures: Sequence[Measure]) -> Groups:
        """Each page of a grouping reads all its documents, so many small pages each get a range of keys."""
        sizes = self._in_pages(kind, chosen, keys, Plan(kind, [count("")]), _PAGE_GROUPS)
        widest = max(range(len(keys)), key=lambda at: len({key[at] for key in sizes}))

        def ask(part: _Slice) -> Groups:
            both = {"bool": {"filter": [chosen, key_within(keys[widest], part.low, part.high)]}}
            plan = Plan(kind, measures, listed=part.small_groups and len(sizes) > _SLICE_GROUPS)
            return self._in_pages(kind, both, keys, plan, _SLICE_GROUPS + 1)

        with ThreadPoolExecutor(2) as pool:
            return {key: row for part in pool.map(ask, _slices(sizes, widest)) for key, row in part.items()}

    def _in_pages(self, kind: str, chosen: Json, keys: Sequence[Key], plan: Plan, size: int) -> Groups:
        sources = [
            {str(at): {"terms": source(key) | {"missing_bucket": True}}} for at, key in enumerate(keys)
        ]
        composite: Json = {"sources": sources, "size": size}
        found = {}
        while True:
            reply = self._aggregate(kind, chosen, {"composite": composite, "aggs": plan.aggregations})
            for bucket in reply.get("buckets", []):
                values = (in_seconds(kind, key[0], bucket["key"][str(at)]) for at, key in enumerate(keys))
                found[tuple(values)] = plan.values(bucket)
            if len(reply.get("buckets", [])) < size:
                return found
            composite["after"] = reply["after_key"]

    def _aggregate(self, kind: str, chosen: Json, aggregation: Json) -> Json:
        """Empty if the kind has no index."""
        reply = self._connection.request(
            "POST",
            f"/{index_pattern(self._settings, kind)}/_search",
            {"size": 0, "query": chosen, "aggs": {"all": aggregation}},
            {"allow_partial_search_results": False},
            _TIMEOUT_SECONDS,
        )
        result: Json = reply.get("aggregations", {}).get("all", {})
        return result


def _slices(sizes: Groups, at: int) -> Iterator[_Slice]:
    """Ranges of one of the keys. They leave out no value, since jobs may arrive meanwhile."""
    groups: Counter[str] = Counter()
    jobs: Counter[str] = Counter()
    for key, (size,) in sizes.items():
        groups[key[at] or ""] += 1
        jobs[key[at] or ""] += int(size or 0)
    low, held_groups, held_jobs = None, 0, 0
    for value in sorted(groups):
        if held_groups and held_groups + groups[value] > _SLICE_GROUPS:
            yield _Slice(low, value, held_jobs < held_groups * _JOBS_WORTH_A_HISTOGRAM)
            low, held_groups, held_jobs = value, 0, 0
        held_groups, held_jobs = held_groups + groups[value], held_jobs + jobs[value]
    yield _Slice(low, None, held_jobs < held_groups * _JOBS_WORTH_A_HISTOGRAM)
