"""Turns an ad's attributes into a document's fields."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from shipper.classads.expressions import Scope
from shipper.classads.lines import opens_string, split_line
from shipper.classads.secrets import mask
from shipper.classads.values import Expression, Value, parse_value
from shipper.documents.places import (
    BOOL,
    BROKEN,
    EXPR,
    LONG,
    NUM,
    PLACES,
    STR,
    TOP,
    Entry,
    Name,
    Places,
)
from shipper.documents.site_rules import SiteRules
from shipper.settings.attributes import Attributes

_MEMO_CHARACTERS = 1_000_000
_CUSTOM = (("num", NUM), ("str", STR), ("bool", BOOL))
_NOT_SAFE = Expression("time()")

# One dictionary for each of PLACES.
Ad = list[dict[str, Any]]


class Placer:
    """`read` or `sort` an ad, `evaluate` it, add derived fields to its top level, and `finish` it."""

    def __init__(self, kind: str, rules: Attributes) -> None:
        self.places = Places(kind)
        self._rules = SiteRules(rules)
        self._derives = kind in ("jobs", "runs", "slotruns")
        # Jobs share most of their lines, so each line is parsed once.
        self._entries: dict[str, Entry] = {}
        self._characters = 0
        # The lines that they do not share are mostly whole numbers, whose place their name alone decides.
        self._number_places: dict[str, tuple[int, str]] = {}

    def place(self, attributes: Mapping[str, Value | None]) -> dict[str, Any]:
        """All steps at once, for a document with no derived field that the site's rules should cover."""
        return self.finish(self.evaluate(self.sort(attributes)))

    def sort(self, attributes: Mapping[str, Value | None]) -> Ad:
        ad: Ad = [{} for _ in PLACES]
        for name, given in attributes.items():
            if given is not None:
                self._put(ad, self.places.name(name), given)
        return ad

    def read(self, lines: Iterable[str]) -> Ad:
        """Sort `Name = value` lines. Most of the agent's time is spent in this loop."""
        ad: Ad = [{} for _ in PLACES]
        seen, number_place = self._entries.get, self._number_places.get
        for line in lines:
            if entry := seen(line):
                place, key, value = entry
            else:
                name, _, text = line.partition(" = ")
                if text.isdecimal() and 2 < len(text) < 12 and (where := number_place(name)):
                    place, key = where
                    value = int(text)
                else:
                    place, key, value = self._learn(line, name, text)
            ad[place][key] = value
        return ad

    def _learn(self, line: str, name: str, text: str) -> Entry:
        if self._characters > _MEMO_CHARACTERS:
            self._entries.clear()
            self._number_places.clear()
            self._characters = 0
        pair = (name, text.strip()) if text and name in self._number_places else split_line(line)
        if pair is None:
            return BROKEN, line, None
        value, named = parse_value(pair[1]), self.places.name(pair[0])
        if isinstance(value, Expression) and opens_string(value):
            return BROKEN, line, None
        if pair[0] not in self._number_places:
            self._number_places[pair[0]] = self.places.entry(named, 1)[:2]
        entry = self.places.entry(named, value)
        self._characters += len(line)
        if len(line) < _MEMO_CHARACTERS // 100:
            self._entries[line] = entry
        return entry

    def add_missing(self, ad: Ad, attributes: Mapping[str, Value]) -> None:
        for name, given in attributes.items():
            if self.value(ad, name.lower()) is None:
                self._put(ad, self.places.name(name), given)

    def add_derived(self, ad: Ad, fields: Mapping[str, Value | None]) -> None:
        """For derived fields whose values come from the record, and so need masking and checking too."""
        for field, given in fields.items():
            if given is not None:
                self._put(ad, self.places.derived[field], given)

    def _put(self, ad: Ad, name: Name, given: Value) -> Entry:
        place, key, value = entry = self.places.entry(name, given)
        ad[place][key] = value
        return entry

    def evaluate(self, ad: Ad) -> Ad:
        """Move each expression with a value to that value's place, and add the site's derived attributes."""
        found: list[tuple[str, Value]] = []
        if ad[EXPR]:
            lookup = self._value_unless_hidden if self._rules.hide_any else self.value
            scope = Scope(lambda name: lookup(ad, name))
            for name, text in ad[EXPR].items():
                if text != "undefined" and (value := scope.value(text)) is not None:
                    found.append((name, value))
        if self._rules.derived and self._derives:
            found += self._derive(ad)
        for name, value in found:
            ad[EXPR].pop(name, None)
            self._put(ad, self.places.name(name), value)
        return ad

    def _derive(self, ad: Ad) -> list[tuple[str, Value]]:
        scope = Scope(lambda name: self.value(ad, name))
        values = [(name, scope.value(formula)) for name, formula in self._rules.derived.items()]
        for name in self._rules.derived:  # a job's own attribute must not pass for the site's
            ad[TOP].pop(self.places.name(name).field, None)
            for place in (NUM, STR, BOOL, EXPR, LONG):
                ad[place].pop(name, None)
        return [(name, value) for name, value in values if value is not None]

    def value(self, ad: Ad, name: str) -> Value | None:
        """The attribute of this name, which is in lower case, wherever its place."""
        field = self.places.known.get(name)
        value: Value | None = ad[TOP].get(field.name) if field else None
        if value is None:
            for place in (EXPR, NUM, STR, BOOL):
                if name in ad[place]:
                    value = ad[place][name]
                    break
            else:
                return _NOT_SAFE if name in ad[LONG] else None
        return value

    def _value_unless_hidden(self, ad: Ad, name: str) -> Value | None:
        """`X = Owner` must not carry away text that the site hides."""
        value = self.value(ad, name)
        hidden = self._rules.hides(name) and not isinstance(value, int | float | None)
        if hidden and isinstance(value, Expression):
            hidden = isinstance(Scope(lambda other: self.value(ad, other)).value(value), str)
        return _NOT_SAFE if hidden else value

    def finish(self, ad: Ad) -> dict[str, Any]:
        fields = ad[TOP]
        if ad[LONG]:
            fields["truncated"] = [self._cut(ad, *long) for long in ad[LONG].values()]
        if ad[EXPR]:
            ad[EXPR] = {name: _expression_text(text) for name, text in ad[EXPR].items()}
        if self._rules.hide_any:
            for place in (TOP, NUM, STR, BOOL, EXPR):
                self._rules.hide(ad[place])
        if ad[NUM] or ad[STR] or ad[BOOL]:
            fields["custom"] = {group: ad[place] for group, place in _CUSTOM if ad[place]}
        if ad[EXPR]:
            fields["expr"] = ad[EXPR]
        return fields

    def _cut(self, ad: Ad, name: Name, start: str) -> str:
        place, key, _ = self._put(ad, name, start)
        return {TOP: "", STR: "custom.str.", EXPR: "expr."}[place] + key


def _expression_text(text: str) -> str:
    return _masked_short(text) if len(text) < 2000 else mask(text)


_masked_short = lru_cache(maxsize=512)(mask)
