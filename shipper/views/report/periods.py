"""The stretch of time that a report covers, and its days and months in the report's zone."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from shipper.errors import ConfigError
from shipper.views.measures import TIME, Where, within

_YEARS = range(1970, 2200)


class Period(NamedTuple):
    start: float  # in seconds; the start is inside and the end is outside
    end: float
    zone: tzinfo

    @property
    def where(self) -> Where:
        return within(TIME, self.start, self.end)

    def local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.zone)

    def text(self, seconds: float) -> str:
        return f"{self.local(seconds):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    def __str__(self) -> str:
        return f"from {self.text(self.start)} up to {self.text(self.end)}, time zone {self.zone}"

    def split(self, step: str | int) -> list["Period"]:
        """At each new "day" or "month", or every so many seconds from the start."""
        parts, start = [], self.start
        while start < self.end:
            if isinstance(step, int):
                end = start + step
            else:
                day = self.local(start).date()
                following = day + timedelta(1) if step == "day" else _first(_first(day) + timedelta(31))
                end = _midnight(following, self.zone)
            parts.append(Period(start, min(end, self.end), self.zone))
            start = end
        return parts


def parse(since: str | None, until: str | None, now: datetime) -> Period:
    """With no `until`, up to now. With no `since`, the day before `until`. With neither, yesterday."""
    assert now.tzinfo
    end = _moment("--until", until or "today", now) if until or not since else now.replace(microsecond=0)
    start = _moment("--since", since, now) if since else end - timedelta(days=1)
    period = Period(start.timestamp(), end.timestamp(), now.tzinfo)
    if period.start >= period.end:
        raise ConfigError(f"The period {period} is empty. --until is the first moment that is left out.")
    return period


def whole_days(first_seconds: float, last_seconds: float, zone: tzinfo) -> Period:
    first, last = (datetime.fromtimestamp(seconds, zone).date() for seconds in (first_seconds, last_seconds))
    return Period(_midnight(first, zone), _midnight(last + timedelta(1), zone), zone)


def _moment(option: str, text: str, now: datetime) -> datetime:
    today, word = now.date(), text.strip().lower()
    named = {
        "today": today,
        "yesterday": today - timedelta(1),
        "this-month": _first(today),
        "last-month": _first(_first(today) - timedelta(1)),
    }
    if days := re.fullmatch(r"([0-9]{1,4})d", word):
        named[word] = today - timedelta(int(days[1]))
    if word in named:
        return datetime.combine(named[word], time(), now.tzinfo)
    try:
        moment = datetime.fromisoformat(word.upper() + ("-01" if re.fullmatch(r"\d{4}-\d\d", word) else ""))
    except ValueError:
        moment = datetime.min
    if moment.year not in _YEARS:
        raise ConfigError(
            f"{option} {text!r} is not a time from {_YEARS[0]} to {_YEARS[-1]}. Write 2027-01, 2027-01-31, "
            "2027-01-31T08:00, today, yesterday, 7d, this-month or last-month."
        )
    return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)


def _first(day: date) -> date:
    return day.replace(day=1)


def _midnight(day: date, zone: tzinfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()
