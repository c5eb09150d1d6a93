"""Writes index_templates/ and docs/fields.md from the catalog: `python -m tests.generate.catalog`."""

import json
from pathlib import Path

from shipper.documents import catalog
from shipper.records import PERIODS
from tests.generate import field_reference, mappings

ROOT = Path(__file__).parents[2]


def files():
    """The text that each generated file should have."""
    tables = {}
    for kind in PERIODS:
        tables.setdefault(catalog.table(kind), []).append(kind)
    templates = dict(_template_file(table, kinds) for table, kinds in tables.items())
    return templates | {ROOT / "docs/fields.md": field_reference.page(tables)}


def _template_file(table, kinds):
    """Agents never replace a template, so every change takes a new version."""
    path = ROOT / f"index_templates/{table}.json"
    content = {"_meta": {"kinds": kinds}, "template": mappings.template(table)}
    before = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"version": 0}
    version = before.pop("version") + (before != content)
    return path, _json({"version": version} | content) + "\n"


def _json(value, indent=""):
    """One field a line."""
    flat = json.dumps(value)
    if len(flat) < 120 or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _json(item, inner) for item in value) + f"\n{indent}]"
    members = (f"{inner}{json.dumps(name)}: {_json(item, inner)}" for name, item in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
