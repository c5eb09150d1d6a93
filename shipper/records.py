"""What passes between the layers: documents, and the records that could not become one."""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

# Ordered by worth: when the spool is full, the last kind gives way first.
PERIODS = {
    "jobs": "month",
    "runs": "month",
    "slotruns": "month",
    "transfers": "month",
    "events": "week",
    "metrics": "month",
    "logs": "week",
    "pool": "week",
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATED_SECONDS = range(946684800, 4102444800)  # 2000 to 2099
_PRINTABLE_SECONDS = range(253402300800)  # 1970 to 9999


class Document(NamedTuple):
    index: str  # type: ignore[assignment]  # "<kind>-<date>"; the cluster output adds the prefix
    id: str
    body: bytes  # one JSON object on one line

    @property
    def kind(self) -> str:
        return self.index.partition("-")[0]

    @property
    def seconds(self) -> float:
        return datetime.fromisoformat(self.fields()["@timestamp"]).timestamp()

    def is_before(self, seconds: float) -> bool:
        """An undated document is not known to be, so it is never left out for its age."""
        return bool(seconds) and not self.index.endswith("undated") and self.seconds < seconds

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = orjson.loads(self.body)
        return fields


class Rejected(NamedTuple):
    """A record that cannot become a document. It goes to the dead letters, so `text` holds no secrets."""

    reason: str
    text: str


class Gap(NamedTuple):
    """Records that are lost, or may be, and the time that they span."""

    source: str
    reason: str
    start_seconds: float
    end_seconds: float
    documents: int | None = None  # how many, where that is known


def document(kind: str, id: str, seconds: float, fields: dict[str, Any]) -> Document:
    """File `fields` under the record's own time, which is added to them as `@timestamp`."""
    fields["@timestamp"] = moment(seconds)
    # A copy, because orjson leaves kilobytes of spare room in each result.
    return Document(
        index_name(kind, seconds), id, bytes(memoryview(orjson.dumps(fields, option=orjson.OPT_UTC_Z)))
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC) if int(seconds) in _PRINTABLE_SECONDS else _EPOCH


def index_name(kind: str, seconds: float) -> str:
    if int(seconds) not in _DATED_SECONDS:
        return f"{kind}-undated"
    return _index_of_day(kind, int(seconds) // 86400)


@lru_cache(maxsize=1024)
def _index_of_day(kind: str, day: int) -> str:
    date = _EPOCH + timedelta(days=day)
    if PERIODS[kind] == "month":
        return f"{kind}-{date:%Y.%m}"
    return f"{kind}-{date - timedelta(days=date.weekday()):%Y.%m.%d}"


def digest(text: str | bytes) -> str:
    """An id of 96 bits that depends on `text` alone."""
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:24]
