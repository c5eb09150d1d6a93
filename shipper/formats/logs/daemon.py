"""The logs that HTCondor's daemons write about themselves, and the negotiator's log of matches."""

import re
from functools import lru_cache
from typing import Any

from shipper.classads.secrets import mask
from shipper.documents.logs import MAX_MESSAGE_LENGTH, cut, label_jobs
from shipper.formats.format import Format, Origin
from shipper.formats.logs.floods import Repeat, likeness
from shipper.formats.logs.gridmanager import Gridmanagers, without_ads
from shipper.formats.logs.lines import Header, LineConverter, boundary, first_lines, head
from shipper.formats.logs.messages import Meaning, fatal_fields, jobs_in, level_of, meaning_of
from shipper.formats.logs.times import DEFAULT_STAMP
from shipper.records import index_name
from shipper.settings import Settings

_DAEMONS_BY_FILE = {
    "schedlog": "schedd",
    "shadowlog": "shadow",
    "masterlog": "master",
    "collectorlog": "collector",
    "negotiatorlog": "negotiator",
    "startlog": "startd",
    "starterlog": "starter",
    "gridmanagerlog": "gridmanager",
    "dagman.out": "dagman",
}
# Their job ids are those of any schedd in the pool.
_SERVE_THE_POOL = frozenset(("collector", "negotiator", "startd", "starter"))
_SHARE_A_LOG = frozenset(("shadow", "gridmanager"))
_FOLDED = frozenset(("message", "scheduling", "rejection"))
_CONTEXT = frozenset(("banner", "version", "context"))
_ROUTINE = frozenset((("message", "info"), ("message", "debug"), ("gahp", "debug")))
_SHADOW_EXCEPTION = 4  # a shadow's other statuses say how its job ended

_HEADER_LENGTH = 160
_LINES_TO_RECOGNISE = 60  # an excerpt may begin within a stack dump
# Other programs write ISO 8601 and epoch times too, so those alone prove nothing.
_OWN_LINE = re.compile(
    rf"^{DEFAULT_STAMP}[ .]|\d (?:\(pid:\d+|\(D_[\w:|]+|\(\d+\.\d+\) \(\d+)\)"
    r"| \*\* \S+ \(CONDOR_\w+\) STARTING UP| Now in new log file | {6}(?:Matched|Rejected) \d"
)
# A message that lacks its newline has the next header glued to it. A quoted time is set off from the text.
_GLUED = re.compile(
    rf"""(?<![\s"'(\[{{<=]){DEFAULT_STAMP}[ .]|(?:{DEFAULT_STAMP}|\d{{10}})(?:\.\d+)? \(pid:"""
)
_SIGNAL = re.compile(r"Caught signal (\d{1,3}): si_code")
_STACK = re.compile(r"Stack dump for process (\d{1,10}) at timestamp (\d{1,10}) ")
_NONE_FAILED = re.compile(r" 0 (?:fail|error|warning)")
_ALIAS = re.compile(r"[?&]alias=([\w.-]+)")


