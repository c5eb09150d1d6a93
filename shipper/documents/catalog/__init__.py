"""The known fields of each kind. Index templates and the field reference are generated from these tables."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

# A run is a job ad too.
_TABLES = {"runs": "jobs", "slotruns": "jobs"}


class Field(NamedTuple):
    name: str  # a dot marks a member of an object
    type: str  # keyword, text, long, double, boolean, date (epoch seconds), timestamp (ISO 8601) or object
    flags: frozenset[str]  # indexed, personal, derived, and a double's precision: seconds, hours or rounded
    description: str


def table(kind: str) -> str:
    return _TABLES.get(kind, kind)


@cache
def fields(kind: str) -> tuple[Field, ...]:
    with Path(__file__).with_name(f"{table(kind)}.tsv").open(encoding="utf-8") as rows:
        return tuple(
            Field(row["name"], row["type"], frozenset(row["flags"].split()), row["description"])
            for row in csv.DictReader(rows, delimiter="\t", quoting=csv.QUOTE_NONE)
        )
