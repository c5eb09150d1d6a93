"""Metric documents as the time-series outputs see them."""

import math
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from shipper.records import Document

T = TypeVar("T")


class Unfit(Exception):
    """The receiver can never take this document."""


class Reading(NamedTuple):
    name: str
    value: float | str
    note: str  # a text beside a number, such as the heartbeat's version
    labels: dict[str, str]
    pool: str
    seconds: float
    interval_seconds: float
    lifetime_seconds: float  # 0 is for ever
    ganglia: dict[str, str]
    absent: bool  # the series has stopped having a value; `value` is then 0

    def seconds_left(self, now_seconds: float) -> float:
        """A value is dated at its interval's start but may be taken at its end, so it ages from there."""
        age_seconds = max(0, now_seconds - self.seconds - self.interval_seconds)
        return (self.lifetime_seconds or math.inf) - age_seconds

    def tags(self, reserved: Collection[str]) -> dict[str, str]:
        """The pool and the labels, with no empty value and no name that means something to the receiver."""
        tags = {"pool": self.pool} if self.pool else {}
        for name, value in self.labels.items():
            taken = name in ("", "pool", "text", *reserved) or name.startswith(("_", "label_"))
            tags[f"label_{name}" if taken else name] = value
        return {name: _filled(value) for name, value in sorted(tags.items())}

    def as_number(self, reserved: Collection[str]) -> tuple[str, dict[str, str], float]:
        """Name, tags and value for a receiver with no text values: text becomes a tag of `<name>_info`."""
        if isinstance(self.value, str):
            return f"{self.name}_info", self.tags(reserved) | {"text": _filled(self.value)}, 1
        return self.name, self.tags(reserved), self.value


def _filled(value: str) -> str:
    """Receivers take an empty value for no label at all."""
    return value if value.strip('"') else f'"{value}"'


def reading(document: Document) -> Reading:
    fields = document.fields()
    absent = fields.get("absent", False)
    value = 0 if absent else fields.get("value")
    if value is None:  # which is also how JSON holds NaN and infinity
        value = fields.get("text")
    if not isinstance(value, int | float | str):
        raise Unfit("The metric has neither a finite value nor a text.")
    if not fields.get("name"):
        raise Unfit("The metric has no name.")
    return Reading(
        name=fields["name"],
        value=int(value) if isinstance(value, bool) else value,
        note="" if isinstance(value, str) else fields.get("text", ""),
        labels=dict(sorted(fields.get("labels", {}).items())),
        pool=fields.get("pool") or "",
        seconds=datetime.fromisoformat(fields["@timestamp"]).timestamp(),
        interval_seconds=fields["interval_seconds"],
        lifetime_seconds=fields["lifetime_seconds"],
        ganglia={key: text for key, text in fields.get("ganglia", {}).items() if text},
        absent=absent,
    )


def render_each(
    documents: Sequence[Document], render: Callable[[Reading], T], *, with_absent: bool = False
) -> tuple[list[tuple[Document, T]], list[tuple[Document, str]]]:
    """The documents that could be rendered, and those refused, with their reasons.

    Only a receiver that goes on showing the last value needs to hear that a series is absent.
    """
    rendered, refused = [], []
    for document in documents:
        try:
            given = reading(document)
            if with_absent or not given.absent:
                rendered.append((document, render(given)))
        except Unfit as reason:
            refused.append((document, str(reason)))
    return rendered, refused
