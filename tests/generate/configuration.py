"""Writes the tables of docs/configuration.md from the settings: `python -m tests.generate.configuration`."""

import json
from pathlib import Path

import msgspec
from msgspec import inspect

from shipper import outputs
from shipper.settings import Settings

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
MARK = "<!-- The rest is generated from shipper/settings/ by `python -m tests.generate.configuration`. -->\n"


def page():
    tables = {"": Settings}
    for field in inspect.type_info(Settings).fields:
        if isinstance(field.type, inspect.StructType):
            tables[field.name] = field.type.cls
    tables |= {f"outputs.{name}": outputs.named(name).options for name in outputs.NAMES}
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "".join(_section(name, table) for name, table in tables.items())


def _section(name, table):
    rows = [
        f"| `{field.name}` | {_default(field)} | {field.type.extra_json_schema['description']} |\n"
        for field in inspect.type_info(table).fields
        if isinstance(field.type, inspect.Metadata)
    ]
    title = f"`[{name}]`" if name else "Top level"
    return f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


def _default(field):
    if field.required:
        return "required"
    if field.default in (msgspec.NODEFAULT, None, (), ""):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
