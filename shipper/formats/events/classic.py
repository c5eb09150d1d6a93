"""Reads the body of a classic event. Events share most of their lines, so each line is parsed once."""

import re
from typing import Any, NamedTuple

from shipper.classads.lines import join_strings
from shipper.documents.events import COMPANION, Event, EventPlacer
from shipper.documents.places import Entry
from shipper.formats.events.grammar import GRAMMARS, TABLE, UNKNOWN, Found, Rule, table_rows

_MEMO_CHARACTERS = 500_000
_OPEN_STRING = re.compile(r' = "[^\n]*+(?<!(?<!\\)(?<! = )")\n')
_NOTHING: dict[str, Any] = {}


class _Line(NamedTuple):
    fields: dict[str, Any]  # for the top level
    # Few lines have more to say:
    special: bool = False
    others: tuple[Entry, ...] = ()
    properties: dict[str, Any] = _NOTHING
    text: str = ""


class ClassicReader:
    def __init__(self, placer: EventPlacer) -> None:
        self._placer = placer
        # By the event's number, and the heading of the table that the line is under.
        self._memos: dict[tuple[int, str], tuple[dict[str, _Line], Rule | None]] = {}
        self._titles: dict[tuple[int, str], _Line] = {}
        self._characters = 0

    def read(self, event: Event, body: str) -> None:
        self._forget_if_full()
        number, fields = event.number, event.fields
        title, *lines = body.split("\n")
        known = self._titles.get((number, title)) or self._title(number, title)
        fields.update(known.fields)
        special = [known] if known.special else []
        if lines:
            memo, rows = self._memo(number, "")
            for line in lines:
                if line in memo:
                    known = memo[line]
                else:
                    if number in (4, 5, 15) and line.lstrip().startswith(TABLE):
                        memo, rows = self._memo(number, line)
                        continue
                    known = memo[line] = self._line(number, line, rows)
                fields.update(known.fields)
                if known.special:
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
        self._forget_if_full()
        fields, frame, memo = event.fields, self._placer.FRAME, self._memo(COMPANION, "")[0]
        lines = body.split("\n")[1:]
        if _OPEN_STRING.search(body):
            lines = join_strings(lines)
        for line in lines:
            name = line.partition(" = ")[0]
            if name not in fields and name not in frame:
                known = memo.get(line) or memo.setdefault(line, self._line(COMPANION, line, None))
                self._placer.enrich(event, known.fields or known.properties, known.others)

    def _forget_if_full(self) -> None:
        if self._characters > _MEMO_CHARACTERS:
            self._memos.clear()
            self._titles.clear()
            self._characters = 0

    def _memo(self, number: int, heading: str) -> tuple[dict[str, _Line], Rule | None]:
        if (number, heading) not in self._memos:
            self._characters += len(heading) + 100
            self._memos[number, heading] = {}, table_rows(heading) if heading else None
        return self._memos[number, heading]

    def _title(self, number: int, title: str) -> _Line:
        grammar, text = GRAMMARS.get(number, UNKNOWN), title.strip()
        found = _first(grammar.title, text)
        if found is None:
            found = {"EventHead": text} if text else {}
        self._characters += len(title) + 50
        line = self._titles[number, title] = self._placed(
            {"MyType": grammar.name, **grammar.defaults, **found}
        )
        return line

    def _line(self, number: int, line: str, rows: Rule | None) -> _Line:
        self._characters += len(line) + 50
        found, text = rows(line) if rows else None, line.strip()
        if found is None:
            found = _first(GRAMMARS.get(number, UNKNOWN).lines, text)
        if found is None:
            return _Line(_NOTHING, bool(text), text=text)
        return self._placed(found)

    def _placed(self, found: Found) -> _Line:
        fields, others = self._placer.entries(found)
        if "ExecuteProps" in fields:
            return _Line(_NOTHING, True, properties=fields)
        return _Line(fields, True, others) if others else _Line(fields)

    def _add_special(self, event: Event, lines: list[_Line]) -> None:
        texts = []
        for line in lines:
            if line.properties:
                event.fields.setdefault("ExecuteProps", {}).update(line.properties["ExecuteProps"])
            elif line.text:
                texts.append(line.text)
            else:
                event.others += line.others
        if texts:
            *single, last = GRAMMARS.get(event.number, UNKNOWN).text
            found = {name: texts.pop(0) for name in single if texts and name not in event.fields}
            if texts:
                found[last] = "\n".join([event.fields[last], *texts] if last in event.fields else texts)
            self._placer.add(event, found)


def _first(rules: tuple[Rule, ...], line: str) -> Found | None:
    for rule in rules:
        if (found := rule(line)) is not None:
            return found
    return None
