"""Sorts the lines of ads into their places. Most of the agent's time is spent here."""

from collections.abc import Iterable
from typing import Any

from shipper.classads.lines import opens_string, split_line
from shipper.classads.plain import split_plain
from shipper.classads.secrets import mask_recurring, may_hold_secret
from shipper.classads.values import Expression, parse_value
from shipper.documents.layout import Layout, layout_of
from shipper.documents.places import BROKEN, MAX_TEXT_LENGTH, TOP, Ad, Entry, Places, new_ad

_MEMO_CHARACTERS = 200_000
_MEMO_LAYOUTS = 600
_MAX_LAYOUT_NAMES = 1000


class AdReader:
    """Jobs resemble each other, so it remembers their layouts and their lines."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._layouts: dict[object, Layout | None] = {}
        self._entries: dict[str, Entry] = {}
        self._characters = 0

    def read_regular(self, text: str) -> Ad | None:
        """None unless each line is one attribute, and no name comes twice."""
        parts = split_plain(text) if len(text) <= MAX_TEXT_LENGTH else None
        layout = self._layout(parts[0]) if parts and len(parts[0]) <= _MAX_LAYOUT_NAMES else None
        plain, lines = parts if parts and layout else ({}, text.split("\n"))
        count = len(plain) + len(lines)
        ad = self.read(lines)
        if layout:
            self._add_plain(ad, plain, layout)
        return ad if sum(map(len, ad)) == count and not ad[BROKEN] else None

    def _add_plain(self, ad: Ad, plain: dict[str, Any], layout: Layout) -> None:
        if may_hold_secret("\n".join(map(plain.__getitem__, layout.texts))):
            plain.update({name: mask_recurring(plain[name]) for name in layout.texts})
        for name in layout.undecided:
            place, key, value = self._places.entry(self._places.name(name), plain.pop(name))
            ad[place][key] = value
        for place, names, keys in layout.moves:
            ad[place].update(zip(keys, map(plain.pop, names)))  # noqa: B905 - a keyword slows the call
        plain.update(ad[TOP])
        ad[TOP] = plain

    def read(self, lines: Iterable[str]) -> Ad:
        if self._characters > _MEMO_CHARACTERS:
            self._entries.clear()
            self._characters = 0
        ad = new_ad()
        for line in lines:
            place, key, value = self._entries.get(line) or self._entry(line)
            ad[place][key] = value
        return ad

    def _entry(self, line: str) -> Entry:
        if (pair := split_line(line)) is None:
            return BROKEN, line, None
        value = parse_value(pair[1])
        if type(value) is Expression and (not value or opens_string(value)):
            return BROKEN, line, None
        entry = self._entries[line] = self._places.entry(self._places.name(pair[0]), value)
        self._characters += len(line)
        return entry

    def _layout(self, plain: dict[str, Any]) -> Layout | None:
        in_order = (*plain,), (*map(type, plain.values()),)
        if layout := self._layouts.get(in_order):
            return layout
        names = frozenset(plain)  # the same names may come in another order
        layout = self._layouts.get(names)
        if not layout or layout.types != [*map(type, map(plain.__getitem__, layout.names))]:
            if len(self._layouts) >= _MEMO_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[names] = self._layouts[in_order] = layout_of(self._places, *in_order)
        return layout
