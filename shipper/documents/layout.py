"""Where the plain values of an ad go. Ads with the same names and types share one layout."""

from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

from shipper.classads.lines import split_line
from shipper.classads.values import Value
from shipper.documents.places import SECRET, TOP, Places

_MEMO_LAYOUTS = 600
_MAX_NAMES = 1000
_MEMO_NAMES = 4096
_EXAMPLES: dict[type, tuple[Value, ...]] = {int: (1,), float: (1.0, 0.5), str: ("",), bool: (True,)}

Values = dict[str, Any]


class Layout(NamedTuple):
    """An attribute that is in none of these lists stays at the top level."""

    others: list[str]  # not plain
    undecided: list[str]  # the value decides, as for a real in a field of whole numbers
    moves: list[tuple[int, list[str], list[str]]]  # a place, some names, and their keys there
    texts: list[str]  # strings, which may stay or move


class Layouts:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._known: dict[object, Layout | None] = {}
        self._orders: dict[frozenset[str], tuple[str, ...]] = {}
        self._destinations = lru_cache(maxsize=_MEMO_NAMES)(self._find_destinations)

    def of(self, values: Values) -> Layout | None:
        """None if a name is no attribute's or comes twice in any letter case, or if there are very many."""
        shape = (*values,), (*map(type, values.values()),)
        if layout := self._known.get(shape):
            return layout
        if len(values) > _MAX_NAMES:
            return None
        if len(self._known) >= _MEMO_LAYOUTS:
            self._known.clear()
            self._orders.clear()
        names = self._orders.setdefault(frozenset(values), shape[0])  # they may have come in another order
        shape = names, (*map(type, map(values.__getitem__, names)),)
        layout = self._known[shape] = self._known.get(shape) or self._new(*shape)
        return layout

    def _new(self, names: tuple[str, ...], types: tuple[type, ...]) -> Layout | None:
        if len(set(map(str.lower, names))) < len(names):
            return None
        layout = Layout([], [], [], [])
        moves: dict[int, dict[str, str]] = defaultdict(dict)
        for name, kind in sorted(zip(names, types, strict=True)):  # whichever order came first
            if (destinations := self._destinations(name, kind)) is None:
                return None
            if len(destinations) != 1:
                (layout.undecided if destinations else layout.others).append(name)
                continue
            place, key = destinations[0]
            if kind is str and place != SECRET:
                layout.texts.append(name)
            if place != TOP or key != name:
                moves[place][name] = key
        layout.moves.extend((place, list(keys), list(keys.values())) for place, keys in moves.items())
        return layout

    def _find_destinations(self, name: str, kind: type) -> list[tuple[int, str]] | None:
        if split_line(f"{name}=") != (name, ""):
            return None
        known = self._places.name(name)
        return [*{self._places.entry(known, example)[:2] for example in _EXAMPLES.get(kind, ())}]
