"""Values in the old ClassAd syntax of history files, event logs and `-long` dumps."""

import math
import re
from functools import lru_cache
from typing import Any

from shipper.classads.names import MAX_NAME_LENGTH

MAX_NESTING = 16
STRING = re.compile(r'"(?:(?>[^"\\]++|\\"(?!\Z)|\\))*+"')

_WORDS = {"true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,400}(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_INT64 = range(-(2**63), 2**63)
# A string is passed over whole. Inside one, only a quote is escaped.
_PUNCTUATION = re.compile(r'"(?:(?>[^"\\]++|\\"?))*+"?|[][{}(),;]')
_NESTED = re.compile(r"[][{}(\\]")


class Expression(str):
    """The text of a value that is not a literal, or is one that JSON lacks: undefined, error, NaN."""

    __slots__ = ()


Value = bool | int | float | str | list[Any] | dict[str, Any]


def parse_value(text: str, depth: int = 0) -> Value:
    first, last = text[:1], text[-1:]
    if first == '"':
        inside = text[1:-1]
        if last == '"' and len(text) > 1:
            if '"' not in inside:
                return inside
            if inside.count('"') == inside.count('\\"'):
                return inside.replace('\\"', '"')
    elif number := _NUMBER.fullmatch(text):
        if not number.lastindex and (whole := int(text)) in _INT64:
            return whole
        if math.isfinite(real := float(text)):
            return real
    elif first + last in ("[]", "{}") and depth < MAX_NESTING:
        try:
            if first == "{":
                return [parse_value(item.strip(), depth + 1) for item in _members(text[1:-1], ",")]
            members = _members(text[1:-1], ";")
            return dict([(_short_member if len(item) < 40 else _member)(item, depth + 1) for item in members])
        except ValueError:
            pass
    elif len(text) < 6 and (word := _WORDS.get(text.lower())) is not None:
        return word
    return Expression(text)


def _member(text: str, depth: int) -> tuple[str, Value]:
    name, equals, value = text.partition("=")
    name = name.strip().strip("'")
    if not equals or '"' in name or len(name) > MAX_NAME_LENGTH:
        raise ValueError(text)
    return name, parse_value(value.strip(), depth)


_short_member = lru_cache(maxsize=2048)(_member)


def _members(text: str, separator: str) -> list[str]:
    """Cut at each separator that is outside strings and brackets."""
    members = text.split(separator)
    if _NESTED.search(text) or separator in "".join(text.split('"')[1::2]):
        members, start, depth = [], 0, 0
        for mark in _PUNCTUATION.finditer(text):
            character = text[mark.start()]
            depth += (character in "[{(") - (character in "]})")
            if depth < 0:
                raise ValueError(text)
            if character == separator and not depth:
                members.append(text[start : mark.start()])
                start = mark.end()
        if depth:
            raise ValueError(text)
        members.append(text[start:])
    return members if members[-1].strip() else members[:-1]
