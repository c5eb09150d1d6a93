"""What the report asks of a place that holds documents."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from shipper.views.measures import Key, Measure, Where
from shipper.views.report.periods import Period

Values = list[float | None]  # one for each measure
Groups = dict[tuple[Any, ...], Values]

QUARTILES = {"p25": 25, "p50": 50, "p75": 75}
OF_ALL_VALUES = {*QUARTILES, "deviation"}


class Top(NamedTuple):
    """The groups with the most of the first measure's first aggregate. A document with no key is left out."""

    size: int
    least: bool = False


class Store(Protocol):
    name: str
    kinds: Sequence[str]
    concurrent: bool  # several threads may ask at once

    def groups(
        self,
        kind: str,
        where: Where,
        keys: Sequence[Key],
        measures: Sequence[Measure],
        top: Top | None = None,
    ) -> Groups:
        """Every group, unless `top` is given. With no keys there is one, `()`."""

    def series(
        self, kind: str, where: Where, buckets: Sequence[Period], measures: Sequence[Measure]
    ) -> list[Values]: ...

    def caveats(self, period: Period) -> list[str]:
        """Why the period's jobs may not all be here."""


def statistic_of(function: str, seconds: Sequence[float]) -> float:
    """The deviation, or a quartile by nearest rank."""
    if function == "deviation":
        mean = math.fsum(seconds) / len(seconds)
        return math.sqrt(math.fsum((each - mean) ** 2 for each in seconds) / len(seconds))
    return coarse(sorted(seconds)[math.ceil(len(seconds) * QUARTILES[function] / 100) - 1])


def coarse(seconds: float) -> float:
    """Rounded down as the cluster's HDR histogram may have: to a second, and to a part in 1,024."""
    step = 1 << max(int(seconds).bit_length() - 11, 0)
    return math.floor(seconds) // step * step
