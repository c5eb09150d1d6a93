"""A chart of levels in Vega-Lite. TSVB cannot divide one user's series by the pool's count of readings."""

from typing import Any

from shipper.views.dashboards.panels import Chart
from shipper.views.measures import EACH_READING, MOST_POOLS, POOL, TIME, Where, lucene

Json = dict[str, Any]

_CONTEXT = {side: [f"%dashboard_context-{side}_clause%"] for side in ("must", "must_not", "filter")}
_BUCKETS = 150
_SUM = {"sum": {"sum": {"field": "value"}}}


def spec(panel: Chart, pattern: str, unit_name: str) -> Json:
    labels = [measure.label for measure in panel.measures]
    colour: Json = {"field": "key", "type": "nominal", "title": None}
    colour["scale"] = {"range": panel.colours} | ({} if panel.by else {"domain": labels})
    if panel.by:
        split = {"terms": {"field": panel.by, "size": panel.size, "order": {"sum": "desc"}}}
        each_series: Json = {"calculate": "datum", "as": "series"}
    else:
        split = {"filters": {"filters": {m.label: _query(m.where) for m in panel.measures}}}
        each_series = {"fold": labels, "as": ["key", "series"]}
    sums = _data("sums", pattern, _CONTEXT, panel.where, split | {"aggs": _SUM | {"pools": _pools(False)}})
    # The search bar does not apply: a pool was read whether or not the chosen user had jobs in it.
    readings = _data("readings", pattern, {}, EACH_READING, _pools(True))
    taken = "datum.time.buckets[datum.point.key_as_string].doc_count"
    over_pools = {"op": "sum", "field": "level", "as": "value"}
    value = {"field": "value", "type": "quantitative", "title": unit_name or None}
    start = {"field": "start", "type": "temporal", "title": None}
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v4.json",
        # A range with no readings would be warned of as an infinite extent.
        "config": {"kibana": {"hideWarnings": True}, "legend": {"orient": "bottom", "columns": 4}},
        "data": sums,
        "transform": [
            each_series,
            {"flatten": ["series.pools.buckets"], "as": ["pool"]},
            {"lookup": "pool.key", "from": {"data": readings, "key": "key", "fields": ["time"]}},
            {"filter": "datum.time"},
            {"calculate": "datum.pool.time.buckets", "as": "points"},
            {"flatten": ["points"], "as": ["point"]},
            {"calculate": f"datum.point.sum.value / {taken}", "as": "level"},
            {"filter": "isFinite(datum.level) && datum.level != 0"},
            {"calculate": "datum.point.key", "as": "start"},
            {"calculate": "datum.start + datum.points[1].key - datum.points[0].key", "as": "end"},
            {"aggregate": [over_pools], "groupby": ["key", "start", "end"]},
            {"stack": "value", "groupby": ["start"], "sort": [{"field": "key"}], "as": ["floor", "top"]},
        ],
        "mark": "rect",
        "encoding": {
            "x": start,
            "x2": {"field": "end"},
            "y": value | {"field": "floor"},
            "y2": {"field": "top"},
            "color": colour,
            "tooltip": [
                {"field": "key", "type": "nominal", "title": "Series"},
                start | {"title": "From", "format": "%Y-%m-%d %H:%M"},
                value | {"title": "Mean", "format": ",.2~f"},
            ],
        },
    }


def _pools(keyed: bool) -> Json:
    over_time = {
        "field": TIME,
        "interval": {"%autointerval%": _BUCKETS},
        "extended_bounds": {side: {"%timefilter%": side} for side in ("min", "max")},
        "keyed": keyed,
    }
    inner = {"time": {"date_histogram": over_time, "aggs": {} if keyed else _SUM}}
    return {"terms": {"field": POOL, "size": MOST_POOLS}, "aggs": inner}


def _data(name: str, pattern: str, context: Json, where: Where, aggregation: Json) -> Json:
    own = [{"range": {TIME: {"%timefilter%": True}}}, _query(where)]
    query = {"bool": context | {"filter": [*context.get("filter", []), *own]}}
    return {
        "name": name,
        "url": {"index": pattern, "body": {"size": 0, "query": query, "aggs": {"all": aggregation}}},
        "format": {"property": "aggregations.all.buckets"},
    }


def _query(where: Where) -> Json:
    return {"query_string": {"query": lucene(where)}}
