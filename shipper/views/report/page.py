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

    def content(panel: Panel) -> Any:
        """Nothing if the panel has no data."""
        if panel.kind in store.kinds and isinstance(panel, Chart):
            return drawing.plot(panel, drawing.chart_series(store, panel, timeline), timeline)
        if panel.kind in store.kinds and isinstance(panel, Ranking):
            return drawing.ranking_rows(store, panel, report.period)
        return None

    def figure(value: float | None, unit: Unit) -> str:
        return report.period.text(value) if value and unit == "time" else wording.figure(value, unit)

    with ThreadPoolExecutor(4) as pool:
        each = pool.map if store.concurrent else map
        contents = [(board, each(content, board.panels)) for board in DASHBOARDS]
        sections = [
            (board, shown)
            for board, found in contents
            if (shown := [pair for pair in zip(board.panels, found, strict=True) if pair[1]])
        ]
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
