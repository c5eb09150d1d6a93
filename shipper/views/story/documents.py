"""A document as the cluster returns it."""

from datetime import datetime
from typing import Any

Fields = dict[str, Any]


def seconds_of(fields: Fields) -> float:
    return datetime.fromisoformat(fields["@timestamp"]).timestamp()
