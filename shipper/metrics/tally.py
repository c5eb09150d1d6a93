"""Evaluates definitions in ads, and adds the values up for each series."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from shipper.classads.secrets import mask
from shipper.documents.metrics import series_name
from shipper.metrics.definition import (
    DAEMON,
    INTEGER_TYPES,
    READING_TIME,
    Definition,
    constant,
)
from shipper.metrics.patterns import for_each_attribute
from shipper.metrics.selection import UNUSABLE, Column, Selection
from shipper.records import digest

MAX_TEXT_LENGTH = 500
# Users choose their jobs' attributes, and with them how many series a label makes.
MAX_SERIES_OF_JOBS = 5000

_NUMBERS = (int, float, bool)
_ACCEPTED = {"string": (str,), "float": _NUMBERS, "double": _NUMBERS, "boolean": (bool,)}
_ACCEPTED |= dict.fromkeys(INTEGER_TYPES, (int,))

# A counter's value, when it had that value, and its rate until then.
Reading = tuple[int | float, int | float, float | None]

_constant = lru_cache(maxsize=4096)(constant)


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    ganglia: dict[str, str]
    lifetime_seconds: int | None


@dataclass
class Total:
    series: Series
    aggregate: str
    value: Any = None  # None for a rate that has only one reading yet
    weight: float = 0

    def add(self, values: Sequence[Any], weights: Sequence[float] | None) -> None:
        if not values:
            return
        so_far = [] if self.value is None else [self.value]
        if self.aggregate == "avg":
            weights = weights or [1] * len(values)
            self.weight += sum(weights)
            values = [value * weight for value, weight in zip(values, weights, strict=True)]
        if self.aggregate in ("sum", "avg"):
            self.value = sum(values, *so_far)
        elif self.aggregate:
            self.value = (min if self.aggregate == "min" else max)([*values, *so_far])
        else:  # one ad, unless the definition fails to tell them apart; then every agent takes the same
            self.value = max([*values, *so_far], key=lambda value: (isinstance(value, str), value))

    def result(self) -> Any:
        value = self.value / self.weight if self.aggregate == "avg" and self.weight else self.value
        if type(value) is int and abs(value) >= 2**63:
            return float(value)
        return None if type(value) is float and not math.isfinite(value) else value


class Tally:
    """`add` ads in as many batches as need be, then take the `totals`."""

    def __init__(
        self,
        definitions: Sequence[Definition],
        labels: Mapping[str, str],
        counters: Mapping[str, Reading] | None = None,
    ) -> None:
        self.definitions = definitions
        self._labels = labels  # of every series
        self._totals: dict[str, Total] = {}
        self._matched: set[str] = set()
        self._series_counts: Counter[str] = Counter()
        self._last_counters = counters or {}
        self.counters: dict[str, Reading] = {}

    def add(self, ads: Selection) -> None:
        for definition in self.definitions:
            chosen = ads.of_types(definition.targets)
            for each in for_each_attribute(definition, chosen) if definition.regex else [definition]:
                self._add(each, _required(each, chosen))

    def matched(self, definition: Definition) -> bool:
        return _key(definition) in self._matched

    def totals(self) -> dict[str, Total]:
        """By series. A sum that no ad counted towards is 0, under those of its labels that need no ad."""
        totals = dict(self._totals)
        for definition in self.definitions:
            if definition.aggregate == "sum" and definition.name and not self.matched(definition):
                fixed = [(key, _constant(text)) for key, text in _parts(definition).items()]
                if series := self._series(
                    definition, {key: value for key, value in fixed if value is not None}
                ):
                    totals.setdefault(series_name(series.name, series.labels), Total(series, "sum", 0))
        return totals

    def _add(self, definition: Definition, ads: Selection) -> None:
        if not ads.ads:
            return
        parts = {key: _constant(text) for key, text in _parts(definition).items()}
        varying = {key: ads.column(text) for key, text in _parts(definition).items() if parts[key] is None}
        rows: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for at, row in enumerate(
            zip(*varying.values(), strict=True) if varying else repeat((), len(ads.ads))
        ):
            rows[row].append(at)
        for row, positions in rows.items():
            given = parts | dict(zip(varying, row, strict=True))
            if self._series_counts[definition.where] >= MAX_SERIES_OF_JOBS:
                given = self._folded(definition, given, varying)
            if series := self._series(definition, given):
                self._add_series(definition, series, ads, _values(definition, given, ads, positions))

    def _add_series(
        self, definition: Definition, series: Series, ads: Selection, values: dict[int, Any]
    ) -> None:
        if not values:
            return
        key = series_name(series.name, series.labels)
        if key not in self._totals:
            self._totals[key] = Total(series, definition.aggregate)
            self._series_counts[definition.where] += definition.scope not in ("pool", "statistics")
        self._matched.add(_key(definition))
        if type(next(iter(values.values()))) is str:  # so that Ganglia draws no graph when it ends
            self._totals[key].series.ganglia["type"] = "string"
        if definition.derivative:
            values = self._rates(f"{key} {definition.value}", ads, values)
        weights = None
        if definition.weight:
            column = ads.column(definition.weight)
            values = {at: value for at, value in values.items() if _is_number(column[at]) and column[at] > 0}
            weights = [column[at] for at in values]
        scaled = [
            _short(value) if type(value) is str else value * definition.scale for value in values.values()
        ]
        if self._totals[key].aggregate == definition.aggregate:  # else two definitions claim one series
            self._totals[key].add(scaled, weights)

    def _rates(self, series: str, ads: Selection, values: dict[int, Any]) -> dict[int, float]:
        """Daemons update their ads every few minutes, so a rate stands until there is a newer reading."""
        daemons, times, rates = ads.column(DAEMON), ads.column(READING_TIME), {}
        namesakes = Counter(daemons[at] for at in values)  # as when the site drops their names
        for at, value in values.items():
            if _is_number(value) and _is_number(seconds := times[at]) and namesakes[daemons[at]] == 1:
                key = digest(f"{series} {daemons[at]}")
                last_value, last_seconds, rate = self._last_counters.get(key, (value, seconds, None))
                if value < last_value or seconds < last_seconds:
                    rate = None
                elif seconds > last_seconds:
                    rate = (value - last_value) / (seconds - last_seconds)
                else:
                    value = last_value
                self.counters[key] = value + 0, seconds, rate
                if rate is not None:
                    rates[at] = rate
        return rates

    def _folded(
        self, definition: Definition, given: dict[str, Any], varying: Iterable[str]
    ) -> dict[str, Any]:
        series = self._series(definition, given)
        if series is None or series_name(series.name, series.labels) in self._totals:
            return given
        return given | {key: "other" for key in varying if key != "type"}

    def _series(self, definition: Definition, given: dict[str, Any]) -> Series | None:
        texts = {key: value for key, value in given.items() if key[0] != "."}
        if not all(type(value) is str for value in texts.values()) or not texts["name"]:
            return None
        texts = {key: _short(text) for key, text in texts.items() if text}
        name, group = texts.pop("name"), texts.pop("aggregategroup", None)
        labels = {"machine": texts["machine"]} if "machine" in texts else {}
        if definition.aggregate and group not in (None, name):
            labels["aggregate_group"] = str(group)
        for key, value in given.items():
            if key[0] == "." and (type(value) in _NUMBERS or (type(value) is str and value)):
                labels[key[1:]] = _short(str(value).lower() if type(value) is bool else str(value))
        if definition.plain_name:
            texts["name"] = name
        if schedd := self._labels.get("schedd"):
            texts.setdefault("machine", schedd)
        return Series(name, labels | dict(self._labels), texts, definition.lifetime_seconds)


def _key(definition: Definition) -> str:
    return f"{definition.where} {definition.texts.get('name')} {definition.labels}"


def _parts(definition: Definition) -> dict[str, str]:
    """The expressions that say which series an ad belongs to. A label's key starts with a dot."""
    return definition.texts | {f".{label}": text for label, text in definition.labels.items()}


