"""Sorts the lines of ads into their places. Most of the agent's time is spent here."""

from collections.abc import Iterable
from typing import Any

from shipper.classads.lines import opens_string, split_line
from shipper.classads.plain import split_plain
from shipper.classads.secrets import mask_recurring, suspects
from shipper.classads.values import Expression, parse_value
from shipper.documents.layout import Layout, Layouts
from shipper.documents.places import BROKEN, MAX_TEXT_LENGTH, TOP, Ad, Entry, Places, new_ad

_MEMO_CHARACTERS = 200_000


class AdReader:
    """Jobs resemble each other, so it remembers their layouts and their lines."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._layout_of = Layouts(places).of
        self._entries: dict[str, Entry] = {}
        self._characters = 0

    def read_regular(self, text: str) -> Ad | None:
        """None unless each line is one attribute, and no name comes twice."""
        parts = split_plain(text) if len(text) <= MAX_TEXT_LENGTH else None
        layout = self._layout_of(parts[0]) if parts else None
        if parts and layout and len(layout.others) == len(parts[1]):
            ad = self._sort(layout, *parts)
        else:
            lines = text.split("\n")
            if len({line.partition("=")[0].strip().lower() for line in lines}) < len(lines):
                return None
            ad = self.read(lines)
        return None if ad[BROKEN] else ad

    def read(self, lines: Iterable[str]) -> Ad:
        ad = new_ad()
        for line in lines:
            place, key, value = self._entries.get(line) or self._entry(line)
            ad[place][key] = value
        return ad

    def _sort(self, layout: Layout, values: dict[str, Any], others: list[str]) -> Ad:
        for at in suspects("\n".join(map(values.__getitem__, layout.texts))):
            values[layout.texts[at]] = mask_recurring(values[layout.texts[at]])
        ad, take = new_ad(), values.pop
        ad[TOP] = values
        for name in layout.others:
            line = f"{name} = {others[take(name)[0]]}"
            place, key, value = self._entries.get(line) or self._entry(line)
            ad[place][key] = value
        for name in layout.undecided:
            place, key, value = self._places.entry(self._places.name(name), take(name))
            ad[place][key] = value
        for place, names, keys in layout.moves:
            ad[place].update(zip(keys, map(take, names)))  # noqa: B905 - a keyword slows the call
        return ad

    def _entry(self, line: str) -> Entry:
        if (pair := split_line(line)) is None:
            return BROKEN, line, None
        value = parse_value(pair[1])
        if type(value) is Expression and (not value or opens_string(value)):
            return BROKEN, line, None
        if self._characters > _MEMO_CHARACTERS:
            self._entries.clear()
            self._characters = 0
        self._characters += len(line)
        entry = self._entries[line] = self._places.entry(self._places.name(pair[0]), value)
        return entry
