"""The `Name = value` lines of an ad, whose strings may go on over several lines."""

import re
from collections.abc import Iterable

from shipper.classads.names import MAX_NAME_LENGTH
from shipper.classads.values import Expression, Value, parse_value

_ASSIGNMENT = re.compile(rf"[ \t]*([A-Za-z_][\w.]{{0,{MAX_NAME_LENGTH - 1}}})[ \t]*=(?![=?!])", re.ASCII)
_OPEN_STRING = re.compile(r'"(?:(?>[^"\\]++|\\"(?!\Z)|\\(?!")))*+')


def split_line(line: str) -> tuple[str, str] | None:
    """The name and the value's text, or None if the line assigns nothing."""
    found = _ASSIGNMENT.match(line)
    return (found[1], line[found.end() :].strip()) if found else None


def parse_lines(lines: Iterable[str]) -> dict[str, Value]:
    return {pair[0]: parse_value(pair[1]) for pair in map(split_line, join_strings(lines)) if pair}


def last_of_each_name(lines: Iterable[str]) -> list[str]:
    return list(
        {(pair[0].lower() if (pair := split_line(line)) else (line,)): line for line in lines}.values()
    )


def opens_string(text: str) -> bool:
    return _OPEN_STRING.fullmatch(text) is not None


def join_strings(lines: Iterable[str]) -> list[str]:
    """Rejoin strings that hold newlines, which the shadow and the startd write raw."""
    joined: list[str] = []
    string: list[str] = []
    for line in lines:
        if string and line == "\0":  # what a crash left: the string will never be closed
            joined += [*string, line]
            string = []
        elif string:
            string.append(line)
            if not opens_string('"' + line):
                whole = "\n".join(string)
                closed = not isinstance(parse_value(whole.partition("=")[2].strip()), Expression)
                joined += [whole] if closed else string
                string = []
        elif (pair := split_line(line)) and opens_string(pair[1]):
            string = [line]
        else:
            joined.append(line)
    return joined + string