def _required(definition: Definition, ads: Selection) -> Selection:
    for requirement in definition.requirements:
        ads = ads.where(requirement)
    return ads


def _values(
    definition: Definition, given: dict[str, Any], ads: Selection, positions: list[int]
) -> dict[int, Any]:
    """The usable values of these ads, by position."""
    accepted = _ACCEPTED.get(given.get("type", "").lower())
    column: Column = ads.column(definition.value or "undefined")
    values = {at: column[at] for at in positions}
    if accepted and definition.value:
        values = {at: value for at, value in values.items() if type(value) in accepted}
    elif None in values.values() and not definition.regex:
        name = given["name"]
        values = {
            at: _attribute(ads.ads[at], name) if value is None else value for at, value in values.items()
        }
    if definition.aggregate:
        return {at: value for at, value in values.items() if type(value) in _NUMBERS and value - value == 0}
    return {at: value for at, value in values.items() if value not in (None, UNUSABLE, "") and value == value}


def _attribute(ad: Any, name: str) -> Any:
    return Selection([ad]).column(_reference(name))[0] if name in ad else None


def _reference(attribute: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", attribute) + "'"


def _is_number(value: Any) -> bool:
    return type(value) in _NUMBERS and math.isfinite(value)


_short: Callable[[str], str] = lru_cache(maxsize=8192)(lambda text: mask(text)[:MAX_TEXT_LENGTH])
