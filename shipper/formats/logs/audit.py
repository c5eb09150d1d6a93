"""The schedd's audit log: each action, joined to the connection that asked for it."""

import re
from typing import Any, NamedTuple

from shipper.classads.secrets import MASK, is_secret, mask
from shipper.documents.logs import MAX_MESSAGE_LENGTH, cut, label_jobs
from shipper.documents.recent import Recent
from shipper.formats.format import Format, Origin
from shipper.formats.logs.lines import (
    JOB_ID,
    Header,
    LineConverter,
    boundary,
    first_lines,
    head,
    header_pattern,
    spans_of,
)
from shipper.settings import Settings

_MAX_CONNECTIONS = 10_000
_MAX_NAME_LENGTH = 1000
_JOBS = r"(?P<jobs>[-\d., ]*+)"
_CHOICE = rf"(?:jobs {_JOBS}|by constraint (?P<Constraint>.*))"
_EDIT = r"(?:attr_name = )?(?P<Attribute>[^\s,]+)(?:, duration)? = (?P<Value>.*)"
# Each kind of line, and what it starts with. The named groups are fields.
_LINES = {
    "connection": r"Command=(?P<Command>\S*), peer=<?(?P<Peer>[^>?]*)",
    "identity": r"AuthMethod=(?P<AuthMethod>[^,]*), AuthId=(?P<AuthId>.*), CondorId=(?P<User>.*)",
    "unauthenticated": r"Authentication Failed, MethodsTried=(?P<AuthMethod>.*)",
    "denied": r"Authorization Denied",
    "submit": rf"Submitting new job {_JOBS}",
    "edit": rf"Set (?:Timer )?Attribute (?:for job {_JOBS}|By Constraint (?P<Constraint>.*?), ){_EDIT}",
    "transfer": rf"Transferring files for jobs {_JOBS}",
    "proxy": rf"Received proxy for job {_JOBS}",
    "token": r"Token Issued|User Login token issued|Remote entity presented valid token|Examining SciToken",
    "end": rf"Finished \w[\w -]{{0,30}}? {_CHOICE}|Transfer completed",
    "detail": r"proxy [\w ]+: |\w+\(\): started worker process",
    "act": rf"(?P<Action>[A-Z][\w-]*+(?: [A-Z][\w-]*+){{0,3}}) {_CHOICE}$",
    "other": "",
}
_PATTERNS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _LINES.items()}
_JOB_ID = re.compile(rf"(?<!\d){JOB_ID}", re.ASCII)
_NAMED_JOB = re.compile(rf"\bjob (?:ad )?({JOB_ID})", re.ASCII)
# The schedd adds its own test of the job's status to the constraint of an action.
_GUARDED = re.compile(r"\((?=ProcId is undefined|\(?JobStatus[=!]=)(?:(?>[^()]|\([^()]*+\)))*+\) && \((.*)\)")
_ID_TEST = re.compile(
    r"[ (]*+ClusterId *=\??= *(\d{1,10})(?: *&& *ProcId *=\??= *(\d{1,10}))?[ )]*+", re.ASCII | re.IGNORECASE
)
_TROUBLE = re.compile(r"\b(?:error|fail|abort|bad )", re.I)
_ANY_HEADER = header_pattern()
_OWN_LINE = re.compile(r"\(cid:\d+\) .{0,40}Command=\w+, peer=")


class _Meaning(NamedTuple):
    kind: str
    spans: dict[str, slice]  # where the fields are in the message
    has_secret: bool


