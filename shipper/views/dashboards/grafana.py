"""Grafana's dashboards. A data source holds an index pattern, so there is one for each kind of document."""

from string import ascii_uppercase
from typing import Any

from shipper.views.dashboards.panels import Chart, Dashboard, Listing, Panel, Ranking, slug
from shipper.views.measures import EACH_READING, MOST_POOLS, POOL, TIME, Measure, Where, count, lucene

Json = dict[str, Any]

PLUGINS = {"opensearch": "grafana-opensearch-datasource", "elasticsearch": "elasticsearch"}

_TAG = "condor-shipper"
_UNITS = {
    "fraction": "percentunit",
    "seconds": "s",
    "bytes": "bytes",
    "mib": "mbytes",
    "mib_hours": "suffix: MiB h",
    "time": "dateTimeAsIso",
}
# What a data source calls the columns of a table.
_COLUMN_NAMES = {
    "count": "Count",
    "sum": "Sum",
    "avg": "Average",
    "max": "Max",
    "cardinality": "Unique Count",
    "bucket_script": "Bucket Script",
}
_JOB_VARIABLES = {"cluster": "1", "proc": "0", "schedd": "*"}
# The negotiator's log lines may name no schedd.
_JOB_QUERY = "ClusterId:$cluster AND ProcId:$proc AND NOT (ScheddName:* AND NOT ScheddName:${schedd:raw})"
_HALF_WIDTH, _HEIGHT = 12, 9
_REFERENCES = ascii_uppercase  # of a panel's targets
_MATH = {"datasource": {"type": "__expr__", "uid": "__expr__"}, "type": "math"}


def dashboard(board: Dashboard, plugin: str) -> Json:
    variables: list[Json] = [
        {"type": "datasource", "name": kind, "query": plugin, "regex": f"/-{kind}$/", "refresh": 1}
        for kind in sorted({panel.kind for panel in board.panels})
    ]
    if board.one_job:
        variables += [
            {"type": "textbox", "name": name, "query": value, "current": {"text": value, "value": value}}
            for name, value in _JOB_VARIABLES.items()
        ]
    panels = []
    for at, (panel, row, column) in enumerate(board.placed(), 1):
        source = {"datasource": {"type": plugin, "uid": f"${{{panel.kind}}}"}}
        grid = {
            "x": column * _HALF_WIDTH,
            "y": row * _HEIGHT,
            "w": _HALF_WIDTH * (1 + panel.wide),
            "h": _HEIGHT,
        }
        body = _panel(panel, board.one_job)
        body["targets"] = [
            {"refId": _REFERENCES[number]} | source | target for number, target in enumerate(body["targets"])
        ]
        panels.append(
            {"id": at, "title": panel.title, "description": panel.note, "gridPos": grid} | source | body
        )
    return {
        "uid": f"{_TAG}-{slug(board.title)}",
        "title": f"HTCondor {board.title}",
        "description": board.question,
        "tags": [_TAG],
        "schemaVersion": 39,
        "time": {"from": f"now-{board.since}", "to": "now"},
        "links": [{"type": "dashboards", "tags": [_TAG], "keepTime": True, "includeVars": True}],
        "templating": {"list": variables},
        "panels": panels,
    }


def _panel(panel: Panel, one_job: bool) -> Json:
    if isinstance(panel, Chart):
        return _chart(panel)
    if isinstance(panel, Ranking):
        return _table(panel)
    return _listing(panel, _JOB_QUERY if one_job else lucene(panel.where))


def _chart(panel: Chart) -> Json:
    split = _terms([panel.by] if panel.by else [], panel.size)
    pools = _terms([POOL] if panel.per_reading else [], MOST_POOLS, first_id=25)
    targets = [_over_time(panel.where + m.where, m, [*split, *pools]) for m in panel.measures]
    if panel.per_reading:
        # Grafana pairs each series with the readings that have its pool's label.
        sums, readings = _REFERENCES[: len(targets)], _REFERENCES[len(targets)]
        targets = [each | {"hide": True} for each in [*targets, _over_time(EACH_READING, count(""), pools)]]
        targets += [_MATH | {"expression": f"${each} / ${readings}"} for each in sums]
    overrides = []
    shown = _REFERENCES[len(targets) - len(panel.measures) :]
    for reference, measure, colour in zip(shown, panel.measures, panel.colours, strict=False):
        fixed = {"displayName": measure.label, "color": {"mode": "fixed", "fixedColor": colour}}
        if panel.by and not panel.per_reading:
            targets[0]["alias"] = f"{{{{term {panel.by}}}}}"
        else:
            named = {"displayName": f'${{__field.labels["{panel.by}"]}}'} if panel.by else fixed
            overrides.append(_override(reference, "byFrameRefID", **named))
    stacked = panel.style != "lines"
    custom = {
        "drawStyle": "bars" if stacked else "line",  # an area would be drawn across missing readings
        "barWidthFactor": 0.8 if panel.style == "bars" else 1,
        "barAlignment": 1,
        "fillOpacity": 85 if stacked else 0,
        "stacking": {"mode": "normal" if stacked else "none"},
    }
    defaults = {"unit": _UNITS.get(panel.measures[0].unit, "short"), "min": 0, "custom": custom}
    return {
        "type": "timeseries",
        "interval": "1m",
        "maxDataPoints": 100 if panel.style == "bars" else 300,
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
        "targets": targets,
    }


