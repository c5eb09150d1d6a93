"""Where each record of an event log starts and ends, and what the first one says about the file."""

import re
from collections.abc import Iterator
from itertools import islice

from shipper.formats.events import structured
from shipper.formats.format import Head
from shipper.records import digest

# The event's number, its job, the minute, and the rest of the time.
FIRST_LINE = re.compile(
    r"(\d{3}) \((-?\d{1,10}\.-?\d{1,10}\.-?\d{1,10})\) "
    r"((?:\d\d/\d\d|\d{4}-\d\d-\d\d)[ T]\d\d:\d\d):(\d\d(?:\.\d{1,6})?Z?)(?: |$)",
    re.ASCII | re.MULTILINE,
)
# The same line, sought by a literal, which is ten times quicker.
_LATER_FIRST_LINE = re.compile(r"\((?<=\d{3} \()-?\d+\.-?\d+\.-?\d+\) \d").search
# A reason may quote an event. Then its line ends, or the next one starts, as no first line does.
_QUOTED = re.compile(r'[^\n]*+(?:(?<=[")])|\n\s+(?:Code -?\d+ Subcode|\d+  -  Run Bytes|Partitionable Res))')
_MOST_QUOTES = 100
_OTHER_RECORD = re.compile(r"\0|\{ *+\n|<c>")

_LAST_LINE = re.compile(r"\n((?:\.\.\.|\}|</c>)[ \t]*+)(?=\n|\Z)")
_UP_TO_LAST_LINE = re.compile(rb".*\n(?:\.\.\.|\}|</c>)[ \t]*+\r?\n", re.DOTALL)
_FILLER = re.compile(r"(?:(?>[\s\0]++|<\?xml[^<>]*+>|<!DOCTYPE [^<>]*+>|</?classads>))*+")
_STRUCTURED = re.compile(r'^(?:\{|<c>)\s(?s:.{0,8000}?)^[ \t]*+(?:<a n=)?"EventTypeNumber"', re.MULTILINE)
_HEADER = re.compile(r"Global JobLog: ctime=(\d{1,11}) id=(\S*) sequence=(\d{1,18})")
_HEAD_BYTES = 65536

# The first line of a classic event, or the attributes of any other.
Content = re.Match[str] | structured.Attributes
# A record's position, its text, its content if it can be read, and whether it is whole.
Record = tuple[int, str, Content | None, bool]


def text_of(block: bytes) -> str:
    text = block.decode("utf-8", "replace").replace("\ufeff", "")
    return text.replace("\r\n", "\n") if "\r" in text else text


def recognises(start: bytes) -> bool:
    """The first event may lack its beginning, as after `tail`."""
    text = text_of(start[:_HEAD_BYTES])
    first = text[filler.end() :] if (filler := _FILLER.match(text)) else text
    if FIRST_LINE.match(first) or _STRUCTURED.match(first):
        return True
    return "\n***" not in text and any(content for _, _, content, _ in islice(records(text), 3))


def head(start: bytes) -> Head | None:
    """Rotation rewrites the header, and keeps its id and sequence only in the classic syntax and XML."""
    for data in (start[:_HEAD_BYTES], start):
        for _, text, content, _ in records(text_of(data[: boundary(data)])):
            if content is None:
                continue
            if not (found := header(text, content)):
                return Head(digest(text))
            if found[2] and not text.startswith("{"):
                return Head(digest(found[2]), int(found[3]))
    return None


def header(text: str, content: Content) -> re.Match[str] | None:
    """A job can log any text as a generic event, but only under its own id."""
    if isinstance(content, dict):
        generic = content.get("EventTypeNumber") == 8 and content.get("Cluster", 0) in (0, -1)
        return _HEADER.match(str(content.get("Info"))) if generic else None
    generic = content[1] == "008" and int(content[2].partition(".")[0]) <= 0
    return _HEADER.match(text, content.end()) if generic else None


def boundary(data: bytes) -> int:
    found = _UP_TO_LAST_LINE.match(data)
    return found.end() if found else 0


def records(text: str) -> Iterator[Record]:
    parts = _LAST_LINE.split("\n" + text)
    parts.append("")
    position, first_line = 0, FIRST_LINE.match
    for part, last_line in zip(parts[::2], parts[1::2], strict=True):
        body = part[1:]
        found = first_line(body) if last_line == "..." else None
        if found and "\0" not in body and not _LATER_FIRST_LINE(body, found.end()):
            yield position, body, found, True
        else:
            yield from _unusual(position, body, last_line.rstrip())
        position += len(part) + len(last_line) + 1


def _unusual(position: int, text: str, last_line: str) -> Iterator[Record]:
    """Only the end of `text` can be a whole record. What precedes that was torn, or is filler."""
    start = text.rfind("\0") + 1  # a crash leaves these in place of what was not yet on disk
    content: Content | None = None
    if last_line == "...":
        start = _last_event(text, start)
        content = FIRST_LINE.match(text[start:])
    elif last_line:
        start, content = structured.last_event(f"{text}\n{last_line}", start)
    if content is None:
        start = len(text)
    if not _FILLER.fullmatch(text, 0, start):
        torn = text[:start].rstrip("\0")
        # At the end of a file, the rest may yet be written.
        yield position, torn, _torn_first_line(torn) if content else None, False
    if content is not None:
        yield position + start, text[start:], content, True


def _torn_first_line(text: str) -> re.Match[str] | None:
    """Only if all the lines are that event's, and it is no companion."""
    found = FIRST_LINE.match(text)
    if not found or "\n" not in text or found[1] == "028" or _LATER_FIRST_LINE(text, found.end()):
        return None
    return None if _OTHER_RECORD.search(text) else found


def _last_event(text: str, start: int) -> int:
    found = [line.start() for line in FIRST_LINE.finditer(text, start)]
    for at in reversed(found[1:][-_MOST_QUOTES:]):
        if text[at - 1] == "\n" or not _QUOTED.match(text, at):
            return at
    return found[0] if found else start
