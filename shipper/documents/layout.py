"""Where the plain values of an ad go. Ads with the same names and types share one layout."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from shipper.classads.lines import split_line
from shipper.classads.values import Value
from shipper.documents.places import SECRET, TOP, Places

_EXAMPLES: dict[type, tuple[Value, ...]] = {int: (1,), float: (1.0, 0.5), str: ("",), bool: (True,)}


class Layout(NamedTuple):
    """An attribute that is listed neither in `moves` nor in `undecided` stays at the top level."""

    names: Sequence[str]
    types: list[type]
    texts: list[str]  # the names of the strings
    moves: list[tuple[int, list[str], list[str]]]  # a place, some names, and their keys there
    undecided: list[str]  # the value decides, as for a real in a field of whole numbers


def layout_of(places: Places, names: Sequence[str], types: Sequence[type]) -> Layout | None:
    """None if one of them is no attribute."""
    texts, undecided = [], []
    moves: dict[int, dict[str, str]] = defaultdict(dict)
    for name, kind in zip(names, types, strict=True):
        if kind not in _EXAMPLES or split_line(f"{name}=") != (name, ""):
            return None
        (place, key), *others = {places.entry(places.name(name), example)[:2] for example in _EXAMPLES[kind]}
        if kind is str and place != SECRET:
            texts.append(name)
        if others:
            undecided.append(name)
        elif (place, key) != (TOP, name):
            moves[place][name] = key
    return Layout(
        names,
        list(types),
        texts,
        [(place, list(keys), list(keys.values())) for place, keys in moves.items()],
        undecided,
    )
