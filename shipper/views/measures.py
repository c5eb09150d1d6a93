"""What a figure is made of. Dashboards and reports are both written in these terms."""

from collections.abc import Callable
from typing import Literal, NamedTuple

TIME = "@timestamp"
POOL, MOST_POOLS = "pool", 50

Unit = Literal["count", "hours", "fraction", "seconds", "bytes", "mib", "mib_hours", "time"]


class OneOf(NamedTuple):
    field: str
    values: tuple[str | int | bool, ...]


class Within(NamedTuple):
    """`low` is inside and `high` is outside. Times are in seconds."""

    field: str
    low: float | None = None
    high: float | None = None


Where = tuple[OneOf | Within, ...]
# The first of these fields that a document has.
Key = tuple[str, ...]


class Aggregate(NamedTuple):
    function: str  # count, sum, avg, max, cardinality, deviation, p25, p50 or p75
    field: str = ""


class Formula(NamedTuple):
    """Of two aggregates: as a dashboard has the server work it out, and as the report does."""

    painless: str
    python: Callable[[float, float], float | None]


RATIO = Formula("params.b > 0 ? params.a / params.b : null", lambda a, b: a / b if b > 0 else None)
DIFFERENCE = Formula("params.a - params.b", lambda a, b: a - b)


class Measure(NamedTuple):
    label: str
    unit: Unit
    parts: tuple[Aggregate, ...]
    formula: Formula | None = None
    where: Where = ()
    per_reading: bool = False

    def only(self, where: Where) -> "Measure":
        return self._replace(where=self.where + where)

    def value(self, parts: list[float | None]) -> float | None:
        if self.formula is None:
            return parts[0]
        a, b = parts
        return None if a is None or b is None else self.formula.python(a, b)


def one_of(field: str, *values: str | int | bool) -> Where:
    return (OneOf(field, values),)


def within(field: str, low: float | None = None, high: float | None = None) -> Where:
    return (Within(field, low, high),)


def count(label: str) -> Measure:
    return Measure(label, "count", (Aggregate("count"),))


def total(label: str, field: str, unit: Unit = "hours") -> Measure:
    return statistic(label, "sum", field, unit)


def statistic(label: str, function: str, field: str, unit: Unit) -> Measure:
    return Measure(label, unit, (Aggregate(function, field),))


def ratio(label: str, part: str, whole: str) -> Measure:
    return Measure(label, "fraction", (Aggregate("sum", part), Aggregate("sum", whole)), RATIO)


def difference(label: str, whole: str, part: str, unit: Unit) -> Measure:
    return Measure(label, unit, (Aggregate("sum", whole), Aggregate("sum", part)), DIFFERENCE)


def level(label: str, unit: Unit = "count") -> Measure:
    """A gauge's sum over the readings of its pool. One that comes and goes is 0 while it is away."""
    return total(label, "value", unit)._replace(per_reading=True)


# Every reading of a pool gives exactly one of these.
EACH_READING = one_of("series", "CpusInUse")


def lucene(where: Where) -> str:
    """For conditions that we wrote. Users' text goes to the cluster as JSON, and never through here."""
    return " AND ".join(map(_lucene, where))


def _lucene(condition: OneOf | Within) -> str:
    if isinstance(condition, Within):
        low, high = ("*" if bound is None else bound for bound in (condition.low, condition.high))
        return f"{condition.field}:[{low} TO {high}}}"
    words = (f'"{value}"' if isinstance(value, str) else str(value).lower() for value in condition.values)
    return f"{condition.field}:({' OR '.join(words)})"
