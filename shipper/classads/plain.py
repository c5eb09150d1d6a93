"""Reads an ad's plain values all at once, by rewriting their lines as JSON. This is several times faster
than reading them one by one."""

import re
from typing import Any

import orjson

_MAX_OTHERS = 1000
_STAND_INS = [f" = [{number}]" for number in range(_MAX_OTHERS)]

# What is plain means the same in both languages. A whole number this short fits any field, even a date.
_OTHER_VALUE = r' = (?![0-9]{1,11}+\n|"%s*+"\n|[0-9]{1,15}+\.[0-9]++\n|false\n|true\n)([^\n]*+)'
# The first is the quicker, but leads to broken JSON if a string holds a tab or " = ".
_PATTERNS = [re.compile(_OTHER_VALUE % character) for character in ('[^"]', r'[^"=\x00-\x1f]')]


def split_plain(text: str) -> tuple[dict[str, Any], list[str]] | None:
    """The values by name, and the texts of those that are not plain. `[2]` stands in for the third of these.

    None if a name repeats or a line assigns nothing. The names have yet to be checked.
    """
    for pattern in _PATTERNS:
        parts = pattern.split(text + "\n", _MAX_OTHERS)
        others = parts[1::2]
        if len(others) == _MAX_OTHERS:
            break
        parts[1::2] = _STAND_INS[: len(others)]
        lines = "".join(parts).encode().replace(b"\\", b"\\\\")  # in a ClassAd it stands for itself
        members = lines.replace(b"\n", b',"').replace(b" = ", b'": ')
        try:
            values = orjson.loads(b'{"%b}' % members[:-2])
        except orjson.JSONDecodeError:
            continue
        return (values, others) if len(values) == len(members) - len(lines) else None
    return None