def _over_time(where: Where, measure: Measure, terms: list[Json]) -> Json:
    settings = {"interval": "$__interval", "min_doc_count": "0"}
    histogram = {"id": "30", "type": "date_histogram", "field": TIME, "settings": settings}
    return _target(lucene(where), _metrics((measure,))[0], [*terms, histogram])


def _target(query: str, metrics: list[Json], buckets: list[Json]) -> Json:
    asked = {"query": query or "*", "metrics": metrics, "bucketAggs": buckets}
    return {"timeField": TIME, "queryType": "lucene"} | asked


def _table(panel: Ranking) -> Json:
    metrics, shown = _metrics(panel.measures)
    names = [_column_name(metric, metrics) for metric in shown]
    overrides = [_override(field, displayName=heading) for heading, field in panel.by.items()] + [
        _override(name, displayName=measure.label, unit=_UNITS.get(measure.unit, "locale"))
        for name, measure in zip(names, panel.measures, strict=True)
    ]
    buckets = _terms(list(panel.by.values()), panel.size, panel.least)
    return {
        "type": "table",
        "fieldConfig": {"defaults": {}, "overrides": overrides},
        "transformations": _only([*panel.by.values(), *names]),
        "targets": [_target(lucene(panel.where), metrics, buckets)],
    }


def _listing(panel: Listing, query: str) -> Json:
    newest = {
        "id": "1",
        "type": "raw_data",
        "settings": {"size": "500", "order": "desc", "useTimeRange": True},
    }
    return {
        "type": "table",
        "fieldConfig": {"defaults": {}, "overrides": []},
        "transformations": _only([TIME, *panel.fields]),
        "targets": [_target(query, [newest], [])],
    }


def _metrics(measures: tuple[Measure, ...]) -> tuple[list[Json], list[Json]]:
    """All that are asked for, and the one that holds each measure. A table takes each aggregate only once."""
    parts = {
        part: {"id": str(at), "type": part.function} | ({"field": part.field} if part.field else {})
        for at, part in enumerate({part: 0 for measure in measures for part in measure.parts}, 1)
    }
    shown: list[Json] = []
    for at, measure in enumerate(measures, 10):
        if not measure.formula:
            shown.append(parts[measure.parts[0]])
            continue
        variables = [
            {"name": name, "pipelineAgg": parts[part]["id"]}
            for name, part in zip("ab", measure.parts, strict=True)
        ]
        script = {"script": measure.formula.painless}
        shown.append(
            {"id": str(at), "type": "bucket_script", "pipelineVariables": variables, "settings": script}
        )
    hidden = [metric | {"hide": metric not in shown} for metric in parts.values()]
    return hidden + [metric for metric in shown if "settings" in metric], shown


def _column_name(metric: Json, metrics: list[Json]) -> str:
    if sum(other["type"] == metric["type"] for other in metrics) == 1:
        return _COLUMN_NAMES[metric["type"]]
    return (
        str(metric["settings"]["script"])
        if "settings" in metric
        else f"{_COLUMN_NAMES[metric['type']]} {metric['field']}"
    )


def _terms(fields: list[str], size: int, least: bool = False, first_id: int = 20) -> list[Json]:
    settings = {"size": str(size), "orderBy": "1", "order": "asc" if least else "desc", "min_doc_count": "1"}
    return [
        {"id": str(at), "type": "terms", "field": field, "settings": settings}
        for at, field in enumerate(fields, first_id)
    ]


def _only(names: list[str]) -> list[Json]:
    order = {name: at for at, name in enumerate(names)}
    return [
        {"id": "filterFieldsByName", "options": {"include": {"names": names}}},
        {"id": "organize", "options": {"indexByName": order}},
    ]


def _override(name: str, matcher: str = "byName", **properties: Any) -> Json:
    listed = [{"id": id, "value": value} for id, value in properties.items()]
    return {"matcher": {"id": matcher, "options": name}, "properties": listed}
