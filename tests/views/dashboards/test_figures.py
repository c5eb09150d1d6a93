"""Each panel's query, rebuilt from the generated objects, on a real cluster that holds a known week."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime

import pytest

from shipper.outputs.indices import index_pattern
from shipper.settings import Settings
from shipper.views.dashboards import grafana, kibana
from shipper.views.dashboards.definitions import DASHBOARDS, KINDS
from shipper.views.dashboards.panels import Listing
from shipper.views.report import drawing
from shipper.views.report.cluster import ClusterStore
from shipper.views.report.periods import Period
from tests.views.dashboards.answers import ANSWERS, Documents, Lines, Table, grouped
from tests.views.dashboards.viewers import Grafana, Kibana

PANELS = [(board, panel) for board in DASHBOARDS for panel in board.panels]


@pytest.fixture(scope="module")
def known(week):
    documents = {kind: [flat(each) for each in week.cluster.documents(kind)] for kind in KINDS}
    for each in (each for kind in KINDS for each in documents[kind]):
        each["@timestamp"] = datetime.fromisoformat(each["@timestamp"]).timestamp()
    return {kind: [d for d in documents[kind] if week.start <= d["@timestamp"] < week.end] for kind in KINDS}


@pytest.fixture(scope="module")
def viewers(week):
    settings = Settings(url=(week.cluster.url,), prefix=week.cluster.prefix)
    objects = {saved["id"]: saved for saved in map(json.loads, kibana.export(settings).splitlines())}
    by_title = {saved["attributes"]["title"]: saved for saved in objects.values()}
    variables = {kind: index_pattern(settings, kind) for kind in KINDS} | {
        "cluster": 7,
        "proc": 1,
        "schedd": "*",
    }
    store, period = ClusterStore(settings), Period(week.start, week.end, UTC)

    def in_kibana(board, panel, seconds, typed=""):
        typed = "ClusterId:7 AND ProcId:1" if board.one_job else typed
        return Kibana(week.cluster, week.start, week.end, seconds).show(by_title[panel.title], objects, typed)

    def in_grafana(board, panel, seconds):
        (shown,) = (
            p for p in grafana.dashboard(board, "elasticsearch")["panels"] if p["title"] == panel.title
        )
        return Grafana(week.cluster, week.start, week.end, seconds).show(shown, variables)

    def on_the_page(board, panel, seconds):
        if isinstance(ANSWERS[panel.title], Table):
            scales = [1000 if measure.unit == "time" else 1 for measure in panel.measures]
            rows = drawing.ranking_rows(store, panel, period)
            return {keys: [v * k for v, k in zip(values, scales, strict=True)] for keys, values in rows}
        series = drawing.chart_series(store, panel, drawing.Timeline(period, period.split(seconds), ""))
        starts = range(week.start, week.end, seconds)
        return {label: dict(zip(starts, values, strict=True)) for label, values in series.items()}

    return {"kibana": in_kibana, "grafana": in_grafana, "page": on_the_page}


@pytest.mark.parametrize(
    ("viewer", "board", "panel"),
    [
        pytest.param(viewer, board, panel, id=f"{viewer}-{panel.title}")
        for viewer in ("kibana", "grafana", "page")
        for board, panel in PANELS
        if viewer != "page" or not isinstance(panel, Listing)
    ],
)
def test_a_panel_shows_the_right_figures_at_any_zoom(viewers, known, viewer, board, panel):
    answer = ANSWERS[panel.title]
    documents = [each for each in known[answer.kind] if answer.keep(each)]
    assert documents, "the week must exercise every panel"
    if isinstance(answer, Documents):
        assert viewers[viewer](board, panel, 60) == len(documents)
    elif isinstance(answer, Table):
        check_table(viewers[viewer](board, panel, 60), answer, documents, panel)
    else:
        for seconds in (1800, 86400):  # finer than the gauges' readings, and far coarser
            shown = viewers[viewer](board, panel, seconds)
            check_chart(shown, answer, documents, panel, over_time(known["metrics"], seconds))


def test_choosing_one_user_in_kibana_does_not_change_that_users_level(viewers):
    ((board, panel),) = (pair for pair in PANELS if pair[1].title == "Held jobs by user")
    name, levels = next(iter(viewers["kibana"](board, panel, 86400).items()))
    assert viewers["kibana"](board, panel, 86400, f'labels.user:"{name}"') == {name: levels}


def check_table(shown, answer, documents, panel):
    groups = grouped(documents, lambda each: tuple(map(each.get, answer.fields)))
    expected = {keys: [f(cell) for f in answer.figures] for keys, cell in groups.items() if None not in keys}
    assert shown == {keys: pytest.approx(expected[keys]) for keys in shown}
    check_top(shown, {keys: values[0] for keys, values in expected.items()}, panel.size)
    if len(answer.fields) == 1:
        firsts = [values[0] for values in shown.values()]
        assert firsts == sorted(firsts, reverse=not panel.least)


def check_chart(shown, answer, documents, panel, series):
    if isinstance(answer, Lines):
        expected = {label: series(documents, figure) for label, figure in answer.figures.items()}
        assert shown.keys() == expected.keys()
    else:
        groups = grouped(documents, lambda each: each[answer.field])
        expected = {label: series(cell, answer.figure) for label, cell in groups.items()}
        check_top(shown, {label: answer.rank(cell) for label, cell in groups.items()}, panel.size)
    assert any(map(nonzero, expected.values()))
    for label, points in shown.items():
        assert nonzero(points) == pytest.approx(nonzero(expected[label]))


def check_top(shown, ranks, size):
    assert ranks
    assert sorted(ranks[key] for key in shown) == sorted(ranks.values())[-size:]


def over_time(metrics, seconds):
    readings = defaultdict(Counter)
    for pool, time in {(each["pool"], each["@timestamp"]) for each in metrics if "Cpus" in each["name"]}:
        readings[time // seconds * seconds][pool] += 1

    def series(documents, figure):
        cells = grouped(documents, lambda each: each["@timestamp"] // seconds * seconds)
        for start, cell in cells.items():
            cell.readings = readings[start]
        return {start: figure(cell) for start, cell in cells.items()}

    return series


def nonzero(points):
    return {start: value for start, value in points.items() if value}


def flat(document):
    inner = {f"{name}.{key}": v for name in ("usage", "labels") for key, v in document.get(name, {}).items()}
    return document | inner
