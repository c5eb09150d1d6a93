"""Pieces of sentences."""

from collections.abc import Mapping
from string import Formatter
from typing import Any

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def phrase(fields: Mapping[str, Any], *templates: str, between: str = " ") -> str:
    """Each template is filled in, or left out if a field that it names is missing."""
    parts = []
    for template in templates:
        names = [name for _, name, _, _ in Formatter().parse(template) if name]
        if all(fields.get(name) not in (None, "") for name in names):
            parts.append(template.format_map(fields))
    return between.join(parts)


def duration(seconds: float | None) -> str | None:
    """Its two largest units."""
    if seconds is None:
        return None
    rest = round(seconds)
    parts: list[str] = []
    for unit, length in _UNITS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"
