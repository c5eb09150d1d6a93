"""A message that is written again and again is one document with a count."""

import re
from typing import Any

from shipper.documents.logs import MAX_MESSAGE_LENGTH, Entry

# Ports, pids, times and durations. Job ids, addresses, host names, statuses and errnos stay.
_PASSING_NUMBER = re.compile(
    r"\d(?<![\w.@/-]\d)(?<![Cc]luster \d)(?:\d{3,}+(?!\w|\.\d)|\d*+(?:\.\d++)?(?= ?s(?:ec|\b)))"
)


def likeness(text: str) -> str:
    """What a message has in common with its repeats."""
    return _PASSING_NUMBER.sub("#", text)


class Repeat:
    """A message that is counted as one more of `flood`, unless a later line of it differs."""

    __slots__ = ("_expected", "_last_time", "flood", "lines", "source")

    def __init__(self, flood: Entry, seconds: float, source: Any) -> None:
        self.flood = flood
        self.source = source  # what it takes to make the message a document after all
        self.lines: list[str] = []
        self._expected: list[str] = []
        self._last_time = flood.fields.get("LastTime")
        flood.fields["Count"] += 1
        flood.fields["LastTime"] = int(seconds)

    def goes_on_with(self, line: str) -> bool:
        if not self.lines:
            self._expected = self.flood.fields["Message"].split("\n")[1:]
        if len(self.lines) == len(self._expected) or likeness(line) != likeness(
            self._expected[len(self.lines)]
        ):
            return False
        self.lines.append(line[:MAX_MESSAGE_LENGTH])
        return True

    def take_back(self) -> None:
        self.flood.fields["Count"] -= 1
        self.flood.fields["LastTime"] = self._last_time
        if self._last_time is None:
            del self.flood.fields["LastTime"]
