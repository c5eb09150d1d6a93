"""One value of one series, as a document."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import orjson

from shipper.records import Document, digest, document

LIFETIME_INTERVALS = 3


def metric_document(
    name: str,
    seconds: float,
    *,
    pool: str,
    interval_seconds: int,
    value: float | None = None,
    text: str | None = None,
    labels: Mapping[str, str] = MappingProxyType({}),
    lifetime_seconds: int | None = None,
    **extra: Any,
) -> Document:
    """Dated at the start of the interval that holds `seconds`, so that two agents write one document."""
    start = interval_start(seconds, interval_seconds)
    series = series_name(name, labels)
    fields = {
        "name": name,
        "value": int(value) if isinstance(value, bool) else value,
        "text": text,
        "labels": dict(labels),
        "series": series,
        "pool": pool,
        "interval_seconds": interval_seconds,
        "lifetime_seconds": LIFETIME_INTERVALS * interval_seconds
        if lifetime_seconds is None
        else lifetime_seconds,
        **extra,
    }
    present = {field: given for field, given in fields.items() if given is not None}
    return document("metrics", digest(f"{pool}\n{series}\n{start}"), start, present)


def interval_start(seconds: float, interval_seconds: int) -> int:
    return int(seconds // interval_seconds) * interval_seconds


def series_name(name: str, labels: Mapping[str, str]) -> str:
    """Such as `JobsIdle{schedd="ap1",user="alice"}`."""
    pairs = ",".join(f"{label}={orjson.dumps(labels[label]).decode()}" for label in sorted(labels))
    return f"{name}{{{pairs}}}" if pairs else name
