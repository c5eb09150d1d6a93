"""Saved objects in the shape of Kibana 7.10, which later Kibanas and OpenSearch Dashboards both import."""

import json
from collections.abc import Iterator
from typing import Any

from shipper.outputs.indices import index_pattern
from shipper.settings import Settings
from shipper.views.dashboards import vega
from shipper.views.dashboards.definitions import DASHBOARDS, KINDS
from shipper.views.dashboards.panels import PALETTE, Chart, Dashboard, Listing, Panel, Ranking, slug
from shipper.views.measures import TIME, Measure, Where, lucene

Json = dict[str, Any]

_STAMPS = {"index-pattern": "7.6.0", "visualization": "7.10.0", "search": "7.9.3", "dashboard": "7.9.3"}
_INDEX_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"
_FORMATTERS = {"fraction": "percent", "bytes": "bytes", "seconds": "s,humanize,1"}
_UNIT_NAMES = {"mib": "MiB", "mib_hours": "MiB hours", "seconds": "s"}
_JOB_QUERY = "ClusterId:1 AND ProcId:0"
_JOB_HELP = (
    "Put the job's id in the search bar. For 123.4, that is `ClusterId:123 AND ProcId:4`. "
    'With several schedds, add `AND ScheddName:"ap1.example.org"`.'
)
_HALF_WIDTH, _HEIGHT, _HELP_HEIGHT = 24, 14, 4


def export(settings: Settings) -> str:
    objects = [
        _saved(
            "index-pattern",
            f"{settings.prefix}-{kind}",
            {"title": index_pattern(settings, kind), "timeFieldName": TIME, "fields": "[]"},
        )
        for kind in KINDS
    ]
    objects += [saved for board in DASHBOARDS for saved in _dashboard(board, settings)]
    return "".join(_json(saved) + "\n" for saved in objects)


def _dashboard(board: Dashboard, settings: Settings) -> Iterator[Json]:
    id, top = f"{settings.prefix}-{slug(board.title)}-dashboard", _HELP_HEIGHT * board.one_job
    members = [
        (
            _panel(f"{id}-{slug(panel.title)}", panel, settings),
            column,
            top + row * _HEIGHT,
            1 + panel.wide,
            _HEIGHT,
        )
        for panel, row, column in board.placed()
    ]
    if board.one_job:
        help = _visualization("Which job", "", "markdown", {"markdown": _JOB_HELP, "fontSize": 12})
        members.insert(0, (_saved("visualization", f"{id}-help", help | _search_source()), 0, 0, 2, top))
    places, references = [], []
    for at, (saved, column, y, columns, height) in enumerate(members):
        grid = {"x": column * _HALF_WIDTH, "y": y, "w": columns * _HALF_WIDTH, "h": height, "i": str(at)}
        place = {"version": "7.10.0", "gridData": grid, "panelIndex": str(at), "embeddableConfig": {}}
        places.append(place | {"panelRefName": f"panel_{at}"})
        references.append({"name": f"panel_{at}", "type": saved["type"], "id": saved["id"]})
        yield saved
    attributes = {
        "title": f"{board.title} ({settings.prefix})",
        "description": board.question,
        "panelsJSON": _json(places),
        "optionsJSON": _json({"hidePanelTitles": False, "useMargins": True}),
        "timeRestore": True,
        "timeFrom": f"now-{board.since}",
        "timeTo": "now",
        "version": 1,
    }
    yield _saved("dashboard", id, attributes | _search_source(_JOB_QUERY * board.one_job), references)


def _panel(id: str, panel: Panel, settings: Settings) -> Json:
    source = _search_source(lucene(panel.where), indexRefName=_INDEX_REFERENCE)
    references = [
        {"name": _INDEX_REFERENCE, "type": "index-pattern", "id": f"{settings.prefix}-{panel.kind}"}
    ]
    if isinstance(panel, Listing):
        search = {"title": panel.title, "description": panel.note, "columns": panel.fields, "version": 1}
        return _saved("search", id, search | {"sort": [[TIME, "desc"]]} | source, references)
    if isinstance(panel, Ranking) and not any(measure.formula for measure in panel.measures):
        return _saved("visualization", id, _table(panel) | source, references)
    pattern = index_pattern(settings, panel.kind)
    if isinstance(panel, Chart) and panel.per_reading:
        spec = vega.spec(panel, pattern, _UNIT_NAMES.get(panel.measures[0].unit, ""))
        drawn = _visualization(panel.title, panel.note, "vega", {"spec": _json(spec)})
        return _saved("visualization", id, drawn | _search_source())
    return _saved("visualization", id, _tsvb(panel, pattern) | _search_source())


