"""A log message as a document."""

import re
from dataclasses import dataclass
from typing import Any

from shipper.classads.names import custom_name
from shipper.classads.secrets import MASK
from shipper.documents.people import without_people
from shipper.documents.site_rules import SiteRules
from shipper.records import Document, document
from shipper.settings.attributes import Attributes

MAX_MESSAGE_LENGTH = 20_000

_PEOPLE = ("Submitter", "PreemptedUser", "AuthId", "User", "Owner")
# Hiding one of these attributes hides all of _PEOPLE, since each is made of the same name.
_NAMES_OF_PEOPLE = ("Owner", "User", "AcctGroupUser", "AccountingGroup")
_STRING = re.compile(r'"(?:(?>[^"\\]|\\.))*+"?')
_EXPRESSION = re.compile(r"( [Cc]onstraint | = ).*", re.S)
_DETAILS = re.compile(r" ?[\n'].*", re.S)


@dataclass(slots=True)
class Entry:
    """A document that later lines may still add to. Its text is masked already."""

    id: str
    seconds: float
    fields: dict[str, Any]

    def add_line(self, line: str) -> None:
        if "truncated" not in self.fields:
            self.fields["Message"] = cut(f"{self.fields['Message']}\n{line}", self.fields)


def cut(message: str, fields: dict[str, Any]) -> str:
    if len(message) <= MAX_MESSAGE_LENGTH:
        return message
    fields["truncated"] = ["Message", *fields.get("truncated", ())]
    return message[:MAX_MESSAGE_LENGTH]


def label_jobs(fields: dict[str, Any], job_ids: list[str]) -> None:
    fields["JobIds"] = job_ids
    if len(job_ids) == 1:
        cluster, _, proc = job_ids[0].partition(".")
        fields["ClusterId"] = int(cluster)
        if proc != "-1":
            fields["ProcId"] = int(proc)


class LogDocuments:
    def __init__(self, rules: Attributes) -> None:
        self._rules = SiteRules(rules)
        probe = dict.fromkeys(_NAMES_OF_PEOPLE, "")
        self._rules.hide(probe)
        self._drops_people = len(probe) < len(_NAMES_OF_PEOPLE)
        self._hides_people = self._drops_people or any(probe.values())

    def document(self, entry: Entry) -> Document:
        fields = self._hidden(entry.fields) if self._rules.hide_any else entry.fields
        return document("logs", entry.id, entry.seconds, fields)

    def _hidden(self, own: dict[str, Any]) -> dict[str, Any]:
        ruled = {name: value for name, value in own.items() if self._rules.hides(name)}
        fields = {name: value for name, value in own.items() if name not in ruled}
        if self._hides_people:
            self._hide_people(fields)
        if "Value" in fields and self._rules.hides(custom_name(own["Attribute"])):
            fields["Value"] = MASK
        self._rules.hide(ruled)
        fields |= ruled
        if "Message" in fields and "Message" not in ruled:
            fields["Message"] = self._retold(own, fields)
        return fields

    def _hide_people(self, fields: dict[str, Any]) -> None:
        for name in _PEOPLE:
            if (person := fields.pop(name, None)) and not self._drops_people:
                fields[name] = self._rules.pseudonym(person)
        for name in ("Value", "Constraint"):  # `Owner == "bob"`, `"/home/bob"`
            if name in fields:
                fields[name] = _STRING.sub(f'"{MASK}"', fields[name])
        if "Reason" in fields:
            fields["Reason"] = without_people(fields["Reason"])

    def _retold(self, own: dict[str, Any], fields: dict[str, Any]) -> str:
        """The message, without what is hidden in the fields."""
        message: str = own["Message"]
        hidden = {
            text: fields.get(name, MASK)
            for name, text in own.items()
            if isinstance(text, str) and text and fields.get(name) != text
        }
        if any(own.get(name) != fields.get(name) for name in ("Value", "Constraint")):
            return _EXPRESSION.sub(rf"\1{MASK}", message)
        if self._hides_people:
            if own.get("Action") in ("proxy", "token"):
                return _DETAILS.sub(f" {MASK}", message)
            message = without_people(message)
        if not hidden:
            return message
        any_of = "|".join(re.escape(text) for text in sorted(hidden, key=len, reverse=True))
        return re.sub(rf"(?<!\w)(?:{any_of})(?!\w)", lambda found: hidden[found[0]], message)
