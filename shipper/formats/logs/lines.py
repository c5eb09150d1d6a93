"""What daemon logs and the audit log share: lines that start with a header, and lines that continue them.

A line's shape is the line with every digit turned to 0. A log has few shapes, so whatever digits
do not decide (where the header's parts are, what kind of message follows) is worked out once for each.
"""

import re
from abc import abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

from shipper.classads.secrets import MASK, mask
from shipper.documents.logs import Entry, LogDocuments
from shipper.formats.ads import text_of
from shipper.formats.format import Converter, Head, Origin
from shipper.formats.logs.entries import OpenEntries
from shipper.formats.logs.times import Clock, stamp_pattern
from shipper.records import Document, Rejected, digest
from shipper.settings import Settings

JOB_ID = r"\d{1,10}\.(?:\d{1,10}|-\d)(?!\d)"

_AFTER_STAMP = (
    r"(?: {1,2}|$)(?:\(fd:-?\d+\) )?(?:\(pid:(?P<pid>\d{1,10})\) )?(?:\(tid:\d+\) )?"
    r"(?:\(cid:(?P<cid>\d{1,20})\) )?(?:\(bt:\w+:\d+\) )?(?:\((?P<category>D_[\w:|]{1,40})\) )?"
    r"(?:\[(?P<gridmanager>\d{1,10})\] )?"
    rf"(?:\((?:(?P<job>{JOB_ID})|\?\.\?|-\d\.-\d)\) \((?P<shadow>\d{{1,10}})(?:>\d+)?\): ?)?"
)
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MEMO_CHARACTERS = 2_000_000
_HEAD_BYTES = 4096
_BANNER_START = re.compile(r"\*\*(?! PID = )|Reading condor configuration")
_UNKNOWN_STAMP = re.compile(r"[\w/ ,.\[-]{0,30}\d:\d\d:\d\d")
_UNKNOWN_STAMPS_IN_A_ROW = 10

Meaning = TypeVar("Meaning")


class Header(NamedTuple):
    """Where its parts are in a line. A part that the line lacks is an empty slice."""

    stamp: slice
    pid: slice
    cid: slice
    category: slice
    job: slice
    message: slice
    daemon: str  # if its form tells


def header_pattern(time_format: str | None = None) -> re.Pattern[str]:
    return re.compile(f"(?P<stamp>{stamp_pattern(time_format)}){_AFTER_STAMP}", re.ASCII)


def spans_of(found: re.Match[str] | None) -> dict[str, slice]:
    """Where the named groups that hold something are, in this shape and so in every line that has it."""
    return (
        {name: slice(*found.span(name)) for name, text in found.groupdict().items() if text} if found else {}
    )


def first_lines(start: bytes) -> list[str]:
    return [line for line in _text(start[:_HEAD_BYTES]).split("\n") if line.strip()]


def head(start: bytes) -> Head | None:
    """The first line. Every daemon starts with the same banner, so that counts as far as its pid."""
    lines = first_lines(start[: boundary(start[:_HEAD_BYTES])])
    for count, line in enumerate(lines, 1):
        if not _BANNER_START.search(line):
            return Head(digest("\n".join(lines[:count])))
    return Head(digest(start[:_HEAD_BYTES])) if len(start) >= _HEAD_BYTES else None


