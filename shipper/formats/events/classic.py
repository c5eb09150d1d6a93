"""Reads the body of a classic event. Events share most of their lines, so each line is parsed once."""

import re
from typing import Any, NamedTuple

from shipper.classads.lines import join_strings
from shipper.documents.events import COMPANION, FRAME, Event, EventPlacer, Others
from shipper.formats.events.grammar import GRAMMARS, LABELS, UNKNOWN, Found, Rule
from shipper.formats.events.tables import HEADING, table_rows

_MEMO_CHARACTERS = 2_000_000
_CHARACTERS_PER_ENTRY = 100
_CPU_TIMES = re.compile(r"Usr \d+ \d\d:\d\d:\d\d, Sys \d+ \d\d:\d\d:\d\d").fullmatch
_OPEN_STRING = re.compile(r'\n\w++ = "[^\n]*+(?<!(?<!\\)(?<! = )")\n')
# An event lacks the last two where they are withheld, and its companion must not bring them back.
_REPEATED = FRAME | {"Value", "LogNotes"}


class _Special(NamedTuple):
    """A line that does more than set fields at the top level."""

    fields: dict[str, Any]
    others: Others
    text: str = ""


_Line = dict[str, Any] | _Special


class ClassicReader:
    def __init__(self, placer: EventPlacer) -> None:
        self._placer = placer
        # By the event's number, and the heading of the table that the line is under.
        self._memos: dict[tuple[int, str], tuple[dict[str, _Line], Rule | None]] = {}
        self._titles: dict[tuple[int, str], _Line] = {}
        self._characters = 0

    def read(self, event: Event, body: str) -> None:
        number, fields, special = event.number, event.fields, []
        title, *lines = body.split("\n")
        known: _Line | None = self._titles.get((number, title)) or self._title(number, title)
        if isinstance(known, dict):
            fields |= known
        elif known:
            special.append(known)
        if lines:
            memo, rows = self._memo(number, "")
            measured = GRAMMARS.get(number, UNKNOWN).measured
            for line in lines:
                known = memo.get(line)
                if known is None:
                    if measured and _take_measure(line, fields):
                        continue
                    if measured and line.lstrip().startswith(HEADING):
                        memo, rows = self._memo(number, line)
                        continue
                    known = memo[line] = self._line(number, line, rows)
                if isinstance(known, dict):
                    fields |= known
                else:
                    special.append(known)
        if special:
            self._add_special(event, special)

    def read_torn(self, event: Event, body: str) -> None:
        whole_lines, _, cut_line = body.rpartition("\n")
        self.read(event, whole_lines)
        event.fields["Torn"] = True
        if text := f"{event.fields.get('Text', '')}\n{cut_line.strip()}".strip():
            self._placer.add(event, {"Text": text})

    def read_companion(self, event: Event, body: str) -> None:
        """Add to `event` what only its companion says."""
        fields, memo = event.fields, self._memo(COMPANION, "")[0]
        lines = body.split("\n")[1:]
        for line in join_strings(lines) if _OPEN_STRING.search(body) else lines:
            name = line.partition(" = ")[0]
            if name in _REPEATED or name in fields:
                continue
            known = memo.get(line) or memo.setdefault(line, self._line(COMPANION, line, None))
            if not isinstance(known, dict):
                # A line that is no attribute may be the rest of a secret.
                self._placer.enrich(event, {"Torn": True} if known.text else known.fields, known.others)
            elif name in known:
                fields[name] = known[name]
            else:
                self._placer.enrich(event, known, {})

    def _memo(self, number: int, heading: str) -> tuple[dict[str, _Line], Rule | None]:
        if (number, heading) not in self._memos:
            self._count(heading)
            self._memos[number, heading] = {}, table_rows(heading) if heading else None
        return self._memos[number, heading]

    def _count(self, line: str) -> None:
        self._characters += len(line) + _CHARACTERS_PER_ENTRY
        if self._characters > _MEMO_CHARACTERS:
            self._memos.clear()
            self._titles.clear()
            self._characters = 0

    def _title(self, number: int, title: str) -> _Line:
        self._count(title)
        grammar, text = GRAMMARS.get(number, UNKNOWN), title.strip()
        found = _first(grammar.title, text)
        if found is None:
            found = {"EventHead": text} if text else {}
        line = self._placed({**grammar.defaults, **found})
        (line if isinstance(line, dict) else line.fields)["MyType"] = grammar.name
        self._titles[number, title] = line
        return line

    def _line(self, number: int, line: str, rows: Rule | None) -> _Line:
        self._count(line)
        found, text = rows(line) if rows else None, line.strip()
        if found is None:
            found = _first(GRAMMARS.get(number, UNKNOWN).lines, text)
        if found is None:
            return _Special({}, {}, text) if text else {}
        return self._placed(found)

    def _placed(self, found: Found) -> _Line:
        fields, others = self._placer.entries(found)
        return _Special(fields, others) if others or "ExecuteProps" in fields else fields

    def _add_special(self, event: Event, lines: list[_Special]) -> None:
        fields, texts = event.fields, []
        for line in lines:
            if "ExecuteProps" in line.fields:
                fields.setdefault("ExecuteProps", {}).update(line.fields["ExecuteProps"])
            elif line.text:
                texts.append(line.text)
            else:
                fields |= line.fields
                event.others |= line.others
        if texts:
            *single, last = GRAMMARS.get(event.number, UNKNOWN).text
            found = {name: texts.pop(0) for name in single if texts and name not in fields}
            if texts:
                found[last] = "\n".join([str(fields[last]), *texts] if last in fields else texts)
            self._placer.add(event, found)


def _take_measure(line: str, fields: dict[str, Any]) -> bool:
    """`value  -  label`. These lines seldom repeat, and need no masking."""
    text, _, label = line.strip().partition("  -  ")
    name = LABELS.get(label)
    if name is None:
        return False
    if name.endswith(("LocalUsage", "RemoteUsage")):
        if not _CPU_TIMES(text):
            return False
        fields[name] = text
    elif len(text) < 19 and text.removeprefix("-").isdecimal():
        fields[name] = int(text)
    else:
        return False
    return True


def _first(rules: tuple[Rule, ...], line: str) -> Found | None:
    for rule in rules:
        if (found := rule(line)) is not None:
            return found
    return None
