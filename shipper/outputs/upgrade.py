"""Gives existing indices the fields that their templates have gained."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from shipper.outputs.connection import ClusterError, Connection
from shipper.outputs.indices import own_indices
from shipper.settings import Settings

Json = dict[str, Any]

_LIMIT = "index.mapping.total_fields.limit"


class Upgrade(NamedTuple):
    name: str
    fields: list[str]
    error: str = ""


def upgrade_indices(connection: Connection, settings: Settings) -> Iterator[Upgrade]:
    """Fields are only added. One that is mapped already, however it is, stays as it is."""

    @cache
    def wanted(kind: str) -> Json:
        # The server composes the newest template, the pins and the site's component for us.
        path = f"/_index_template/_simulate_index/{settings.prefix}-{kind}-2000"
        mappings: Json = connection.request("POST", path)["template"]["mappings"]
        return mappings

    for index in own_indices(connection, settings, closed=False):
        present = connection.request("GET", f"/{index.name}/_mapping")[index.name]["mappings"]
        if missing := _missing(wanted(index.kind), present):
            try:
                _add(connection, index.name, missing)
            except ClusterError as error:
                if error.type != "cluster_block_exception" or error.status == 429:
                    yield Upgrade(index.name, [], str(error))
                # Otherwise the site has made it read-only, and no new document will need the fields.
            else:
                yield Upgrade(index.name, list(_names(missing)))


def _missing(wanted: Json, present: Json) -> Json:
    mapped = present.get("properties", {})
    missing = {}
    for name, mapping in wanted.get("properties", {}).items():
        if name not in mapped:
            missing[name] = mapping
        elif mapped[name].get("type", "object") == "object" and (inner := _missing(mapping, mapped[name])):
            missing[name] = inner
    return {"properties": missing} if missing else {}


def _names(mapping: Json, start: str = "") -> Iterator[str]:
    for name, inner in mapping["properties"].items():
        yield from _names(inner, f"{start}{name}.") if "properties" in inner else [start + name]


def _add(connection: Connection, index: str, missing: Json) -> None:
    try:
        connection.request("PUT", f"/{index}/_mapping", missing)
    except ClusterError as error:
        if "Limit of total fields" not in error.reason:
            raise
        # Custom fields have filled the index, and must not keep listed ones out.
        reply = connection.request("GET", f"/{index}/_settings/{_LIMIT}", params={"flat_settings": True})
        limit = int(reply[index]["settings"][_LIMIT])
        connection.request("PUT", f"/{index}/_settings", {_LIMIT: limit + _size(missing)})
        connection.request("PUT", f"/{index}/_mapping", missing)


def _size(mapping: Json) -> int:
    """Objects and sub-fields count against the limit too."""
    inner = mapping.get("properties", {}) | mapping.get("fields", {})
    return sum(1 + _size(field) for field in inner.values())