def boundary(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def _text(block: bytes) -> str:
    """A log that was copied from a web page has no-break spaces."""
    return text_of(block).replace("\ufeff", "").replace("\xa0", " ")


class LineConverter(Converter, Generic[Meaning]):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        self.origin = origin
        self.host = origin.schedd.rpartition("@")[2]
        self.clock = Clock(origin.zone, origin.modified_seconds, settings.logs.time_format)
        self.entries = OpenEntries(LogDocuments(settings.attributes))
        self.last: Entry | None = None  # what a line without a header continues
        self._header = header_pattern(settings.logs.time_format)
        self._shapes: dict[str, tuple[Header | None, Meaning | None, tuple[int, ...]]] = {}
        self._characters = 0
        self._file = f"{origin.schedd}\n{origin.identity}"
        # In lines that are not blank, so that a copy with other line ends has the same ids.
        self._position = 0
        self._unknown_stamps = 0
        self._rejected: list[Rejected] = []
        self._warned = False  # since the last header

    @abstractmethod
    def meaning(self, message: str, category: str) -> Meaning | None:
        """What the shape of a message says. None leaves all messages of that shape out."""

    @abstractmethod
    def message(self, line: str, header: Header, meaning: Meaning) -> None:
        """Take a line that has a header. The clock shows its time."""

    def starts_within(self, shape: str, after: int) -> tuple[int, ...]:
        """Where more messages start in the line."""
        return ()

    def continuation(self, line: str) -> None:
        # What follows `Env = ` on further lines is more of the environment.
        if self.last and not self.last.fields["Message"].endswith(f"Env = {MASK}"):
            self.last.add_line(mask(line))
            self.entries.grown(self.last)

    def begin(self, fields: dict[str, Any], seconds: float) -> Entry:
        # Logs can begin alike, but no two are written by the same process.
        id = digest(f"{self._file}\n{self._position}\n{fields['Daemon']}\n{fields.get('Pid')}")
        self.last = entry = Entry(id, seconds, fields)
        self.entries.changed(entry)
        return entry

    def report_unread(self, line: str) -> None:
        """Once for a run of such lines. Only the time is kept: the rest may be the middle of a secret."""
        if not self._warned:
            self._warned, stamp = True, _UNKNOWN_STAMP.match(line)
            reason = (
                f"log lines near line {self._position} start with no known form of time: "
                "if HTCondor's DEBUG_TIME_FORMAT is set, give it as logs.time_format and ship the file again"
            )
            self._rejected.append(Rejected(reason, stamp[0] if stamp else ""))

    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        self._take(_text(block).split("\n"), _text(block.translate(_ZEROS)).split("\n"))
        rejected, self._rejected = self._rejected, []
        return [*rejected, *self.entries.settled(self.last)]

    def unsettled(self) -> list[Document]:
        return self.entries.unsettled()

    def _take(self, lines: list[str], shapes: list[str]) -> None:
        known, clock = self._shapes.get, self.clock
        for line, shape in zip(lines, shapes, strict=True):
            header, meaning, cuts = known(shape) or self._learn(shape)
            if cuts:
                spans = list(zip((0, *cuts), (*cuts, None), strict=True))
                self._take([line[a:b] for a, b in spans], [shape[a:b] for a, b in spans])
            elif header and ((stamp := line[header.stamp]) == clock.stamp or clock.set(stamp)):
                self._position += 1
                self._unknown_stamps, self._warned, self.last = 0, False, None
                if meaning:
                    self.message(line, header, meaning)
            elif line := line.rstrip():
                self._position += 1
                self.continuation(line)
                self._unknown_stamps += bool(_UNKNOWN_STAMP.match(line))
                # The rest of a message that is left out is no loss.
                orphan = not self.last and (header or not clock.stamp)
                if orphan or self._unknown_stamps >= _UNKNOWN_STAMPS_IN_A_ROW:
                    self.report_unread(line)

    def _learn(self, shape: str) -> tuple[Header | None, Meaning | None, tuple[int, ...]]:
        header = meaning = None
        found = self._header.match(shape)
        cuts = self.starts_within(shape, found.end("stamp") if found else 1)
        if found and not cuts:
            daemon = "shadow" if found["shadow"] else "gridmanager" if found["gridmanager"] else ""
            parts = [
                slice(*found.span(name)) for name in ("stamp", daemon or "pid", "cid", "category", "job")
            ]
            header = Header._make((*parts, slice(found.end(), len(shape.rstrip())), daemon))
            meaning = self.meaning(shape[header.message], shape[header.category])
        self._characters += len(shape) + 200
        if self._characters > _MEMO_CHARACTERS:
            self._shapes.clear()
            self._characters = 0
        self._shapes[shape] = header, meaning, cuts
        return header, meaning, cuts