class _Converter(LineConverter[Meaning]):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        super().__init__(origin, settings)
        self._every_line = settings.logs.every_line
        self._gridmanagers = Gridmanagers()
        self._schedd_at = lru_cache(maxsize=256)(self._find_schedd)
        self._repeat: Repeat | None = None
        self._daemon = _daemon_of_file(origin.name) or "unknown"
        self._is_negotiator_log = self._daemon == "negotiator"
        # What the last start told about the lines after it. A starter has one job, of one schedd.
        self._banner = self._version = self._job = self._schedd = ""
        self._pid = 0

    def meaning(self, message: str, category: str) -> Meaning | None:
        return meaning_of(message, category, self._every_line)

    def starts_within(self, shape: str, after: int) -> tuple[int, ...]:
        if shape.find("00:00:00", after) < 0 and shape.find("0 (pid:", after) < 0:
            return ()
        return tuple(found.start() for found in _GLUED.finditer(shape, after))

    def message(self, line: str, header: Header, meaning: Meaning) -> None:
        message, event, seconds = line[header.message].lstrip(), meaning.event, self.clock.seconds
        if event == "gahp":
            message = without_ads(message)
        if meaning.has_secret:
            message = mask(message)
        self._repeat = key = None
        if not self._every_line and (event in _FOLDED or (event == "gahp" and "] (stderr) " in message)):
            text, job = message[:MAX_MESSAGE_LENGTH], line[header.job] or self._job
            key = text if event == "rejection" else (job, self._schedd, likeness(text))
            if flood := self.entries.find(key, seconds):
                self._repeat = Repeat(flood, seconds, (line, header, meaning, message))
                self.entries.changed(flood)
                self.last = flood
                return
        if fields := self._fields(line, header, meaning, message):
            entry = self.begin(fields, seconds)
            if key:
                self.entries.keep(key, entry)

    def continuation(self, line: str) -> None:
        if self._crash(line):
            return
        if self.last and (repeat := self._repeat):
            if repeat.goes_on_with(mask(line)):
                return
            self._unfold(repeat)
        super().continuation(line)
        if self.last and self.last.fields["Event"] == "fatal" and '" at line ' in line:
            self.last.fields |= fatal_fields(self.last.fields["Message"])

    def _unfold(self, repeat: Repeat) -> None:
        """It began like an earlier message, but is another."""
        repeat.take_back()
        self.entries.changed(repeat.flood)
        self._repeat = self.last = None
        if fields := self._fields(*repeat.source):
            entry = self.begin(fields, self.clock.seconds)
            for line in repeat.lines:
                entry.add_line(line)

    def _fields(self, line: str, header: Header, meaning: Meaning, message: str) -> dict[str, Any] | None:
        """None if the message is left out."""
        event, level, texts, numbers, names_jobs, has_secret = meaning
        fields: dict[str, Any] = {}
        written = line[header.message].lstrip()
        for name, span in texts.items():
            fields[name] = mask(written[span]) if has_secret else written[span]
        for name, span in numbers.items():
            fields[name] = int(written[span])
        job = fields.pop("job", None) or line[header.job] or self._job
        daemon = header.daemon or self._daemon
        fields["Event"], fields["Level"], fields["Message"], fields["Count"] = event, level, message, 1
        if event in ("match", "rejection"):
            daemon = "negotiator"
            self._describe_match(fields)
        elif event != "message":
            self._describe(fields, job)
            daemon = header.daemon or self._daemon
        elif " 0 " in message:  # which its shape does not show
            fields["Level"] = level_of(_NONE_FAILED.sub("", message), line[header.category])
        if not self._every_line and (fields["Event"], fields["Level"]) in _ROUTINE:
            return None
        if jobs := [job] if job else jobs_in(message) if names_jobs else None:
            label_jobs(fields, jobs)
        if category := line[header.category]:
            fields["Category"] = category
        fields["Message"] = cut(fields["Message"], fields)
        return self._label(fields, daemon, line[header.pid])

    def _label(self, fields: dict[str, Any], daemon: str, pid: str) -> dict[str, Any]:
        fields["Daemon"], fields["Host"] = daemon, self.host
        if pid:
            fields["Pid"] = int(pid)
        elif self._pid and daemon not in _SHARE_A_LOG:
            fields.setdefault("Pid", self._pid)
        if daemon not in _SERVE_THE_POOL:
            fields["ScheddName"] = self.origin.schedd
        elif self._schedd:
            fields["ScheddName"] = self._schedd
        return fields

    def _describe_match(self, fields: dict[str, Any]) -> None:
        if schedd := self._schedd_at(fields.pop("schedd", "")):
            fields["ScheddName"] = schedd
        if "RemoteHost" in fields:
            fields["StartdName"] = fields["RemoteHost"].rpartition("@")[2]
        if "Offline" in fields:
            fields["Offline"] = True
        if self._is_negotiator_log:  # its MatchLog has the same lines, which must not count twice
            fields["Event"] = "message"

    def _describe(self, fields: dict[str, Any], job: str) -> None:
        event = fields["Event"]
        if daemon := fields.pop("daemon", "").lower() or _daemon_of_file(fields.pop("path", "")):
            self._daemon, self._is_negotiator_log = daemon, daemon == "negotiator"
        if event in _CONTEXT:
            self._remember(fields, job)
        elif event == "start":
            self._pid = fields.get("Pid", 0)
            fields["Message"] = f"{self._banner}\n{fields['Message']}".lstrip()
        elif event == "fatal" and len(fields["Message"]) <= MAX_MESSAGE_LENGTH:
            fields |= fatal_fields(fields["Message"])
        elif event == "exit" and (status := fields.get("ExitStatus")):
            fields["Level"] = "error" if self._daemon != "shadow" or status == _SHADOW_EXCEPTION else "info"
        elif event == "child_exit":
            fields["Child"] = fields.get("Child", "").lower()
            fields["Level"] = "info" if fields.get("ExitStatus") == 0 else "error"
        elif event == "grid_state" and not self._gridmanagers.changes_state(job, fields):
            fields["Event"] = "message"
        elif event == "gahp":
            self._gridmanagers.follow_gahp(fields)
        if self._version and event in ("start", "exit", "fatal"):
            fields["CondorVersion"] = self._version

    def _remember(self, fields: dict[str, Any], job: str) -> None:
        if fields["Event"] == "banner":
            self._banner, self._job, self._schedd, self._pid = fields["Message"], "", "", 0
        elif self._daemon == "starter":
            self._job = job
        if schedd := fields.pop("schedd", None):
            self._schedd = self._schedd_on(schedd)
        self._version = fields.pop("version", self._version)
        fields["Event"] = "message"

    def _crash(self, line: str) -> bool:
        """A crash has no header: a line for the signal, then one that gives the pid and time."""
        fields: dict[str, Any] = {"Event": "crash", "Level": "fatal", "Count": 1}
        if signal := _SIGNAL.match(line):
            fields["Signal"], pid, seconds = int(signal[1]), "", self.clock.seconds
        elif stack := _STACK.match(line):
            pid, seconds = stack[1], int(stack[2])
            if (caught := self.last) and _SIGNAL.match(text := caught.fields["Message"]) and "\n" not in text:
                self.entries.changed(caught)
                if index_name("logs", seconds) == index_name("logs", caught.seconds):
                    caught.seconds, caught.fields["Pid"] = seconds, int(pid)
                    return False
                # It may have been sent already, and a document cannot move to another index.
                caught.fields["Event"], fields["Signal"] = "message", caught.fields["Signal"]
        else:
            return False
        fields["Message"] = cut(mask(line), fields)
        if self._version:
            fields["CondorVersion"] = self._version
        self._repeat = None
        self.begin(self._label(fields, self._daemon, pid), seconds)
        return True

    def _find_schedd(self, address: str) -> str | None:
        alias = _ALIAS.search(address)
        return self._schedd_on(alias[1]) if alias else None

    def _schedd_on(self, host: str) -> str:
        return self.origin.schedd if host == self.host else host


def _daemon_of_file(path: str) -> str | None:
    """Rotation only adds to the end of a name."""
    name = path.rpartition("/")[2].lower()
    return next((daemon for part, daemon in _DAEMONS_BY_FILE.items() if part in name), None)


def _recognises(start: bytes) -> bool:
    lines = first_lines(start)
    return any(_OWN_LINE.search(line, 0, _HEADER_LENGTH) for line in lines[:_LINES_TO_RECOGNISE])


FORMAT = Format(_recognises, head, boundary, _Converter, joins=True)
