"""The report's rows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from shipper.errors import ConfigError
from shipper.views.measures import TIME, Key, within
from shipper.views.report.columns import CALENDAR_KEYS, COLUMNS, KEYS, WALL
from shipper.views.report.periods import Period
from shipper.views.report.store import Store, Values

Row = dict[str, Any]
Hours = dict[tuple[Any, ...], list[float]]

RUN_FIELDS = ("JobStartDate", "JobCurrentStartDate", TIME, WALL, "LastRemoteWallClockTime")
_HOURS = {name: measure for name, measure in COLUMNS.items() if measure.unit == "hours"}
_NOTHING = [0 if measure.unit in ("count", "hours") else None for measure in COLUMNS.values()]
# The last digits of a sum depend on its order.
_DIGITS = {name: {"count": 0, "seconds": 1}.get(measure.unit, 6) for name, measure in COLUMNS.items()}
_MOST_PARTS = 4000
_DATE_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


class Report(NamedTuple):
    period: Period
    by: Sequence[str]
    spread: bool
    source: str
    rows: list[Row]
    total: Row
    caveats: list[str]

    @property
    def basis(self) -> str:
        if self.spread:
            return (
                "Hours count when they were run, once their job has ended. All else counts when a job ends."
            )
        return "A job and all its hours count when it ends."


def build(store: Store, period: Period, by: Sequence[str], spread: bool) -> Report:
    names = [name for name in by if name not in CALENDAR_KEYS]
    keys = [KEYS[name] for name in names]
    steps = [step for step in CALENDAR_KEYS if step in by]
    parts = period.split(steps[0]) if steps else [period]
    if len(parts) > _MOST_PARTS:
        raise ConfigError(f"--by {steps[0]} takes at most {_MOST_PARTS:,} of them. Give a shorter period.")
    caveats = store.caveats(period)
    edges = [period.start, *(part.end for part in parts)]
    carried = [_hours_before(store, edge, keys) if spread else {} for edge in edges]

    rows = []
    for part, (before, after) in zip(parts, pairwise(carried), strict=True):
        dates = {step: format(part.local(part.start), _DATE_FORMATS[step]) for step in steps}
        ended = store.groups("jobs", part.where, keys, list(COLUMNS.values()))
        block: list[Row] = []
        for key in ended.keys() | after.keys():
            figures = _figures(ended.get(key), before.get(key), after.get(key))
            labels = dates | dict(zip(names, key, strict=True))
            if figures["jobs"] or any(figures[name] for name in _HOURS) or not keys:
                block.append({name: labels[name] for name in by} | figures)
        rows += sorted(block, key=lambda row: (-row["core_hours"], [row[name] or "" for name in names]))

    whole = store.groups("jobs", period.where, (), list(COLUMNS.values()))[()]
    before_all, after_all = ([sum(c) for c in zip(*carried[at].values(), strict=True)] for at in (0, -1))
    total = _figures(whole, before_all, after_all)
    if sum(row["jobs"] for row in rows) != total["jobs"]:
        caveats.append("Jobs arrived while this was worked out, so the rows do not add up to the total.")
    elif not total["jobs"]:
        caveats.append("No job ended in this period.")
    return Report(period, by, spread, store.name, rows, total, caveats)


def _figures(ended: Values | None, before: list[float] | None, after: list[float] | None) -> Row:
    """The hours run in a period are those of the jobs that ended in it, less what they ran before it, plus
    what later jobs ran before its end."""
    row: Row = dict(zip(COLUMNS, ended or _NOTHING, strict=True))
    for sign, hours in ((-1, before), (1, after)):
        for name, value in zip(_HOURS, hours or (), strict=False):
            row[name] += sign * value
    for name, digits in _DIGITS.items():
        if row[name] is not None:
            row[name] = round(row[name], digits) + 0.0 if digits else round(row[name])
    return row


def _hours_before(store: Store, edge: float, keys: Sequence[Key]) -> Hours:
    """What the jobs that ended at `edge` or later had run by then."""
    straddling = within("JobStartDate", 1, edge) + within(TIME, edge)
    alike = [*keys, *((field,) for field in RUN_FIELDS)]
    carried: Hours = defaultdict(lambda: [0.0] * len(_HOURS))
    for key, hours in store.groups("jobs", straddling, alike, list(_HOURS.values())).items():
        share, sums = share_before(edge, *key[len(keys) :]), carried[key[: len(keys)]]
        for at, value in enumerate(hours):
            sums[at] += share * (value or 0)
    return carried


def share_before(
    edge: float, first: float, latest: float | None, ended: float, wall: float | None, last_run: float | None
) -> float:
    """History says when the last run began. Earlier runs are spread evenly from the first start up to it."""
    if not wall or wall < 0:
        return 0
    latest = min(max(latest or first, first), ended)
    if latest == first:
        last_run = wall
    last_run = min(max(ended - latest if last_run is None else last_run, 0), wall)

    def elapsed(start: float, end: float) -> float:
        return min(max((edge - start) / (end - start), 0), 1) if end > start else float(edge > start)

    last_end = min(latest + last_run, ended)
    return ((wall - last_run) * elapsed(first, latest) + last_run * elapsed(latest, last_end)) / wall
