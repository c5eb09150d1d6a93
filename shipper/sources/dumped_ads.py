"""Metrics over the ads of a `-long` dump. It runs in the child process."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import classad2
import htcondor2  # noqa: F401 - it adds HTCondor's functions to the language

from shipper.classads.lines import join_strings, split_line
from shipper.classads.values import parse_value
from shipper.errors import InputError
from shipper.formats import require_lines
from shipper.formats.ads import text_of
from shipper.formats.dump import ad_texts
from shipper.metrics.selection import Selection
from shipper.sources.cycle import Cycle, Orders, Step


def poll(orders: Orders, dumps: dict[Path, bytes]) -> Iterator[Step]:
    ads = [ad for path, content in dumps.items() for ad in _ads(path, content)]
    if not ads:
        yield "the dump holds no ads"
    types = {str(name).lower() for name in Selection(ads).column("MyType")}
    scopes = {"queue" if name == "job" else "pool" for name in types} or {"pool"}
    cycle = Cycle(replace(orders, definitions=[d for d in orders.definitions if d.scope in scopes]))
    yield from cycle.count(ads)
    yield from cycle.metrics()


def _ads(path: Path, content: bytes) -> Iterator[Any]:
    """The bindings' own reader silently drops the rest of an ad at a bad line."""
    require_lines(content, str(path))
    values: dict[str, tuple[str, Any]] = {}
    for number, text in enumerate(ad_texts(text_of(content)), 1):
        lines = join_strings(text.split("\n"))
        if len(values) > 100_000:
            values.clear()
        try:
            values.update({line: _attribute(line) for line in lines if line not in values})
        except ValueError as error:
            raise InputError(f"{path}, ad {number}: {error}. Is this from condor_status -long?") from None
        ad = classad2.ClassAd(dict(values[line] for line in lines))
        if "MyType" not in ad:
            raise InputError(f"{path}, ad {number}: it has no MyType. Is this from condor_status -long?")
        yield ad


def _attribute(line: str) -> tuple[str, Any]:
    if not (pair := split_line(line)):
        raise ValueError("a line is not Name = value")
    name, text = pair
    if type(value := parse_value(text)) in (str, int, float, bool):
        return name, value
    parsed = classad2.parseOne(f"{name} = {text}\n", classad2.ParserType.Old)
    if name not in parsed:
        raise ValueError(f"the value of {name} is not a ClassAd expression")
    return name, parsed.lookup(name)
