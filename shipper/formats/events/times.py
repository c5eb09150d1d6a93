"""Times that lack a year or a zone, read by their neighbours in the file."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from shipper.records import moment

# How far a time may lie before its predecessor, and still not be of the next year or the repeated hour.
_YEAR_SLACK_SECONDS = 31 * 86400
_HOUR_SLACK_SECONDS = 300
_MTIME_SLACK_SECONDS = 2 * 86400
_LEAP_YEARS_APART = 8


class Clock:
    """Reads `MM/DD HH:MM` or `YYYY-MM-DD HH:MM`, then `SS[.fff][Z]`. Raises ValueError for any other time."""

    def __init__(self, zone: tzinfo, modified_seconds: float) -> None:
        self.knows_year = False
        self._zone, self._modified_seconds = zone, modified_seconds
        self._seconds: float | None = None
        self._minute, self._utc, self._written = "", False, ""

    def set(self, seconds: float, earlier_minutes: Iterable[str] = ()) -> None:
        """The file tells a time. Go back from it to the first of `earlier_minutes`, to read them again."""
        for minute in reversed(list(earlier_minutes)):
            with suppress(ValueError):
                seconds = self._not_after(minute, seconds + _YEAR_SLACK_SECONDS)
        self._seconds, self._minute, self.knows_year = seconds, "", True

    def read(self, minute: str, rest: str) -> tuple[float, str]:
        """The time in seconds, and as it was written but with its year."""
        utc = rest[-1] == "Z"
        if minute != self._minute or utc != self._utc or self._seconds is None:
            when = self._locate(minute, UTC if utc else self._zone)
            self._seconds, self._written = when.timestamp(), when.isoformat()[:17]
            self._minute, self._utc = minute, utc
        return self._seconds + float(rest[:-1] if utc else rest), self._written + rest

    def _locate(self, minute: str, zone: tzinfo) -> datetime:
        if minute[2] != "/":
            when = datetime.fromisoformat(minute).replace(tzinfo=zone)
        else:
            if self._seconds is None:
                self._seconds = self._not_after(minute, self._modified_seconds + _MTIME_SLACK_SECONDS)
            earliest = self._seconds - _YEAR_SLACK_SECONDS
            when = next(when for when in _years(minute, zone, earliest, 1) if when.timestamp() >= earliest)
        if self._seconds is not None and when.timestamp() < self._seconds - _HOUR_SLACK_SECONDS:
            return max(when, when.replace(fold=1), key=datetime.timestamp)
        return when

    def _not_after(self, minute: str, latest: float) -> float:
        times = (when.timestamp() for when in _years(minute, self._zone, latest + 86400, -1))
        return next(seconds for seconds in times if seconds <= latest)


def _years(minute: str, zone: tzinfo, seconds: float, step: int) -> Iterator[datetime]:
    """That minute in each year that has it, from the year of `seconds` on."""
    first = moment(seconds - 86400 if step > 0 else seconds).year
    month, day, hour, minutes = int(minute[:2]), int(minute[3:5]), int(minute[6:8]), int(minute[9:])
    for year in range(first, first + step * (_LEAP_YEARS_APART + 2), step):
        try:
            yield datetime(year, month, day, hour, minutes, tzinfo=zone)
        except ValueError:
            continue
    raise ValueError(minute)
