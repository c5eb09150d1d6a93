"""Keeps an index's mapping bounded. A value that cannot have its field is kept, unindexed, in `overflow`."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from shipper.classads.names import custom_name
from shipper.outputs.connection import ClusterError, Connection
from shipper.records import Document
from shipper.settings import Settings

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 600
_NAMED_FIELD = re.compile(
    r'(?:field|mapper|mapping(?: for)?|introduction of) \[([^]]+)\]|(?:field=|Field )"([^"]+)"'
)
_NEVER_MOVED = ("@timestamp", "overflow")


@dataclass
class _Index:
    name: str
    mapped: dict[str, set[str]] = field(default_factory=dict)  # custom names, by type
    added: dict[str, set[tuple[str, str]]] = field(default_factory=dict)  # types and names, by owner
    is_full: bool = False
    read_at: float = -float("inf")
    warned_of: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def warn(self, cause: str) -> None:
        if cause not in self.warned_of:
            self.warned_of.add(cause)
            log.warning("%s keeps some values in `overflow`, unindexed: %s.", self.name, cause)


class FieldBudget:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._rules = connection, settings.attributes
        self._indices: dict[str, _Index] = {}

    def fit(self, index: str, documents: Sequence[Document]) -> list[Document]:
        """Move the new names that an owner has no allowance left for."""
        if documents[0].kind == "pool":  # its custom fields are never mapped as they come
            return list(documents)
        state = self._state(index)
        with state.lock:
            return [self._fit(state, d) if b'"custom":{' in d.body else d for d in documents]

    def without_new_fields(self, index: str, document: Document) -> Document | None:
        """For when the index has reached its field limit, an error that names no field."""
        state = self._state(index)
        with state.lock:
            if not state.is_full:
                self._read_mapping(state)
                state.is_full = True
                state.warn("it has reached index.mapping.total_fields.limit")
            fitted = self._fit(state, document)
        return _without_dynamic_fields(document) if fitted is document else fitted

    def without_field(self, index: str, document: Document, reason: str) -> Document | None:
        """Move the field that the server's `reason` blames. None if nothing more can be moved."""
        fields = document.fields()
        for name in (found[1] or found[2] for found in _NAMED_FIELD.finditer(reason)):
            path = tuple(name.split("."))
            if path[0] not in _NEVER_MOVED and (mended := _moved(document, fields, [path])):
                self._state(index).warn(f"they do not fit its mapping of {name}")
                return mended
        return _without_dynamic_fields(document)

    def _state(self, index: str) -> _Index:
        return self._indices.setdefault(index, _Index(index))

    def _fit(self, state: _Index, document: Document) -> Document:
        # Others add names, and the site may raise the limit.
        if time.monotonic() - state.read_at > _REFRESH_SECONDS:
            self._read_mapping(state)
        fields = document.fields()
        owner, excess = str(fields.get("Owner")), []
        for group, values in fields.get("custom", {}).items():
            mapped = state.mapped.setdefault(group, set())
            for name in () if mapped.issuperset(values) else [name for name in values if name not in mapped]:
                added = state.added.setdefault(owner, set())
                if state.is_full or len(added) >= self._rules.names_per_owner:
                    excess.append(("custom", group, name))
                else:
                    mapped.add(name)
                    added.add((group, name))
        if excess and not state.is_full:
            state.warn(f"{owner!r} has more names than attributes.names_per_owner allows")
        return _moved(document, fields, excess) or document

    def _read_mapping(self, state: _Index) -> None:
        try:
            parameters = {"filter_path": "*.mappings.properties.custom"}
            reply = self._connection.request("GET", f"/{state.name}/_mapping", params=parameters)
        except ClusterError as error:
            if error.status not in (403, 404):
                raise
        else:
            state.mapped = {}
            with suppress(KeyError, TypeError, AttributeError):  # no custom field yet, or a proxy's JSON
                for index in reply.values():  # the name may be an alias
                    for group, mapping in index["mappings"]["properties"]["custom"]["properties"].items():
                        state.mapped.setdefault(group, set()).update(mapping.get("properties", ()))
        for name, group in self._rules.pin.items():
            state.mapped.setdefault(group, set()).add(custom_name(name))
        for added in state.added.values():  # the index may have been deleted since
            added -= {(group, name) for group, name in added if name not in state.mapped.get(group, ())}
        state.read_at, state.is_full = time.monotonic(), False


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
