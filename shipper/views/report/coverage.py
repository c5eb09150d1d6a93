"""What the agents' own metrics say about how complete a period is."""

import time
from collections.abc import Iterator

from shipper.views.measures import TIME, Where, count, one_of, statistic, within
from shipper.views.report.periods import Period
from shipper.views.report.store import Store
from shipper.views.report.wording import figure

_SCHEDD = ("labels.schedd",)
_LATEST, _HIGHEST = statistic("", "max", TIME, "time"), statistic("", "max", "value", "count")
_GRACE_SECONDS = 300
_RETIRED_SECONDS = 7 * 86400  # an agent that was silent for this long before the period is not expected


def caveats(store: Store, period: Period) -> list[str]:
    return sorted([*_gaps(store, period), *_agents(store, period)])


def _gaps(store: Store, period: Period) -> Iterator[str]:
    keys = [_SCHEDD, ("labels.source",), ("gap_start",), (TIME,), ("text",)]
    where = one_of("name", "AgentGap") + within(TIME, period.start)
    for schedd, source, start, end, reason in store.groups("metrics", where, keys, [count("")]):
        if (start or 0) < period.end:
            since = period.text(start) if start else "an unknown time"
            yield f"{schedd} has a gap in {source}, from {since} to {period.text(end)}: {reason}"


def _agents(store: Store, period: Period) -> Iterator[str]:
    def by_schedd(name: str, where: Where) -> dict[str, tuple[float, float]]:
        groups = store.groups("metrics", one_of("name", name) + where, [_SCHEDD], [_LATEST, _HIGHEST])
        return {
            schedd: (latest or 0, highest or 0) for (schedd,), (latest, highest) in groups.items() if schedd
        }

    heartbeats = by_schedd("AgentHeartbeat", within(TIME, period.start - _RETIRED_SECONDS))
    lags = by_schedd("AgentLagSeconds", period.where)
    for schedd in by_schedd("ScheddListed", period.where + within("value", 1)).keys() - heartbeats.keys():
        yield f"{schedd} is listed by the collector but has no agent, so its jobs may be missing."

    end = min(period.end, time.time())
    for schedd, (heard, _) in heartbeats.items():
        last = one_of(*_SCHEDD, schedd) + within(TIME, heard)
        readings = store.groups("metrics", last, [("name",)], [_HIGHEST])
        lag, missing = (
            readings.get((name,), [0])[0] or 0 for name in ("AgentLagSeconds", "AgentVerifyMissing")
        )
        if lag > _GRACE_SECONDS and heard - lag < end:
            yield f"{schedd} lags: its records since {period.text(heard - lag)} have not all arrived."
        elif heard < end - _GRACE_SECONDS:
            yield f"{schedd} has been silent since {period.text(heard)}, so its later jobs may be missing."
        elif (worst := lags.get(schedd, (0, 0))[1]) > _GRACE_SECONDS:
            yield f"{schedd} lagged by up to {figure(worst, 'seconds')}, and has caught up."
        if missing:
            yield f"{schedd} found jobs missing from the index at its last check: {missing:,.0f}."
