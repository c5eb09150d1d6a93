"""Conditions, keys and measures in the cluster's query language, and the figures in its replies."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from shipper.documents import catalog
from shipper.views.measures import TIME, Aggregate, Key, Measure, OneOf, Where
from shipper.views.report.store import OF_ALL_VALUES, QUARTILES, Values, coarse, statistic_of

Json = dict[str, Any]

_FIRST_PRESENT = (
    "for (f in params.fields) { if (doc.containsKey(f) && doc[f].size() > 0) { return doc[f].value; } }"
    "return null;"
)
_LIST = {
    "init_script": "state.found = []",
    "map_script": "state.found.addAll(doc[params.field])",
    "combine_script": "state.found",
    "reduce_script": "List all = []; for (s in states) { if (s != null) { all.addAll(s); } } return all;",
}


class Plan:
    """The aggregations that some measures need, each asked for once.

    With `listed`, the cluster sends the values themselves. For a small group a histogram costs it far more.
    """

    def __init__(self, kind: str, measures: Sequence[Measure], listed: bool = False) -> None:
        self.aggregations: Json = {}
        self._readers = []
        filters: dict[Where, str] = {}
        for measure in measures:
            parent, holder = self.aggregations, ""
            if measure.where:
                holder = filters.setdefault(measure.where, f"f{len(filters)}")
                parent = parent.setdefault(holder, {"filter": query(kind, measure.where), "aggs": {}})["aggs"]
            readers = [_ask(parent, kind, part, listed) for part in measure.parts]
            self._readers.append((measure, holder, readers))

    def values(self, bucket: Json) -> Values:
        values = []
        for measure, holder, readers in self._readers:
            own = bucket.get(holder, {}) if holder else bucket
            if not own.get("doc_count"):
                parts = [0.0 if part.function in ("count", "sum") else None for part in measure.parts]
                values.append(measure.value(parts))
            elif measure.formula:
                values.append(measure.value([read(own) for read in readers]))
            else:
                values.append(readers[0](own))
        return values


def name(part: Aggregate) -> str:
    return "_count" if part.function == "count" else f"{part.function}-{part.field.replace('.', '-')}"


def _ask(aggregations: Json, kind: str, part: Aggregate, listed: bool) -> Callable[[Json], float | None]:
    """Adds what `part` needs, and returns what reads it from a bucket that is not empty."""
    function, field = part
    key = name(part)
    if function == "count":
        return itemgetter("doc_count")
    if listed and function in OF_ALL_VALUES:
        key = name(Aggregate("list", field))
        aggregations[key] = {"scripted_metric": _LIST | {"params": {"field": field}}}
        return lambda bucket: statistic_of(function, bucket[key]["value"])
    if function in QUARTILES:
        # Unlike the default t-digest, this does not depend on the order of the jobs, and it is far faster.
        key, hdr = name(Aggregate("quartiles", field)), {"number_of_significant_value_digits": 3}
        aggregations[key] = {"percentiles": {"field": field, "percents": [*QUARTILES.values()], "hdr": hdr}}
        return lambda bucket: coarse(bucket[key]["values"][f"{QUARTILES[function]}.0"])
    if function == "deviation":
        aggregations[key] = {"extended_stats": {"field": field}}
        return lambda bucket: bucket[key]["std_deviation"]
    aggregations[key] = {function: {"field": field}}
    if function == "max":
        return lambda bucket: in_seconds(kind, field, bucket[key]["value"])
    return lambda bucket: bucket[key]["value"]


def source(key: Key) -> Json:
    if len(key) == 1:
        return {"field": key[0]}
    return {"script": {"source": _FIRST_PRESENT, "params": {"fields": key}}, "value_type": "string"}


def query(kind: str, where: Where) -> Json:
    clauses: list[Json] = []
    for condition in where:
        if isinstance(condition, OneOf):
            clauses.append({"terms": {condition.field: condition.values}})
            continue
        bounds = _bounds(condition.low, condition.high)
        if _is_time(kind, condition.field):
            bounds = {op: milliseconds(at) for op, at in bounds.items()} | {"format": "epoch_millis"}
        clauses.append({"range": {condition.field: bounds}})
    return {"bool": {"filter": clauses}}


def key_within(key: Key, low: str | None, high: str | None) -> Json:
    """`low` is inside and `high` is outside. A document with no key comes before all others."""
    if low is None:
        return {"bool": {"must_not": [] if high is None else key_within(key, high, None)}}
    present = [{"exists": {"field": field}} for field in key]
    each = [
        {"bool": {"filter": {"range": {field: _bounds(low, high)}}, "must_not": present[:at]}}
        for at, field in enumerate(key)
    ]
    return {"bool": {"should": each}}


def _bounds(low: Any, high: Any) -> Json:
    return {op: at for op, at in (("gte", low), ("lt", high)) if at is not None}


def milliseconds(seconds: float) -> str:
    return str(round(seconds * 1000))


def in_seconds(kind: str, field: str, value: Any) -> Any:
    """Any other value than a time is left as it is."""
    return value / 1000 if value is not None and _is_time(kind, field) else value


@cache
def _is_time(kind: str, field: str) -> bool:
    return field == TIME or any(
        f.name == field and f.type in ("date", "timestamp") for f in catalog.fields(kind)
    )
