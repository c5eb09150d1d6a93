"""An attribute's place in a document, which depends only on its name and its value's type."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from shipper.classads.secrets import is_secret, mask, scrub
from shipper.classads.values import Expression, Value
from shipper.documents import catalog

MAX_TEXT_LENGTH = 100_000

# The last three are not in the document: they hold what is dropped, has yet to be cut, or is no attribute.
TOP, NUM, STR, BOOL, EXPR, SECRET, LONG, BROKEN = range(8)

END_OF_DATES_SECONDS = 253402300800  # the year 10000

Entry = tuple[int, str, Any]  # the place, the key there, and the value
Ad = list[dict[str, Any]]  # the keys and values in each place


class Name(NamedTuple):
    """What an attribute's name decides."""

    custom: str  # its key anywhere but at the top level
    field: str  # its spelling in the catalog, and its type there; empty if the catalog lacks it
    type: str
    secret: bool


class Places:
    def __init__(self, kind: str) -> None:
        own = [field for field in catalog.fields(kind) if "derived" not in field.flags]
        self.known = {field.name.lower(): field for field in own if "." not in field.name}
        self._members = {field.name: field.type for field in own if "." in field.name}
        self.derived = {
            field.name: Name(custom_name(field.name), field.name, field.type, secret=False)
            for field in catalog.fields(kind)
            if "derived" in field.flags
        }
        self.name = lru_cache(maxsize=4096)(self._name)

    def _name(self, name: str) -> Name:
        custom = custom_name(name)
        field = self.known.get(name.lower())
        return Name(custom, field.name if field else "", field.type if field else "", is_secret(custom))

    def entry(self, name: Name, value: Value) -> Entry:
        if isinstance(value, bool):
            place = BOOL
        elif isinstance(value, int | float):
            place = NUM
        elif name.secret:
            return SECRET, name.custom, None
        elif isinstance(value, str):
            if len(value) > MAX_TEXT_LENGTH:
                return LONG, name.custom, (name, type(value)(value[:MAX_TEXT_LENGTH]))
            if isinstance(value, Expression):
                return EXPR, name.custom, value
            place, value = STR, mask(value)
        else:
            return self._compound_entry(name, scrub(value))
        return (TOP, name.field, value) if _fits(value, name.type) else (place, name.custom, value)

    def _compound_entry(self, name: Name, value: Any) -> Entry:
        text = orjson.dumps(value).decode()
        if len(text) > MAX_TEXT_LENGTH:
            return LONG, name.custom, (name._replace(field="", type=""), text[:MAX_TEXT_LENGTH])
        if isinstance(value, dict):
            if name.type == "object" and all(self._member_fits(name, *member) for member in value.items()):
                return TOP, name.field, value
        elif all(isinstance(item, str) for item in value):
            return (TOP, name.field, value) if _fits("", name.type) else (STR, name.custom, value)
        return STR, name.custom, text

    def _member_fits(self, name: Name, member: str, value: Any) -> bool:
        kind = self._members.get(f"{name.field}.{member}")
        # The engines read a dot as one more level, even in a member that is not mapped.
        return member.isidentifier() if kind is None else value is None or _fits(value, kind)


def new_ad() -> Ad:
    return [{}, {}, {}, {}, {}, {}, {}, {}]


def custom_name(name: str) -> str:
    return name.lower().replace(".", "_").strip() or "_"


def _fits(value: Value, kind: str) -> bool:
    if isinstance(value, str):
        return kind in ("keyword", "text")
    if isinstance(value, bool):
        return kind == "boolean"
    if not isinstance(value, int | float):
        return False
    if kind == "long":
        return value == int(value) and -(2**63) <= value < 2**63
    return kind == "double" or (kind == "date" and value == int(value) and 0 <= value < END_OF_DATES_SECONDS)
