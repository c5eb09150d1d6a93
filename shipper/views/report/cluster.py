"""Figures from the search cluster."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from shipper.documents import catalog
from shipper.errors import OutputError
from shipper.outputs.connection import ClusterError, Connection
from shipper.outputs.indices import index_pattern
from shipper.records import PERIODS
from shipper.settings import Settings
from shipper.views.measures import TIME, Aggregate, Key, Measure, OneOf, Where
from shipper.views.report import coverage
from shipper.views.report.periods import Period
from shipper.views.report.store import QUARTILES, Groups, Top, Values, coarse

Json = dict[str, Any]

_PAGE_GROUPS = 5000
# A group's histogram takes up to 200 kB of the server's heap, which no circuit breaker counts.
_PAGE_GROUPS_WITH_QUARTILES = 500
_TIMEOUT_SECONDS = 600
_FIRST_PRESENT = (
    "for (f in params.fields) { if (doc.containsKey(f) && doc[f].size() > 0) { return doc[f].value; } }"
    "return null;"
)


class ClusterStore:
    concurrent = True

    def __init__(self, settings: Settings) -> None:
        self._settings, self._connection = settings, Connection(settings)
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
        plan = _Plan(kind, measures)
        if not keys:
            everything = {"filter": {"match_all": {}}, "aggs": plan.aggregations}
            return {(): plan.values(self._aggregate(kind, where, everything))}
        if top and len(keys) == 1:
            order = {plan.first_path: "asc" if top.least else "desc"}
            terms = _source(keys[0]) | {"size": top.size, "shard_size": _PAGE_GROUPS, "order": order}
            reply = self._aggregate(kind, where, {"terms": terms, "aggs": plan.aggregations})
            return {(bucket["key"],): plan.values(bucket) for bucket in reply.get("buckets", [])}
        found = {key: plan.values(bucket) for key, bucket in self._pages(kind, where, keys, plan)}
        if top:
            named = [key for key in found if None not in key]
            named.sort(key=lambda key: found[key][0] or 0, reverse=not top.least)
            return {key: found[key] for key in named[: top.size]}
        return found

    def series(
        self, kind: str, where: Where, buckets: Sequence[Period], measures: Sequence[Measure]
    ) -> list[Values]:
        plan = _Plan(kind, measures)
        ranges = [{"from": _milliseconds(part.start), "to": _milliseconds(part.end)} for part in buckets]
        by_time = {"date_range": {"field": TIME, "format": "epoch_millis", "ranges": ranges}}
        found = self._aggregate(kind, where, by_time | {"aggs": plan.aggregations}).get("buckets")
        return [plan.values(bucket) for bucket in found or [{}] * len(buckets)]

    def caveats(self, period: Period) -> list[str]:
        return coverage.caveats(self, period)

    def _pages(
        self, kind: str, where: Where, keys: Sequence[Key], plan: "_Plan"
    ) -> Iterator[tuple[tuple[Any, ...], Json]]:
        sources = [
            {str(at): {"terms": _source(key) | {"missing_bucket": True}}} for at, key in enumerate(keys)
        ]
        composite: Json = {"sources": sources, "size": plan.page_groups}
        while True:
            reply = self._aggregate(kind, where, {"composite": composite, "aggs": plan.aggregations})
            for bucket in reply.get("buckets", []):
                values = (_ours(kind, key[0], bucket["key"][str(at)]) for at, key in enumerate(keys))
                yield tuple(values), bucket
            if len(reply.get("buckets", [])) < plan.page_groups:
                return
            composite["after"] = reply["after_key"]

    def _aggregate(self, kind: str, where: Where, aggregation: Json) -> Json:
        """Empty if the kind has no index."""
        reply = self._connection.request(
            "POST",
            f"/{index_pattern(self._settings, kind)}/_search",
            {"size": 0, "query": _query(kind, where), "aggs": {"all": aggregation}},
            {"allow_partial_search_results": False},
            _TIMEOUT_SECONDS,
        )
        result: Json = reply.get("aggregations", {}).get("all", {})
        return result


class _Plan:
    """The aggregations that some measures need, each asked for once."""

    def __init__(self, kind: str, measures: Sequence[Measure]) -> None:
        self._kind, self._measures = kind, measures
        self._filters = {where: f"f{at}" for at, where in enumerate({m.where: 0 for m in measures}) if where}
        self.aggregations: Json = {
            name: {"filter": _query(kind, where), "aggs": {}} for where, name in self._filters.items()
        }
        for measure in measures:
            parent = (
                self.aggregations[self._filters[measure.where]]["aggs"]
                if measure.where
                else self.aggregations
            )
            parent.update({_name(part): _metric(part) for part in measure.parts if part.function != "count"})
        heavy = any(part.function in QUARTILES for measure in measures for part in measure.parts)
        self.page_groups = _PAGE_GROUPS_WITH_QUARTILES if heavy else _PAGE_GROUPS
        first = measures[0].parts[0]
        self.first_path = "_count" if first.function == "count" else _name(first)

    def values(self, bucket: Json) -> Values:
        values = []
        for measure in self._measures:
            holder = bucket.get(self._filters[measure.where], {}) if measure.where else bucket
            values.append(measure.value([self._read(part, holder) for part in measure.parts]))
        return values

    def _read(self, part: Aggregate, holder: Json) -> float | None:
        if part.function == "count" or not holder.get("doc_count"):
            return holder.get("doc_count", 0) if part.function in ("count", "sum") else None
        result = holder[_name(part)]
        if part.function in QUARTILES:
            seconds = result["values"][f"{QUARTILES[part.function]}.0"]
            return None if seconds is None else coarse(seconds)
        value: float | None = result["std_deviation" if part.function == "deviation" else "value"]
        return _ours(self._kind, part.field, value) if part.function == "max" else value


def _name(part: Aggregate) -> str:
    return f"{'quartiles' if part.function in QUARTILES else part.function}-{part.field.replace('.', '-')}"


def _metric(part: Aggregate) -> Json:
    if part.function in QUARTILES:
        # Unlike the default t-digest, this does not depend on the order of the jobs, and it is far faster.
        exact = {"hdr": {"number_of_significant_value_digits": 3}}
        return {"percentiles": {"field": part.field, "percents": list(QUARTILES.values())} | exact}
    return {"extended_stats" if part.function == "deviation" else part.function: {"field": part.field}}


def _source(key: Key) -> Json:
    if len(key) == 1:
        return {"field": key[0]}
    return {"script": {"source": _FIRST_PRESENT, "params": {"fields": key}}, "value_type": "string"}


def _query(kind: str, where: Where) -> Json:
    clauses: list[Json] = []
    for condition in where:
        if isinstance(condition, OneOf):
            clauses.append({"terms": {condition.field: condition.values}})
            continue
        bounds: Json = {
            op: at for op, at in (("gte", condition.low), ("lt", condition.high)) if at is not None
        }
        if _is_time(kind, condition.field):
            bounds = {op: _milliseconds(at) for op, at in bounds.items()} | {"format": "epoch_millis"}
        clauses.append({"range": {condition.field: bounds}})
    return {"bool": {"filter": clauses}}


def _milliseconds(seconds: float) -> str:
    return str(round(seconds * 1000))


def _ours(kind: str, field: str, value: Any) -> Any:
    return value / 1000 if value is not None and _is_time(kind, field) else value


@cache
def _is_time(kind: str, field: str) -> bool:
    return field == TIME or any(
        f.name == field and f.type in ("date", "timestamp") for f in catalog.fields(kind)
    )
