"""The `Regex` keyword: one metric for each attribute whose name matches."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import classad2

from shipper.metrics.ads import attribute_names
from shipper.metrics.definition import Definition
from shipper.metrics.selection import Selection
from shipper.metrics.syntax import STRING


def for_each_attribute(definition: Definition, ads: Selection) -> Iterator[Definition]:
    """A definition of its own for each attribute that `Regex` matches."""
    attributes = sorted(filter(str.isidentifier, attribute_names(ads.ads)))
    for pattern in sorted({text for text in ads.column(definition.regex) if type(text) is str}):
        for attribute in attributes:
            if _group(pattern, attribute, "0") is not None:
                yield _specialised(definition, pattern, attribute)


@lru_cache(maxsize=65536)
def _group(pattern: str, attribute: str, number: str) -> str | None:
    """ClassAds have the PCRE2 that the patterns were written for."""
    scope = classad2.ClassAd({"pattern": f"^(?:{pattern})", "text": attribute, "group": f"\\{number}"})
    found = Selection([scope]).column("regexp(pattern, text) ? regexps(pattern, text, group) : undefined")[0]
    return None if found is None else found or ""


def _specialised(definition: Definition, pattern: str, attribute: str) -> Definition:
    def bound(expression: str) -> str:
        def fill(found: re.Match[str]) -> str:
            return _group(pattern, attribute, found[1]) or ""

        return re.sub(r"\\\\(\d+)", fill, _with_attribute(expression, attribute))

    own, chosen = f"'{attribute}'", f"({definition.regex}) =?= {classad2.quote(pattern)}"
    value = definition.value and bound(definition.value)
    texts = {"name": f'"{attribute}"'} | {key: bound(text) for key, text in definition.texts.items()}
    if not value or "type" not in texts:
        value = f"({value}) ?: {own}" if value else own
    if not definition.value:  # a Type is only checked against a Value
        texts.pop("type", None)
    return replace(
        definition,
        requirements=(chosen, f"!isUndefined({own})", *map(bound, definition.requirements)),
        value=value,
        texts=texts,
        labels={label: bound(text) for label, text in definition.labels.items()},
    )


def _with_attribute(expression: str, attribute: str) -> str:
    """`Regex` stands for the attribute that the pattern matched."""
    return re.sub(rf"({STRING})|(?i:\bregex\b)", lambda found: found[1] or f"'{attribute}'", expression)
