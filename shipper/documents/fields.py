"""Turns an ad's attributes into a document's fields."""

from collections.abc import Mapping
from typing import Any

from shipper.classads.expressions import Evaluator
from shipper.classads.secrets import mask_recurring
from shipper.classads.values import Expression, Value
from shipper.documents.places import (
    BOOL,
    EXPR,
    LONG,
    NUM,
    STR,
    TOP,
    Ad,
    Entry,
    Name,
    Places,
    new_ad,
)
from shipper.documents.reader import AdReader
from shipper.documents.site_rules import SiteRules
from shipper.settings.attributes import Attributes

_CUSTOM = (("num", NUM), ("str", STR), ("bool", BOOL))
# Without the other party's ad these have no value, or a misleading one: `Machine =!= "bad"` would be true.
_ABOUT_A_MATCH = ("requirements", "rank")
_NOT_SAFE = Expression("time()")


class Placer:
    """`sort` or read an ad, `evaluate` it, add derived fields to its top level, and `finish` it."""

    def __init__(self, kind: str, rules: Attributes) -> None:
        self.places = Places(kind)
        self._rules = SiteRules(rules)
        self._derived = self._rules.derived if kind in ("jobs", "runs", "slotruns") else {}
        self._unguarded = Evaluator(self.value)
        self._guarded = Evaluator(self._value_unless_hidden if self._rules.hide_any else self.value)
        self.hides = self._rules.hides
        self._spellings = {name: field.name for name, field in self.places.known.items()}
        reader = AdReader(self.places)
        self.read, self.read_regular = reader.read, reader.read_regular

    def place(self, attributes: Mapping[str, Value | None]) -> dict[str, Any]:
        """All steps at once, for a document with no derived field that the site's rules should cover."""
        return self.finish(self.evaluate(self.sort(attributes)))

    def sort(self, attributes: Mapping[str, Value | None]) -> Ad:
        ad = new_ad()
        for name, given in attributes.items():
            if given is not None:
                self._put(ad, self.places.name(name), given)
        return ad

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
        expressions = ad[EXPR]
        own = {
            name: text
            for name, text in expressions.items()
            if text != "undefined" and name not in _ABOUT_A_MATCH
        }
        found = self._guarded.values(ad, own) if own else {}
        derived = self._unguarded.values(ad, self._derived) if self._derived else {}
        for name, value in found.items():
            del expressions[name]
            self._put(ad, self.places.name(name), value)
        for name in self._derived:
            self.replace(ad, name, derived.get(name))
        return ad

    def replace(self, ad: Ad, attribute: str, value: Value | None) -> None:
        """The job's own attribute of this name goes, even where there is no value to take its place."""
        name = self.places.name(attribute)
        ad[TOP].pop(name.field, None)
        for place in (NUM, STR, BOOL, EXPR, LONG):
            ad[place].pop(name.custom, None)
        if value is not None:
            self._put(ad, name, value)

    def value(self, ad: Ad, name: str) -> Value | None:
        """The attribute of this name, which is in lower case, wherever its place."""
        value: Value | None = ad[TOP].get(self._spellings.get(name, ""))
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
            hidden = not isinstance(self._unguarded.values(ad, {name: value}).get(name), int | float)
        return _NOT_SAFE if hidden else value

    def finish(self, ad: Ad) -> dict[str, Any]:
        fields = ad[TOP]
        if ad[LONG]:
            fields["truncated"] = [self._cut(ad, *long) for long in ad[LONG].values()]
        for name, text in ad[EXPR].items():
            ad[EXPR][name] = mask_recurring(text)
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
