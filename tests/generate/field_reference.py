"""The catalog as a page of the manual."""

from shipper.documents import catalog
from tests.generate.mappings import is_grouped, is_indexed

_INTRODUCTION = """\
# Fields

<!-- Generated from shipper/documents/catalog/ by `python -m tests.generate.catalog`. -->

A field's place depends only on the attribute's name and its value's type, so no job can clash with another.

| Attribute | Field |
|---|---|
| Listed below, with a value of the listed type | Top level, in the listed spelling |
| Any other, or a value of another type | `custom.num.<name>`, `custom.str.<name>` or `custom.bool.<name>` |
| An expression | Its value. If it has none, its text in `expr.<name>`, which is stored but not searchable |
| An expression in `Requirements` or `Rank` | Its text, since it is about another ad |
| Past the [limit on fields](indices.md#custom-fields-and-pins) | `overflow.*`, stored but not searchable |

`<name>` is in lower case, with `_` for each dot. Every document has `@timestamp`, the record's own time.
`truncated` names the fields whose text was cut.

Every listed field can be queried, and every number summed. `_source` keeps every digit. The notes mean:

| Note | Meaning |
|---|---|
| indexed | Fast to filter by, and dashboards offer it as a filter. Other fields are scanned |
| personal | Names a person, or often does, as paths do. So may `custom.*`, `expr.*` and `overflow.*` |
| derived | Computed by condor-shipper. An attribute of the same name goes to `custom.*` |
| seconds, hours | A `scaled_float`: queries and sums see it to the microsecond, up to 290,000 years |
| rounded | A `float`: queries and sums see 7 digits. |

| Type | Meaning |
|---|---|
| `keyword` | Matched whole. Text over 8,191 characters is stored but not searchable |
| `text` | Searched by word. Where it says `text, keyword`, group by `<field>.keyword` |
| `date` | Epoch seconds. A query may give epoch seconds or ISO 8601 |
| `timestamp` | ISO 8601 |
| `object` | Stored whole. Only the listed members are searchable |
"""


def page(tables):
    return _INTRODUCTION + "".join(_section(table, kinds) for table, kinds in tables.items())


def _section(table, kinds):
    head = f"\n## {', '.join(kinds)}\n\n| Field | Type | Notes | Meaning |\n|---|---|---|---|\n"
    return head + "".join(_row(table, field) for field in catalog.fields(table))


def _row(table, field):
    kind = "text, keyword" if is_grouped(table, field) else field.type
    notes = field.flags | {"indexed"} if is_indexed(field) else field.flags
    meaning = field.description.replace("|", r"\|").replace("<", "&lt;")
    return f"| `{field.name}` | {kind} | {', '.join(sorted(notes))} | {meaning} |\n"
