"""The report as one HTML page, with no script and nothing to fetch."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jinja2

from shipper import __version__
from shipper.views.dashboards.definitions import DASHBOARDS
from shipper.views.dashboards.panels import PALETTE, Chart, Panel, Ranking
from shipper.views.measures import Unit
from shipper.views.report import drawing, wording
from shipper.views.report.columns import COLUMNS
from shipper.views.report.store import Store
from shipper.views.report.totals import Report


def render(report: Report, store: Store) -> str:
    timeline = drawing.Timeline.of(report.period)

    def figures(panel: Panel) -> Any:
        if isinstance(panel, Chart):
            return drawing.chart_series(store, panel, timeline)
        return drawing.ranking_rows(store, panel, report.period) if isinstance(panel, Ranking) else None

    def figure(value: float | None, unit: Unit) -> str:
        return report.period.text(value) if value and unit == "time" else wording.figure(value, unit)

    wanted = [(board, panel) for board in DASHBOARDS for panel in board.panels if panel.kind in store.kinds]
    with ThreadPoolExecutor(4) as pool:
        found = list((pool.map if store.concurrent else map)(figures, [panel for _, panel in wanted]))
    sections: dict[tuple[str, str], list[tuple[Panel, Any]]] = {}
    colours = drawing.Colours()
    for (board, panel), data in zip(wanted, found, strict=True):
        if content := drawing.plot(panel, data, timeline, colours) if isinstance(panel, Chart) else data:
            sections.setdefault((board.title, board.question), []).append((panel, content))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    return environment.get_template("page.html").render(
        report=report,
        heading=_heading(report),
        sections=sections,
        timeline=timeline,
        columns=COLUMNS,
        palette=PALETTE,
        no_key=wording.NO_KEY,
        version=__version__,
    )


def _heading(report: Report) -> str:
    first, last = report.period.local(report.period.start), report.period.local(report.period.end - 1)
    if first.date() == last.date():
        return f"{first:%A %-d %B %Y}"
    pattern = "%-d %B %Y" if first.year != last.year else "%-d %B" if first.month != last.month else "%-d"
    return f"{first:{pattern}} to {last:%-d %B %Y}"
