"""The kinds of panel. Each is rendered for Kibana, for Grafana and for the report's page."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from shipper.views.measures import Measure, Where

PALETTE = ("#2f6fb5", "#e39b2d", "#c8503f", "#3d9c8b", "#8468b8", "#8a9a3b", "#d581ad", "#8894a3")
SHADES = ("#b9d3ee", "#7ba6d6", "#3f7fc2", "#24578f", "#16304f")


class Chart(NamedTuple):
    """Over time: a series for each measure or, with `by`, for each of that field's top values."""

    title: str
    kind: str
    style: Literal["bars", "areas", "lines"]  # bars and areas are stacked
    measures: tuple[Measure, ...]
    where: Where = ()
    by: str = ""
    note: str = ""
    wide: bool = False
    size: int = len(PALETTE)
    colours: tuple[str, ...] = PALETTE

    @property
    def per_reading(self) -> bool:
        return self.measures[0].per_reading


class Ranking(NamedTuple):
    """A table over the whole range, ordered by its first measure, which has no formula."""

    title: str
    kind: str
    by: dict[str, str]  # heading and field
    measures: tuple[Measure, ...]
    where: Where = ()
    note: str = ""
    wide: bool = False
    size: int = 10
    least: bool = False


class Listing(NamedTuple):
    """Documents, the newest first."""

    title: str
    kind: str
    fields: tuple[str, ...]
    where: Where = ()
    note: str = ""
    wide: bool = True


Panel = Chart | Ranking | Listing


class Dashboard(NamedTuple):
    title: str
    question: str
    since: str
    panels: tuple[Panel, ...]
    one_job: bool = False

    def placed(self) -> Iterator[tuple[Panel, int, int]]:
        """Each panel with its row and its column, of two."""
        cell = 0
        for panel in self.panels:
            cell += cell % 2 if panel.wide else 0
            yield panel, *divmod(cell, 2)
            cell += 2 if panel.wide else 1


def slug(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
