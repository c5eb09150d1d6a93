"""The table of resources that ends a classic eviction or termination."""

import re

from shipper.classads.values import Expression, Value, parse_value
from shipper.formats.events.grammar import Found, Rule

HEADING = "Partitionable Resources"

_LABEL = re.compile(r"\s++(?!Reason:)([A-Za-z_]\w{0,99}+)(?: \(\w+\))? *+:", re.ASCII)
_CELL = re.compile(r"\S+")
# What each column puts before and after the resource's name.
_COLUMNS = {"Usage": ("", "Usage"), "Request": ("Request", ""), "Allocated": ("", "")}


def table_rows(heading: str) -> Rule:
    """Cells can be blank, so a cell's column is the one under which it lies. `Assigned` takes the rest."""
    ends = {word[0]: word.end() for word in _CELL.finditer(heading.partition(":")[2])}
    columns = [(ends[word], *affixes) for word, affixes in _COLUMNS.items() if word in ends]

    def row(line: str) -> Found | None:
        if not (label := _LABEL.match(line)):
            return None
        resource, found = label[1], {}
        start = origin = label.end()
        for end, before, after in columns:
            cell, end = line[start : origin + end].strip(), origin + end
            if cell and (overflow := _CELL.match(line, end)) and line[end - 1] != " ":
                # Older versions let a wide number push the rest of its row to the right.
                cell, origin, end = cell + overflow[0], origin + len(overflow[0]), overflow.end()
            if cell:
                found[f"{before}{resource}{after}"] = _value(cell)
            start = end
        if assigned := line[start:].strip():
            found[f"Assigned{resource}"] = _value(assigned)
        return found

    return row


def _value(text: str) -> Value:
    if text.isdecimal() and len(text) < 19:
        return int(text)
    value = parse_value(text)
    return text if isinstance(value, Expression) else value
