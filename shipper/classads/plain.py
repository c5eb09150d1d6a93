"""Reads an ad's plain values all at once, by rewriting their lines as JSON. This is several times faster
than reading them one by one."""

import re
from typing import Any

import orjson

# What is plain means the same in both languages. A whole number this short fits any field, even a date.
_NOT_PLAIN = re.compile(r'= (?![0-9]{1,11}+\n|"[^"]*+"\n|[0-9]{1,15}+\.[0-9]++\n|true\n|false\n)([^\n]*+)')


def split_plain(text: str) -> tuple[dict[str, Any], list[str]] | None:
    """The plain values by name, and the other lines. None if a name repeats or a line assigns nothing.

    The names are whatever stood before the values, and have yet to be checked.
    """
    parts = _NOT_PLAIN.split(f"\n{text}\n")
    kept, others = [], []
    for at in range(1, len(parts), 2):
        before, _, name = parts[at - 1].rpartition("\n")
        kept.append(before)
        others.append(f"{name}= {parts[at]}")
    kept.append(parts[-1][:-1])
    lines = "".join(kept)
    if "\\" in lines:  # in a ClassAd it stands for itself
        lines = lines.replace("\\", "\\\\")
    members = lines.replace("\n", ',"')
    try:
        plain = orjson.loads("{" + members[1:].replace(" = ", '": ') + "}")
    except orjson.JSONDecodeError:
        return None
    return (plain, others) if len(plain) == len(members) - len(lines) else None
