"""A panel's figures, and a chart's geometry. A plot is 100 by 100, and the page stretches it."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from shipper.views.dashboards.panels import PALETTE, Chart, Ranking
from shipper.views.measures import EACH_READING, POOL, Measure, Unit, Where, count, one_of
from shipper.views.report.periods import Period
from shipper.views.report.store import Store, Top, Values
from shipper.views.report.wording import figure, scale

_STEPS: dict[str | int, tuple[int, str]] = {  # the most days that each is used for
    900: (0, "15 minutes"),
    3600: (2, "an hour"),
    3 * 3600: (9, "3 hours"),
    "day": (200, "a day"),
    "month": (10**6, "a month"),
}
_MOST_TICKS = 8


class Timeline(NamedTuple):
    period: Period
    buckets: list[Period]
    step: str

    @classmethod
    def of(cls, period: Period) -> "Timeline":
        days = (period.end - period.start) / 86400
        step, name = next((step, name) for step, (most, name) in _STEPS.items() if days < most + 0.5)
        if isinstance(step, str):
            return cls(period, period.split(step), name)
        return cls(period, [part for day in period.split("day") for part in day.split(step)], name)

    def x(self, seconds: float) -> float:
        return round(100 * (seconds - self.period.start) / (self.period.end - self.period.start), 2)

    def ticks(self) -> list[tuple[float, str]]:
        starts = [self.period.local(bucket.start) for bucket in self.buckets]
        pattern = "%H:%M"
        if len(midnights := [start for start in starts if start.hour == start.minute == 0]) > 2:
            starts, pattern = midnights, "%b %Y" if self.step == "a month" else "%-d %b"
        shown = starts[:: math.ceil(len(starts) / _MOST_TICKS)]
        ticks = [(self.x(start.timestamp()), format(start, pattern)) for start in shown]
        return [tick for tick in ticks if tick[0] < 92]  # a later label would run off the plot


class Plot(NamedTuple):
    series: list[tuple[str, str, str]]  # label, colour and SVG path
    grid: list[tuple[float, str]]  # height and label
    tips: list[tuple[float, float, str]]  # left, width and text


class Colours:
    """Gives a user, a reason or a schedd the same colour in every chart, as far as the palette allows."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def of(self, labels: list[str]) -> list[str]:
        names, free = [label.partition("@")[0] for label in labels], list(PALETTE)
        chosen = {}
        for at, name in enumerate(names):
            if self._given.get(name) in free:
                chosen[at] = free.pop(free.index(self._given[name]))
        for at, name in enumerate(names):
            if at not in chosen:
                chosen[at] = free.pop(0)
                self._given.setdefault(name, chosen[at])
        return [chosen[at] for at in range(len(names))]


def ranking_rows(store: Store, panel: Ranking, period: Period) -> list[tuple[tuple[Any, ...], Values]]:
    keys, top = [(field,) for field in panel.by.values()], Top(panel.size, panel.least)
    groups = store.groups(panel.kind, period.where + panel.where, keys, panel.measures, top)
    return [(key, values) for key, values in groups.items() if panel.least or any(values)]


def chart_series(store: Store, panel: Chart, timeline: Timeline) -> dict[str, Values]:
    where = timeline.period.where + panel.where
    measures = list(panel.measures)
    if panel.by:
        top = store.groups(panel.kind, where, [(panel.by,)], measures, Top(panel.size))
        measures = [measures[0]._replace(label=str(key)).only(one_of(panel.by, key)) for (key,) in top]
    if not measures:
        return {}
    if panel.per_reading:
        rows = _levels(store, where, timeline, measures)
    else:
        rows = store.series(panel.kind, where, timeline.buckets, measures)
    return {measure.label: [row[at] for row in rows] for at, measure in enumerate(measures)}


def _levels(store: Store, where: Where, timeline: Timeline, measures: list[Measure]) -> list[Values]:
    """Each pool misses its own readings, so each has its own mean."""
    readings, counted = timeline.period.where + EACH_READING, [count("")]
    rows: list[Values] = [[None] * len(measures) for _ in timeline.buckets]
    for (name,) in store.groups("metrics", readings, [(POOL,)], counted):
        pool = one_of(POOL, name)
        all_sums = store.series("metrics", where + pool, timeline.buckets, measures)
        all_taken = store.series("metrics", readings + pool, timeline.buckets, counted)
        for row, sums, (taken,) in zip(rows, all_sums, all_taken, strict=True):
            if taken:
                row[:] = [(so_far or 0) + (own or 0) / taken for so_far, own in zip(row, sums, strict=True)]
    return rows


def plot(panel: Chart, series: dict[str, Values], timeline: Timeline, colours: Colours) -> Plot | None:
    unit, stacked = panel.measures[0].unit, panel.style != "lines"
    by_bucket = list(zip(*series.values(), strict=True))
    highest = max(((sum if stacked else max)(v or 0 for v in values) for values in by_bucket), default=0)
    if highest <= 0:
        return None
    grid = _grid(highest, unit)
    spans = [(timeline.x(bucket.start), timeline.x(bucket.end)) for bucket in timeline.buckets]
    floors, drawn = [0.0] * len(spans), []
    inks = colours.of(list(series)) if panel.by else panel.colours
    for (label, values), colour in zip(series.items(), inks, strict=False):
        heights = [None if value is None else 100 * value / grid[-1][0] for value in values]
        path = _blocks(spans, floors, heights, panel.style == "bars") if stacked else _line(spans, heights)
        floors = [floor + (height or 0) for floor, height in zip(floors, heights, strict=True)]
        drawn.append((label.replace("_", " ") if panel.by == "labels.reason" else label, colour, path))
    tips = []
    for bucket, (left, right), row in zip(timeline.buckets, spans, by_bucket, strict=True):
        lines = (f"{label}: {figure(value, unit)}" for label, value in zip(series, row, strict=True) if value)
        tips.append((left, round(right - left, 2), "\n".join([bucket.text(bucket.start), *lines])))
    return Plot(drawn, [(100 * value / grid[-1][0], label) for value, label in grid], tips)


def _grid(highest: float, unit: Unit) -> list[tuple[float, str]]:
    divisor, suffix = scale(highest, unit)
    highest /= divisor
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor * 5 >= highest)
    step = math.ceil(step) if unit == "count" else step
    marks = [step * at for at in range(math.ceil(highest / step) + 1)]
    return [(mark * divisor, f"{mark:,.10g}{suffix}" if mark else "0") for mark in marks]


def _blocks(spans: Sequence[tuple[float, float]], floors: list[float], heights: Values, apart: bool) -> str:
    blocks = []
    for (left, right), floor, height in zip(spans, floors, heights, strict=True):
        gap = (right - left) * 0.1 * apart
        if height:
            blocks.append(
                f"M{left + gap:.2f} {100 - floor:.2f}v{-height:.2f}H{right - gap:.2f}v{height:.2f}z"
            )
    return "".join(blocks)


def _line(spans: Sequence[tuple[float, float]], heights: Values) -> str:
    """Broken where there is no value. A lone value is a dash across its bucket."""
    path = ""
    for absent, run in groupby(zip(spans, heights, strict=True), lambda point: point[1] is None):
        points = [(left, right, 100 - (height or 0)) for (left, right), height in run]
        if not absent and len(points) == 1:
            path += "M{0} {2:.2f}H{1}".format(*points[0])
        elif not absent:
            path += "M" + "L".join(f"{(left + right) / 2:.2f} {y:.2f}" for left, right, y in points)
    return path
