"""The time at the start of a log line."""

import re
from datetime import datetime, tzinfo

from shipper.errors import ConfigError

_FRACTION = r"(?:\.\d{3,6})?"
_EPOCH = r"\d{10}"
DEFAULT_STAMP = r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d"
_AMERICAN = r"\d\d/\d\d/\d\d(?:\d\d)? \d\d:\d\d:\d\d"
_ISO = rf"\d{{4}}-\d\d-\d\d[ T]\d\d:\d\d:\d\d{_FRACTION}(?:Z| ?[+-]\d\d:?\d\d)?"
_SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%R": "%H:%M", "%h": "%b", "%e": "%d"}
_DIRECTIVES = (
    dict.fromkeys(("%d", "%m", "%y", "%H", "%I", "%M", "%S"), r"[ \d]?\d")
    | dict.fromkeys(("%a", "%A", "%b", "%B", "%p"), "[A-Za-z]{2,9}")
    | {"%Y": r"\d{4}", "%j": r"\d{3}", "%z": r"[+-]\d{4}"}
)
_SUB_SECOND = re.compile(r"\.\d{3,6}$")
# Processes that share a log write a little out of order.
_DISORDER_SECONDS = 60


def stamp_pattern(time_format: str | None = None) -> str:
    own = ""
    for part in re.split("(%.?)", _expanded(time_format)):
        if part.startswith("%") and part not in _DIRECTIVES:
            raise ConfigError(f"logs.time_format cannot hold {part}: change it, and DEBUG_TIME_FORMAT too")
        own += _DIRECTIVES.get(part) or re.escape(part)
    return f"(?:{own or '(?!)'}|{_AMERICAN}|{_ISO}|{_EPOCH}){_FRACTION}"


def _expanded(time_format: str | None) -> str:
    text = (time_format or "").strip().strip('"').strip()
    return "" if text == "%s" else re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), text)


class Clock:
    """Is shown every line's stamp in order, since only a step back tells the repeated autumn hour."""

    def __init__(self, zone: tzinfo, modified_seconds: float, time_format: str | None) -> None:
        self.stamp = ""
        self.seconds = 0.0
        self._zone = zone
        self._modified_seconds = modified_seconds
        self._format = _expanded(time_format)
        self._minute = "-"  # the stamp up to its seconds, where nothing but they can follow
        self._readings = (0.0, 0.0)  # of that minute; they differ in the repeated hour

    def set(self, stamp: str) -> bool:
        """False if `stamp` is no time."""
        minute = self._minute
        try:
            past = float(stamp[len(minute) :]) if stamp.startswith(minute) else self._read(stamp)
        except ValueError:
            return False
        first, second = self._readings
        if first < second and self._is_second_pass(first + past, second + past):
            first = second
        self.stamp, self.seconds = stamp, first + past
        return True

    def _is_second_pass(self, first: float, second: float) -> bool:
        if self.stamp:
            return first < self.seconds - _DISORDER_SECONDS
        # A file that begins in that hour does not say in which pass, unless it is opened as it begins.
        return -1 <= self._modified_seconds - second < _DISORDER_SECONDS

    def _read(self, stamp: str) -> float:
        """Set the readings, and return the seconds past them."""
        whole = _SUB_SECOND.sub("", stamp)
        fraction = float(stamp[len(whole) :] or 0)
        if whole.isdecimal() and len(whole) == 10:
            self._minute, self._readings = "-", (0.0, 0.0)
            return float(stamp)
        local = self._parse(whole)
        minute = local.replace(second=0, microsecond=0, tzinfo=local.tzinfo or self._zone)
        ends_in_seconds = not local.tzinfo and (not self._format or self._format.endswith(":%S"))
        self._minute = whole[:-2] if ends_in_seconds else "-"
        self._readings = (minute.timestamp(), minute.replace(fold=1).timestamp())
        return local.second + local.microsecond / 1e6 + fraction

    def _parse(self, stamp: str) -> datetime:
        if self._format:
            try:
                return self._parse_own(stamp)
            except ValueError:  # written before the site chose its format
                pass
        if stamp[2:3] != "/":
            return datetime.fromisoformat(stamp)
        century = "20" if stamp[8:9] == " " else ""
        return datetime.fromisoformat(f"{century}{stamp[6:-9]}-{stamp[:2]}-{stamp[3:5]}{stamp[-9:]}")

    def _parse_own(self, stamp: str) -> datetime:
        if "%y" in self._format.lower():
            return datetime.strptime(stamp, self._format)
        # With no year, it is the first such day that is not long before the last line, or the file's end.
        earliest = self.seconds - 86400 if self.stamp else self._modified_seconds - 364 * 86400
        year = datetime.fromtimestamp(earliest, self._zone).year
        try:
            local = datetime.strptime(f"{year} {stamp}", f"%Y {self._format}")
            if local.replace(tzinfo=self._zone).timestamp() >= earliest:
                return local
        except ValueError:  # 29 February
            pass
        return datetime.strptime(f"{year + 1} {stamp}", f"%Y {self._format}")
