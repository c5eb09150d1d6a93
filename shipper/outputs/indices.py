"""Which of a cluster's indices are ours, and the period that each holds."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from shipper.outputs.connection import Connection
from shipper.records import PERIODS, index_name
from shipper.settings import Settings

OWNER = "condor-shipper"  # marks our templates, and the indices made from them


class Index(NamedTuple):
    name: str
    kind: str
    end: datetime | None  # the first moment after its period; None if it is undated


def name_patterns(prefix: str, kind: str) -> list[str]:
    """For a template, which cannot exclude."""
    return [f"{prefix}-{kind}-20*", f"{prefix}-{kind}-undated"]


def index_pattern(settings: Settings, kind: str) -> str:
    """For a search. A date has no dash, so the exclusion leaves out a prefix such as `htcondor-jobs`."""
    return f"{settings.prefix}-{kind}-*,-{settings.prefix}-{kind}-*-*"


def own_indices(connection: Connection, settings: Settings, closed: bool = True) -> list[Index]:
    """Those that have one of our names and were made from one of our templates."""
    states = "open,closed" if closed else "open"
    only = {"filter_path": "*.mappings._meta.managed_by", "expand_wildcards": states}
    patterns = ",".join(f"{settings.prefix}-{kind}-*" for kind in PERIODS)
    reply = connection.request("GET", f"/{patterns}/_mapping", params=only)
    ours = [name for name, index in reply.items() if index["mappings"]["_meta"]["managed_by"] == OWNER]
    return [index for name in sorted(ours) if (index := parse_index(settings.prefix, name))]


def parse_index(prefix: str, name: str) -> Index | None:
    parts = re.fullmatch(rf"{re.escape(prefix)}-(\w+)-(undated|20\d\d\.\d\d(?:\.\d\d)?)", name)
    if not parts or parts[1] not in PERIODS:
        return None
    kind, date = parts.groups()
    if date == "undated":
        return Index(name, kind, None)
    monthly = PERIODS[kind] == "month"
    try:
        start = datetime.strptime(date, "%Y.%m" if monthly else "%Y.%m.%d").replace(tzinfo=UTC)
    except ValueError:
        return None
    end = (start + timedelta(days=31)).replace(day=1) if monthly else start + timedelta(days=7)
    return Index(name, kind, end) if index_name(kind, start.timestamp()) == f"{kind}-{date}" else None
