"""The `Name = value` lines of an ad, and how to mend them when they are not one attribute each."""

import re
from collections.abc import Callable, Iterable

from shipper.classads.values import Expression, Value, parse_value

MAX_NAME_LENGTH = 255

_ASSIGNMENT = re.compile(rf"[ \t]*([A-Za-z_][\w.]{{0,{MAX_NAME_LENGTH - 1}}})[ \t]*=(?![=?!])", re.ASCII)
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\"(?!\Z)|\\(?!"))*+')
_GLUED_NAME = re.compile(r"(?<![\w.])[\w.]++(?= = )")


def split_line(line: str) -> tuple[str, str] | None:
    """The name and the value's text, or None if the line assigns nothing."""
    found = _ASSIGNMENT.match(line)
    return (found[1], line[found.end() :].strip()) if found else None


def parse_lines(lines: Iterable[str]) -> dict[str, Value]:
    return {pair[0]: parse_value(pair[1]) for pair in map(split_line, join_strings(lines)) if pair}


def opens_string(text: str) -> bool:
    return _OPEN_STRING.fullmatch(text) is not None


def join_strings(lines: Iterable[str]) -> list[str]:
    """Rejoin strings that hold newlines, which the shadow and the startd write raw."""
    joined: list[str] = []
    string: list[str] = []
    for line in lines:
        if string:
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


def split_torn(lines: list[str], is_known: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Part the remains of half-written ads from the whole ad that was appended to them.

    The sign is a name that occurs twice. The tear is usually inside a line, so that the whole ad's first
    attribute is glued to the end of that line.
    """
    pairs = [split_line(line) for line in lines]
    names = [pair[0].lower() if pair else "" for pair in pairs]
    seen: set[str] = set()
    start = len(lines)
    while start and (not names[start - 1] or names[start - 1] not in seen):
        start -= 1
        seen.add(names[start])
    # The whole ad begins here at the earliest, and no later than the next use of the torn one's names.
    torn = set(names[:start]) - {""}
    if not torn:
        latest = min(1, len(lines))
    else:
        latest = next(at for at in range(start, len(lines)) if names[at] in torn)
    for at in reversed(range(max(start - 1, 0), latest)):
        glued = _unglue(lines[at], lambda name: name in torn or is_known(name))
        if glued is not None and glued[1].partition(" ")[0].lower() not in names[at + 1 :]:
            return [*lines[:at], glued[0]], [glued[1], *lines[at + 1 :]]
    if torn:  # torn between two lines: where the writer sorts names, the order starts again
        start = next((at for at in range(latest, start, -1) if names[at] < names[at - 1]), start)
    return lines[:start], lines[start:]


def _unglue(line: str, is_known: Callable[[str], bool]) -> tuple[str, str] | None:
    pair = split_line(line)
    whole_value = pair is not None and not isinstance(parse_value(pair[1]), Expression)
    for word in _GLUED_NAME.finditer(line):
        if whole_value and (word.start() or is_known(word[0].lower())):
            break
        for start in range(max(word.start(), word.end() - MAX_NAME_LENGTH, 1), word.end()):
            if line[start].isupper() and is_known(line[start : word.end()].lower()):
                return line[:start], line[start:]
    return None