class _Converter(LineConverter[_Meaning]):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        super().__init__(origin, settings)
        # By pid and cid: a restarted schedd uses the same cids again.
        self._connections: Recent[tuple[str, str], dict[str, Any]] = Recent(_MAX_CONNECTIONS)

    def meaning(self, message: str, category: str) -> _Meaning | None:
        if message.startswith(("Now in new log file", "Saving log file to", "MaxLog = ")):
            return None
        kind = next(kind for kind, pattern in _PATTERNS.items() if pattern.match(message))
        spans = spans_of(_PATTERNS[kind].match(message))
        spans = {name: span for name, span in spans.items() if message[span] != "(null)"}
        return _Meaning(kind, spans, mask(message) != message)

    def message(self, line: str, header: Header, meaning: _Meaning) -> None:
        kind, pid, cid = meaning.kind, line[header.pid], line[header.cid]
        message, fields = _read(line[header.message], meaning)
        if kind == "connection":
            self._connections[pid, cid] = _short(fields)
            self.entries.close(cid)
        elif kind == "identity":
            fields = _short(fields)
            if "User" in fields:
                fields["Owner"] = fields["User"].rpartition("@")[0] or fields["User"]
            self._connections[pid, cid] = self._connections.get((pid, cid), {}) | fields
        elif not self._joins_action(kind, cid, pid, message):
            self._action(kind, pid, cid, message, fields)

    def _joins_action(self, kind: str, cid: str, pid: str, message: str) -> bool:
        entry = self.entries.find(cid, self.clock.seconds) if kind in ("end", "detail", "other") else None
        if not entry:
            return False
        # A transfer goes on in a child process. Otherwise a new pid is a new schedd.
        if pid and entry.fields.get("Pid") != int(pid) and entry.fields["Action"] != "transfer":
            return False
        if kind == "end":
            entry.fields["Finished"] = True
            self.entries.close(cid)
        else:
            self.last = entry
            entry.add_line(message)
            if kind == "other" and _TROUBLE.search(message):
                entry.fields["Level"] = "error"
        self.entries.grown(entry)
        return True

    def _action(self, kind: str, pid: str, cid: str, message: str, own: dict[str, Any]) -> None:
        fields = self._connections.get((pid, cid), {}) | own
        fields |= {"Daemon": "schedd", "Host": self.host, "ScheddName": self.origin.schedd}
        fields |= {"Event": "audit", "Level": "info", "Count": 1, "Message": cut(message, fields)}
        if pid:
            fields["Pid"] = int(pid)
        if "Constraint" in fields:
            if kind == "act" and (guarded := _GUARDED.fullmatch(fields["Constraint"])):
                fields["Constraint"] = guarded[1]
            jobs = [] if "truncated" in fields else _jobs_chosen(fields["Constraint"])
        else:
            jobs = _NAMED_JOB.findall(message) if kind == "other" else _JOB_ID.findall(fields.pop("jobs", ""))
        if jobs:
            label_jobs(fields, jobs)
        if kind == "act":
            fields["Action"] = fields["Action"].lower().replace(" ", "_").replace("-", "_")
        else:
            fields["Action"] = "other" if kind in ("end", "detail") else kind
        if kind in ("denied", "unauthenticated") or (kind == "other" and _TROUBLE.search(message)):
            fields["Level"] = "error"
        entry = self.begin(fields, self.clock.seconds)
        if kind in ("act", "transfer"):
            fields["Finished"] = False
        if kind in ("act", "transfer", "proxy"):
            self.entries.keep(cid, entry)

    def continuation(self, line: str) -> None:
        if not self.last or "(cid:" in line:
            self.report_unread(line)
        elif "Attribute" in self.last.fields:  # the rest of a value may be secret or hidden
            self.last.fields.setdefault("truncated", ["Message", "Value"])
            self.entries.changed(self.last)
        else:
            super().continuation(line)


def _read(message: str, meaning: _Meaning) -> tuple[str, dict[str, Any]]:
    """The message and its fields, with no secrets."""
    fields: dict[str, Any] = {}
    for name, span in meaning.spans.items():
        fields[name] = mask(message[span]) if meaning.has_secret else message[span]
    if "Value" in fields and is_secret(fields.get("Attribute", "")):
        message, fields["Value"] = message[: meaning.spans["Value"].start] + MASK, MASK
    if len(message) > MAX_MESSAGE_LENGTH:
        long = [name for name, text in fields.items() if name != "jobs" and len(text) > MAX_MESSAGE_LENGTH]
        fields |= {name: fields[name][:MAX_MESSAGE_LENGTH] for name in long}
        fields["truncated"] = long
    return mask(message) if meaning.has_secret else message, fields


def _jobs_chosen(constraint: str) -> list[str]:
    """`condor_rm 5 6` reaches the schedd as `ClusterId == 5 || ClusterId == 6`. Other tests name no job."""
    tests = [_ID_TEST.fullmatch(test) for test in constraint.split("||")]
    return [f"{test[1]}.{test[2] or -1}" for test in tests if test] if all(tests) else []


def _short(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: text[:_MAX_NAME_LENGTH] for name, text in fields.items() if name != "truncated"}


def _recognises(start: bytes) -> bool:
    """Any log may have cids, but only this one has its messages."""
    for line in first_lines(start):
        found = _ANY_HEADER.match(line)
        if _OWN_LINE.search(line):
            return True
        if found and "Now in new log file" in line:
            if "audit" in line.rpartition("/")[2].lower():
                return True
        elif found:
            message = line[found.end() :]
            return bool(found["cid"]) and any(
                pattern.match(message) for kind, pattern in _PATTERNS.items() if kind != "other"
            )
    return False


FORMAT = Format(_recognises, head, boundary, _Converter, joins=True)
