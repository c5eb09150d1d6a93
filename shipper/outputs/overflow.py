"""Keeps an index's mapping bounded. A value that cannot have its field is kept, unindexed, in `overflow`."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from shipper.outputs.connection import ClusterError, Connection
from shipper.records import Document
from shipper.settings import Settings

_REFRESH_SECONDS = 600
_NAMED_FIELD = re.compile(
    r'(?:field|mapper|mapping(?: for)?|introduction of) \[([^]]+)\]|(?:field=|Field )"([^"]+)"'
)
_NEVER_MOVED = ("@timestamp", "overflow")


@dataclass
class _Index:
    mapped: dict[str, set[str]] = field(default_factory=dict)  # custom names, by type
    added_by_owner: Counter[str] = field(default_factory=Counter)
    is_full: bool = False
    read_at: float = -float("inf")


class FieldBudget:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._rules = connection, settings.attributes
        self._indices: dict[str, _Index] = {}
        self._lock = threading.Lock()

    def fit(self, index: str, documents: Sequence[Document]) -> list[Document]:
        """Move the new names that an owner has no allowance left for."""
        if documents[0].kind == "pool":  # its custom fields are never mapped as they come
            return list(documents)
        with self._lock:
            return [self._fit(index, d) if b'"custom":{' in d.body else d for d in documents]

    def without_new_fields(self, index: str, document: Document) -> Document | None:
        """For when the index has reached its field limit, an error that names no field."""
        with self._lock:
            state = self._index(index)
            if not state.is_full:
                self._read_mapping(index, state)
                state.is_full = True
            fitted = self._fit(index, document)
        return _without_dynamic_fields(document) if fitted is document else fitted

    def _fit(self, index: str, document: Document) -> Document:
        state, fields = self._index(index), document.fields()
        owner, excess = str(fields.get("Owner")), []
        for group, values in fields.get("custom", {}).items():
            mapped = state.mapped.setdefault(group, set())
            for name in () if mapped.issuperset(values) else [name for name in values if name not in mapped]:
                if state.is_full or state.added_by_owner[owner] >= self._rules.names_per_owner:
                    excess.append(("custom", group, name))
                else:
                    mapped.add(name)
                    state.added_by_owner[owner] += 1
        return _moved(document, fields, excess) or document

    def _index(self, index: str) -> _Index:
        state = self._indices.setdefault(index, _Index())
        if (
            time.monotonic() - state.read_at > _REFRESH_SECONDS
        ):  # others add names, and the site may raise the limit
            self._read_mapping(index, state)
            state.is_full = False
        return state

    def _read_mapping(self, index: str, state: _Index) -> None:
        try:
            parameters = {"filter_path": "*.mappings.properties.custom"}
            reply = self._connection.request("GET", f"/{index}/_mapping", params=parameters)
        except ClusterError as error:
            if error.status not in (403, 404):
                raise
        else:
            state.mapped = {}
            with suppress(KeyError):
                for group, mapping in reply[index]["mappings"]["properties"]["custom"]["properties"].items():
                    state.mapped[group] = set(mapping.get("properties", ()))
        for name, group in self._rules.pin.items():
            state.mapped.setdefault(group, set()).add(name.lower().replace(".", "_"))
        state.read_at = time.monotonic()


def without_field(document: Document, reason: str) -> Document | None:
    """Move the field that the server's `reason` blames. None if nothing more can be moved."""
    fields = document.fields()
    for found in _NAMED_FIELD.finditer(reason):
        path = tuple((found[1] or found[2]).split("."))
        if path[0] not in _NEVER_MOVED and (mended := _moved(document, fields, [path])):
            return mended
    return _without_dynamic_fields(document)


def _without_dynamic_fields(document: Document) -> Document | None:
    fields = document.fields()
    return _moved(document, fields, list(_custom_paths(fields))) or _moved(document, fields, [("labels",)])


def _custom_paths(fields: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for group, values in fields.get("custom", {}).items():
        yield from (("custom", group, name) for name in values)


def _moved(document: Document, fields: dict[str, Any], paths: Sequence[tuple[str, ...]]) -> Document | None:
    moved = {}
    for path in paths:
        value = _take(fields, path)
        if value is not None:
            moved[path[-1] if path[0] == "custom" else "_".join(path)] = value
    if not moved:
        return None
    fields["overflow"] = fields.get("overflow", {}) | moved
    return document._replace(body=orjson.dumps(fields))


def _take(fields: Any, path: tuple[str, ...]) -> Any:
    """Remove a value, and the objects that this leaves empty."""
    if not isinstance(fields, dict) or path[0] not in fields:
        return None
    if len(path) == 1:
        return fields.pop(path[0])
    value = _take(fields[path[0]], path[1:])
    if value is not None and not fields[path[0]]:
        del fields[path[0]]
    return value
