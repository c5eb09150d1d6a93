"""A job event as a document, with the owner and the machine that earlier events make known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shipper.classads.secrets import is_secret, mask
from shipper.classads.values import Value
from shipper.documents.fields import Placer
from shipper.documents.people import without_people
from shipper.documents.places import MAX_TEXT_LENGTH, SECRET, TOP, new_ad
from shipper.documents.recent import Recent
from shipper.documents.site_rules import SiteRules
from shipper.records import Document, Rejected, document
from shipper.settings.attributes import Attributes

COMPANION = 28
# What every event has, under these or other names, and a companion repeats.
FRAME = frozenset(
    {"EventTypeNumber", "EventTime", "MyType", "TargetType", "CurrentTime"}
    | {"Cluster", "Proc", "Subproc", "TriggerEventTypeNumber", "TriggerEventTypeName"}
)

_EXECUTES = frozenset({1, 14})
_REMOTE_ERROR, _FILE_TRANSFER, _INPUT_STARTED = 21, 40, 2
# These end a run. What follows within so many seconds, as a hold does an eviction, still belongs to it.
_AFTERMATH_SECONDS = {4: 1, 7: 1, 12: 0, 24: 60}
_LAST_EVENTS = frozenset({5, 9, 15})
_WHILE_RUNNING = _EXECUTES | {2, 3, 4, 5, 6, 7, 10, 11, _FILE_TRANSFER}
_STARTD_EVENTS = range(100, 200)
_MOST_RUNS = 100_000
_MOST_CLUSTERS = 10_000

_REASONS = frozenset({"Reason", "HoldReason", "Message", "ErrorMsg", "CoreFile", "Info", "Text"})
_HOST = re.compile(r"<.*?[?&]alias=([^&>]+)|<\[?([^?>\]]+)\]?:\d+[?>]")
_ATTRIBUTE_NAME = re.compile(r'(?:^\s*+(?:<a n=)?"?|job attribute )(\w++)(?: = |": |"><| from | to )')

# What is not at the top level, by place and key.
Others = dict[tuple[int, str], Any]


@dataclass(slots=True)
class Event:
    id: str
    number: int
    job: tuple[int, ...]  # cluster, proc and subproc
    written: tuple[str, str]  # its time in the file: the minute, and the rest
    seconds: float
    fields: dict[str, Any]  # the top level
    others: Others
    complete: bool = False  # no companion is to come
    given: bool = False  # in its present state


class EventPlacer:
    def __init__(self, rules: Attributes) -> None:
        self._placer = Placer("events", rules)
        self._rules = SiteRules(rules)
        self._doubles = {field.name for field in self._placer.places.known.values() if field.type == "double"}

    def entries(self, attributes: Mapping[str, Value]) -> tuple[dict[str, Any], Others]:
        """The fields of the top level, and the others."""
        fields, others, places = {}, {}, self._placer.places
        if self._rules.hide_any or "Attribute" in attributes:
            attributes = self._screened(attributes)
        for name, value in attributes.items():
            if name in self._doubles and type(value) in (int, float):
                fields[name] = value
                continue
            place, key, value = places.entry(places.name(name), value)
            if place == TOP:
                fields[key] = value
            elif place != SECRET:
                others[place, key] = value
        return fields, others

    def _screened(self, attributes: Mapping[str, Value]) -> Mapping[str, Value]:
        """Apply the rules for names to attributes that an event holds inside its own."""
        if "Attribute" in attributes and self._withholds(str(attributes["Attribute"])):
            return {name: value for name, value in attributes.items() if name != "Value"}
        screened = dict(attributes)
        for name, value in attributes.items():
            if isinstance(value, dict):
                inner = screened[name] = dict(value)
                self._rules.hide(inner)
                if name == "StructuredNotes" and inner != value:
                    screened.pop("LogNotes", None)
        return screened

    def _withholds(self, name: str) -> bool:
        return is_secret(name) or self._rules.hides(name)

    def add(self, event: Event, attributes: Mapping[str, Value]) -> None:
        fields, others = self.entries(attributes)
        event.fields |= fields
        event.others |= others

    def enrich(self, event: Event, fields: dict[str, Any], others: Others) -> None:
        """The event's own values win: its companion's are narrowed to 32 bits."""
        for name, value in fields.items():
            event.fields.setdefault(name, value)
        for where, value in others.items():
            event.others.setdefault(where, value)

    def document(self, event: Event) -> Document:
        fields = event.fields.copy()
        if event.others or self._rules.hide_any:
            ad = new_ad()
            ad[TOP] = fields
            for (place, key), value in event.others.items():
                ad[place][key] = value
            fields = self._placer.finish(ad)
            if self._rules.hides("Owner"):
                for name in _REASONS & fields.keys():
                    fields[name] = without_people(str(fields[name]))
        return document("events", event.id, event.seconds, fields)

    def rejected(self, reason: str, text: str) -> Rejected:
        """A value can span lines, so one that is withheld takes all up to the next name with it."""
        kept, withheld = [], not text[:1].isdigit() and not text.startswith(("{", "<"))
        for line in text[:MAX_TEXT_LENGTH].replace("\0", "\n").split("\n"):
            if name := _ATTRIBUTE_NAME.search(line):
                withheld = self._withholds(name[1])
            if line and not withheld:
                kept.append(mask(line))
        return Rejected(reason, "\n".join(kept))


class Jobs:
    """What one file has said so far of each job. The oldest jobs are forgotten first."""

    def __init__(self, schedd: str) -> None:
        self._schedd = schedd
        self._owners: Recent[int, str] = Recent(_MOST_CLUSTERS)
        # The machine's fields, and until when they hold.
        self._runs: Recent[tuple[Any, ...], tuple[str, float | None]] = Recent(_MOST_RUNS)

    def label(self, event: Event) -> None:
        fields, (cluster, proc, subproc) = event.fields, event.job
        fields["ScheddName"] = self._schedd
        if event.number in _STARTD_EVENTS:
            fields |= {name: id for name, id in (("SlotId", cluster), ("DSlotId", proc)) if id > 0}
            return
        if cluster != -1:
            fields["ClusterId"] = cluster
        if proc != -1:
            fields["ProcId"] = proc
        if subproc != -1:
            fields["Subproc"] = subproc
        if "StructuredNotes" in fields:
            notes = fields["StructuredNotes"]
            fields |= {name: notes[name] for name in ("DAGNodeName", "Owner") if type(notes.get(name)) is str}
        if "Owner" in fields or "GlobalJobId" in fields:
            self.learn(event)
        elif cluster in self._owners and event.number:  # a submit event may begin a new queue
            fields["Owner"] = self._owners[cluster]
        self._label_machine(event)

    def learn(self, event: Event) -> None:
        """Take note of the job's attributes, which a companion brings."""
        fields = event.fields
        if (owner := fields.get("Owner")) and self._owners.get(event.job[0]) != owner:
            self._owners[event.job[0]] = owner
        if isinstance(global_id := fields.get("GlobalJobId"), str):
            fields["ScheddName"] = self._schedd = global_id.partition("#")[0]
        if "StartdName" not in fields and "RemoteHost" in fields and event.number in _WHILE_RUNNING:
            fields |= _machine(str(fields["RemoteHost"]))

    def _label_machine(self, event: Event) -> None:
        fields, number = event.fields, event.number
        run = (*event.job, fields["Node"]) if "Node" in fields else event.job
        machine, until = self._runs.get(run) or (None, None)
        if until is not None and event.seconds > until:
            machine = None
            del self._runs[run]
        if number in _EXECUTES or number == _REMOTE_ERROR:
            named = fields.get("SlotName") or fields.get("ExecuteHost", "")
        elif number == _FILE_TRANSFER:
            named = fields.get("Host") if fields.get("Type") == _INPUT_STARTED else None
        else:
            named = fields.pop("StartdName", None)
        if named is not None:
            machine = str(named)
            self._runs[run] = machine, None
        if machine is not None:
            fields |= _machine(machine)
            if number in _LAST_EVENTS:
                del self._runs[run]
            elif number in _AFTERMATH_SECONDS:
                self._runs[run] = machine, event.seconds + _AFTERMATH_SECONDS[number]


def _machine(text: str) -> dict[str, str]:
    """From a slot's name or a daemon's address. Grid and parallel jobs put other text in those places."""
    if address := _HOST.match(text):
        return {"StartdName": address[1] or address[2]}
    if " " in text or not ("@" in text or "." in text):
        return {}
    slot, at, _ = text.partition("@")
    return {"StartdName": text.rpartition("@")[2]} | ({"StartdSlot": slot} if at else {})
