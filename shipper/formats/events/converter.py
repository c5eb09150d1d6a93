"""Joins each event to its companion, and hands the events on in the order of the file."""

import re
from collections import deque
from datetime import UTC, datetime, timedelta
from typing import Any

from shipper.classads.lines import parse_lines
from shipper.documents.events import COMPANION, FRAME, Event, EventPlacer, Jobs
from shipper.formats.events import framing
from shipper.formats.events.classic import ClassicReader
from shipper.formats.events.grammar import GRAMMARS, UNKNOWN
from shipper.formats.events.structured import Attributes
from shipper.formats.events.times import Clock
from shipper.formats.format import Converter, Origin
from shipper.records import Document, Rejected, digest
from shipper.settings import Settings

# An event waits for its companion, or for the file to tell the year, until this many others have followed.
WINDOW_EVENTS = 2000

_TRIGGER = re.compile(r"\nTriggerEventTypeNumber = (\d{1,3})\b")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d):(\d\d(?:\.\d{1,6})?Z?)", re.ASCII)
_DATE = re.compile(
    r'(?:^\d{3} \(\S+\) |^EventTime = "|"EventTime"(?:: "|><s>)|^[ \t]+Job terminated of its own accord at )'
    r"(2\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))",
    re.ASCII | re.MULTILINE,
)


class EventConverter(Converter):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        self._placer = EventPlacer(settings.attributes)
        self._classic = ClassicReader(self._placer)
        self._clock = Clock(origin.zone, origin.modified_seconds)
        self._jobs = Jobs(origin.schedd)
        self._id_prefix = f"{origin.schedd}\n{origin.identity}\n"
        self._global = origin.name.startswith("EventLog")  # logrotate can leave it without a header
        self._held: deque[Event] = deque()
        self._without_companion: dict[tuple[int, tuple[int, ...]], Event] = {}
        # Positions count characters, without CR and BOM, so that a copy saved on Windows has the same ids.
        self._uncounted_bytes = 0

    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        converted: list[Document | Rejected] = []
        text, start = framing.text_of(block), offset - self._uncounted_bytes
        self._uncounted_bytes += len(block) - len(text)
        clock, held = self._clock, self._held
        for position, record, content, whole in framing.records(text):
            if content is None:
                converted.append(self._placer.rejected("a torn or unreadable event", record))
                continue
            if "Global JobLog" in record and (header := framing.header(record, content)):
                self._global = True
                if int(header[1]):
                    clock.set(int(header[1]))
                continue
            if not clock.knows_year:
                self._seek_year(record)
            try:
                if isinstance(content, dict):
                    self._take_ad(start + position, content)
                else:
                    self._take_classic(start + position, record[content.end() :], content, whole)
            except ValueError:
                converted.append(self._placer.rejected("an event without a valid time or job id", record))
            while held and (len(held) > WINDOW_EVENTS or (held[0].complete and clock.knows_year)):
                event = held.popleft()
                if not event.complete:
                    del self._without_companion[event.number, event.job]
                if not event.given:
                    converted.append(self._placer.document(event))
        return converted

    def unsettled(self) -> list[Document]:
        events = [event for event in self._held if not event.given]
        for event in events:
            event.given = True
        return [self._placer.document(event) for event in events]

    def _take_classic(self, position: int, body: str, first_line: re.Match[str], whole: bool) -> None:
        digits, ids, minute, rest = first_line.groups()
        cluster, proc, subproc = ids.split(".")
        number, job = int(digits), (int(cluster), int(proc), int(subproc))
        if number == COMPANION:
            trigger = _TRIGGER.search(body)
            if event := trigger and self._without_companion.pop((int(trigger[1]), job), None):
                self._classic.read_companion(event, body)
                self._complete(event)
                return
            self._take_ad(position, parse_lines(body.split("\n")[1:]), (number, job, minute, rest))
        else:
            event = self._event(position, number, job, minute, rest)
            if whole:
                self._classic.read(event, body)
            else:
                self._classic.read_torn(event, body)
            self._hold(event)

    def _take_ad(
        self, position: int, ad: Attributes, frame: tuple[int, tuple[int, ...], str, str] | None = None
    ) -> None:
        number, job, minute, rest = frame or _frame(ad)
        trigger = ad.get("TriggerEventTypeNumber") if number == COMPANION else None
        found = {name: value for name, value in ad.items() if name not in FRAME}
        if isinstance(trigger, int) and (event := self._without_companion.pop((trigger, job), None)):
            self._placer.enrich(event, *self._placer.entries(found))
            self._complete(event)
            return
        event = self._event(position, number, job, minute, rest)
        found["MyType"] = GRAMMARS.get(number, UNKNOWN).name
        found |= {name: ad[name] for name in ("TriggerEventTypeNumber", "TriggerEventTypeName") if name in ad}
        self._placer.add(event, found)
        self._hold(event)

    def _event(self, position: int, number: int, job: tuple[int, ...], minute: str, rest: str) -> Event:
        seconds, written = self._clock.read(minute, rest)
        fields = {
            "EventTypeNumber": number,
            "EventTime": written,
            "GlobalLog": self._global,
            "Position": position,
        }
        # A job's own log and its DAG's begin alike, and so share an identity.
        id = digest(f"{self._id_prefix}{position}\n{number} {job[0]} {job[1]} {rest}")
        return Event(id, number, job, (minute, rest), seconds, fields, {})

    def _hold(self, event: Event) -> None:
        self._jobs.label(event)
        self._held.append(event)
        if earlier := self._without_companion.get((event.number, event.job)):
            earlier.complete = True
        self._without_companion[event.number, event.job] = event

    def _complete(self, event: Event) -> None:
        self._jobs.learn(event)
        event.complete, event.given = True, False

    def _seek_year(self, record: str) -> None:
        """Until a record names a date, the years are a guess from the file's mtime."""
        if not (date := _DATE.search(record)):
            return
        year, month, day = map(int, date[1].split("-"))
        day_before = datetime(year, month, 1, tzinfo=UTC) + timedelta(days=day - 2)  # earlier in any zone
        self._clock.set(day_before.timestamp(), [event.written[0] for event in self._held])
        for event in self._held:
            seconds, event.fields["EventTime"] = self._clock.read(*event.written)
            if seconds != event.seconds:
                event.seconds, event.given = seconds, False


def _frame(ad: Attributes) -> tuple[int, tuple[int, ...], str, str]:
    ids = ad.get("Cluster", ad.get("SlotId", -1)), ad.get("Proc", ad.get("DSlotId", -1))
    job: tuple[Any, ...] = (*ids, ad.get("Subproc", -1))
    time = _TIME.fullmatch(str(ad.get("EventTime")))
    if not time or not all(type(part) is int and abs(part) < 2**40 for part in (*job, ad["EventTypeNumber"])):
        raise ValueError(ad)
    return ad["EventTypeNumber"], job, time[1], time[2]