def _table(panel: Ranking) -> Json:
    """Unlike TSVB's, this table filters on a click and shows dates. It cannot divide."""
    metrics = [
        ("metric", function, {"customLabel": _with_unit(measure)} | ({"field": field} if field else {}))
        for measure in panel.measures
        for function, field in measure.parts
    ]
    direction = "asc" if panel.least else "desc"
    order = {
        "orderBy": "1",
        "order": direction,
        "size": panel.size,
        "otherBucket": False,
        "missingBucket": False,
    }
    buckets = [
        ("bucket", "terms", {"field": field, "customLabel": name} | order) for name, field in panel.by.items()
    ]
    aggs = [
        {"id": str(at), "enabled": True, "type": type, "schema": schema, "params": params}
        for at, (schema, type, params) in enumerate([*metrics, *buckets], 1)
    ]
    params = {"perPage": 10, "showPartialRows": False, "showMetricsAtAllLevels": False, "showTotal": False}
    return _visualization(
        panel.title, panel.note, "table", params | {"totalFunc": "sum", "percentageCol": ""}, aggs
    )


def _tsvb(panel: Chart | Ranking, pattern: str) -> Json:
    series = [_series(f"s{at}", measure) for at, measure in enumerate(panel.measures)]
    params = {
        "id": slug(panel.title),
        "index_pattern": pattern,
        "time_field": TIME,
        "interval": ">=1m",
        "filter": _query(panel.where),
        "series": series,
        "axis_formatter": "number",
        "axis_position": "left",
        "axis_scale": "normal",
        "show_grid": 1,
        "show_legend": 1,
        "drop_last_bucket": 0,
    }
    if isinstance(panel, Ranking):
        ((heading, field),) = panel.by.items()
        params |= {"type": "table", "time_range_mode": "entire_time_range"}
        params |= {"pivot_id": field, "pivot_label": heading, "pivot_rows": str(panel.size)}
        state = {"table": {"sort": {"column": "s0", "order": "asc" if panel.least else "desc"}}}
        return _visualization(panel.title, panel.note, "metrics", params) | {"uiStateJSON": _json(state)}

    for one, colour in zip(series, panel.colours, strict=False):
        one |= {"color": colour, "chart_type": "bar" if panel.style == "bars" else "line"}
        one |= (
            {"stacked": "none", "fill": 0} if panel.style == "lines" else {"stacked": "stacked", "fill": 0.9}
        )
        if panel.by:
            del one["label"]  # the terms are the labels
            one |= {"split_mode": "terms", "split_color_mode": "rainbow", "terms_field": panel.by}
            one |= {"terms_size": str(panel.size), "terms_order_by": one["metrics"][0]["id"]}
    params |= {"type": "timeseries", "axis_min": 0, "legend_position": "bottom"}
    return _visualization(panel.title, panel.note, "metrics", params)


def _series(id: str, measure: Measure) -> Json:
    metrics: list[Json] = [
        {"id": f"{id}{name}", "type": function} | ({"field": field} if field else {})
        for name, (function, field) in zip("ab", measure.parts, strict=False)
    ]
    if measure.formula:
        variables = [{"id": f"{id}v{name}", "name": name, "field": f"{id}{name}"} for name in "ab"]
        metrics.append(
            {
                "id": f"{id}c",
                "type": "calculation",
                "script": measure.formula.painless,
                "variables": variables,
            }
        )
    named = measure.unit in _UNIT_NAMES and measure.unit not in _FORMATTERS
    return {
        "id": id,
        "label": measure.label,
        "metrics": metrics,
        "filter": _query(measure.where),
        "formatter": _FORMATTERS.get(measure.unit, "number"),
        "value_template": f"{{{{value}}}} {_UNIT_NAMES[measure.unit]}" if named else "{{value}}",
        "split_mode": "everything",
        "axis_position": "right",
        "separate_axis": 0,
        "chart_type": "line",
        "color": PALETTE[0],
        "stacked": "none",
        "line_width": 1,
        "point_size": 1,
    }


def _with_unit(measure: Measure) -> str:
    return f"{measure.label} ({_UNIT_NAMES[measure.unit]})" if measure.unit in _UNIT_NAMES else measure.label


def _visualization(title: str, note: str, type: str, params: Json, aggs: list[Json] | None = None) -> Json:
    state = _json({"title": title, "type": type, "aggs": aggs or [], "params": params})
    return {"title": title, "description": note, "visState": state, "uiStateJSON": "{}", "version": 1}


def _query(where: Where) -> Json:
    return {"query": lucene(where), "language": "lucene"}


def _search_source(query: str = "", **more: str) -> Json:
    source = {"query": {"query": query, "language": "lucene"}, "filter": [], **more}
    return {"kibanaSavedObjectMeta": {"searchSourceJSON": _json(source)}}


def _saved(type: str, id: str, attributes: Json, references: list[Json] | None = None) -> Json:
    stamp = {type: _STAMPS[type]}
    return {
        "type": type,
        "id": id,
        "attributes": attributes,
        "references": references or [],
        "migrationVersion": stamp,
    }


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
