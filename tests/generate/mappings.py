"""A catalog table as the settings and mappings of an index."""

from shipper.documents import catalog
from shipper.outputs.indices import OWNER

# A term may have 32,766 bytes, and a character up to four.
_KEYWORD = {"type": "keyword", "ignore_above": 8191}
# Doc values answer queries, sorts and sums. An inverted index only makes a query faster.
_DOC_VALUES_ONLY = {"index": False}
_UNMAPPED = {"type": "object", "enabled": False}
_TYPES = {
    "keyword": _KEYWORD,
    "long": {"type": "long"},
    "double": {"type": "double"},
    "boolean": {"type": "boolean"},
    "date": {"type": "date", "format": "epoch_second||strict_date_optional_time"},
    "timestamp": {"type": "date"},
}
# By a field's flag. Doc values give a double 8 bytes, but divide integers by their common factor: so whole
# seconds take 2 or 3 bytes, however fine the scale. These two scales give whole numbers back exactly.
_SMALLER_DOUBLES = {
    "seconds": {"type": "scaled_float", "scaling_factor": 10**6},
    "hours": {"type": "scaled_float", "scaling_factor": 3600 * 10**6},
    "rounded": {"type": "float"},
}
_CUSTOM = {"num": _TYPES["double"], "str": _KEYWORD, "bool": _TYPES["boolean"]}
_FIELD_LIMIT = 3000


def template(table):
    fields = catalog.fields(table)
    return {"settings": _settings(table, fields), "mappings": _mappings(table, fields)}


def _settings(table, fields):
    words = [field.name for field in fields if field.type in ("keyword", "text") and is_indexed(field)]
    # A cluster's jobs share most values, and compress far better side by side.
    order = {"index.sort.field": "ClusterId"} if table == "jobs" else {}
    return order | {
        "index.codec": "best_compression",
        # No refresh each second while nobody searches. The first search then waits for one.
        "index.search.idle.after": "2s",
        "index.mapping.ignore_malformed": True,
        "index.mapping.total_fields.limit": _FIELD_LIMIT,
        # A search that names no field would otherwise try them all, and pass the limit on clauses.
        "index.query.default_field": words,
    }


def is_indexed(field):
    return "indexed" in field.flags or field.type == "text"


def is_grouped(table, field):
    """Whether text also has a keyword. A log's lines all differ, so one there would only double them."""
    return field.type == "text" and "indexed" in field.flags and table != "logs"


def _mappings(table, fields):
    # Daemon ads hold thousands of statistics, with users' names in some, so only pins are mapped there.
    as_they_come = table != "pool"
    groups = {group: {"type": "object", "dynamic": as_they_come} for group in _CUSTOM}
    properties = {
        "@timestamp": _TYPES["timestamp"],
        "truncated": _KEYWORD,
        "custom": {"dynamic": False, "properties": groups},
        "expr": _UNMAPPED,
        "overflow": _UNMAPPED,
    }
    rules = {f"custom.{group}": mapping | _DOC_VALUES_ONLY for group, mapping in _CUSTOM.items()}
    for field in fields:
        _add(properties, field.name, _mapping(table, field))
    if table == "metrics":
        properties["labels"] = properties.get("labels", {"type": "object"}) | {"dynamic": True}
        properties["ganglia"] = _UNMAPPED
        rules["labels"] = _KEYWORD
    return {
        "_meta": {"managed_by": OWNER},
        "dynamic": False,
        "date_detection": False,
        "dynamic_templates": [
            {path: {"path_match": f"{path}.*", "mapping": mapping}} for path, mapping in rules.items()
        ],
        "properties": properties,
    }


def _add(properties, path, mapping):
    *parents, name = path.split(".")
    for parent in parents:
        properties = properties.setdefault(parent, {}).setdefault("properties", {})
    if name != "*":
        properties[name] = properties.get(name, {}) | mapping


def _mapping(table, field):
    if field.type == "object":
        return {"type": "object", "dynamic": False}
    if field.type == "text":
        grouped = {"fields": {"keyword": _KEYWORD | _DOC_VALUES_ONLY}} if is_grouped(table, field) else {}
        return {"type": "text", "norms": False} | grouped
    smaller = (mapping for flag, mapping in _SMALLER_DOUBLES.items() if flag in field.flags)
    return next(smaller, _TYPES[field.type]) | ({} if is_indexed(field) else _DOC_VALUES_ONLY)
