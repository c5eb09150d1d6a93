"""Events that are written as ads, in JSON or XML."""

import re
from typing import Any
from xml.etree import ElementTree

import orjson

from shipper.classads.json_values import from_json
from shipper.classads.values import MAX_NESTING, Expression, Value, parse_value

Attributes = dict[str, Any]

_STARTS = {"}": re.compile(r"\{[ \t]*+\n"), ">": re.compile(r"<c>")}
_MOST_NESTED_ADS = 100
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Inside XML, a string has the escapes of the new ClassAd syntax too.
_ESCAPE = re.compile(rb"""\\(?:([0-3][0-7][0-7])|([abfnrtv\\"'?]))""")
_CONTROLS = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")


def last_event(text: str, start: int) -> tuple[int, Attributes | None]:
    """Find the event with which `text` ends. A torn one may precede it."""
    parse = _json if text.endswith("}") else _xml
    starts = [found.start() for found in _STARTS[text[-1]].finditer(text, start)]
    for at in starts[:1] + starts[:0:-1][:_MOST_NESTED_ADS]:
        try:
            event = parse(text[at:])
        except (ValueError, ElementTree.ParseError):
            continue
        if isinstance(event, dict) and type(event.get("EventTypeNumber")) is int:
            return at, event
    return start, None


def _json(text: str) -> Value:
    event: Value = orjson.loads(text)
    plain = "/Expr(" not in text and "null" not in text and text.count("{") + text.count("[") < MAX_NESTING
    return event if plain else from_json(event)


def _xml(text: str) -> Value:
    # The parser sees nothing before <c>, so no DOCTYPE can declare an entity or name a file.
    return _xml_value(ElementTree.fromstring(_NOT_XML.sub("\ufffd", text)), 0)


def _xml_value(element: ElementTree.Element, depth: int) -> Value:
    tag, text = element.tag, element.text or ""
    if tag == "s":
        return _ESCAPE.sub(_unescaped, text.encode()).decode(errors="replace") if "\\" in text else text
    if tag in ("i", "r"):
        return parse_value(text.strip())
    if tag == "b":
        return element.get("v") == "t"
    if tag == "un" or depth > MAX_NESTING:
        return Expression("undefined")
    if tag == "c":
        return {member.get("n", ""): _xml_value(member[0], depth + 1) for member in element if len(member)}
    if tag == "l":
        return [_xml_value(item, depth + 1) for item in element]
    return Expression(text or "error")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1] else escape[2].translate(_CONTROLS)
