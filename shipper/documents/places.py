"""An attribute's place in a document, which depends only on its name and its value's type."""

from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from shipper.classads.names import custom_name
from shipper.classads.secrets import is_secret, mask, scrub
from shipper.classads.values import Expression, Value
from shipper.documents import catalog

MAX_TEXT_LENGTH = 100_000

# The last three are not in the document: they hold what is dropped, has yet to be cut, or is no attribute.
TOP, NUM, STR, BOOL, EXPR, SECRET, LONG, BROKEN = range(8)

END_OF_DATES_SECONDS = 253402300800  # the year 10000

_NUMBERS = (int, float)
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    "keyword": (str,),
    "text": (str,),
    "boolean": (bool,),
    "double": _NUMBERS,
    "long": _NUMBERS,
    "date": _NUMBERS,
}
_WHOLE_NUMBERS = {"long": (-(2**63), 2**63), "date": (0, END_OF_DATES_SECONDS)}

Entry = tuple[int, str, Any]  # the place, the key there, and the value
Ad = list[dict[str, Any]]  # the keys and values in each place


class _JsonText(str):
    """A list or an ad in a text field. To an expression it is not a string."""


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
        self._members: dict[str, dict[str, str]] = defaultdict(dict)
        for field in own:
            parent, _, member = field.name.rpartition(".")
            self._members[parent][member] = field.type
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
        kind = type(value)
        if kind is int or kind is float:
            place = NUM
        elif kind is bool:
            place = BOOL
        elif name.secret:
            return SECRET, name.custom, None
        elif not isinstance(value, str):
            return self._compound_entry(name, scrub(value))
        elif len(value) > MAX_TEXT_LENGTH:
            return LONG, name.custom, (name, type(value)(value[:MAX_TEXT_LENGTH]))
        elif kind is Expression:
            return EXPR, name.custom, value
        else:
            place, value = STR, mask(value)
        return (TOP, name.field, value) if _fits(value, name.type) else (place, name.custom, value)

    def _compound_entry(self, name: Name, value: Any) -> Entry:
        text = orjson.dumps(value).decode()
        if len(text) > MAX_TEXT_LENGTH:
            return LONG, name.custom, (name._replace(field="", type=""), text[:MAX_TEXT_LENGTH])
        if isinstance(value, dict):
            if name.type == "object" and _members_fit(value, self._members[name.field]):
                return TOP, name.field, value
        elif all(isinstance(item, str) for item in value):
            return (TOP, name.field, value) if _fits("", name.type) else (STR, name.custom, value)
        return STR, name.custom, _JsonText(text)


def new_ad() -> Ad:
    return [{}, {}, {}, {}, {}, {}, {}, {}]


def _fits(value: Any, field_type: str) -> bool:
    if type(value) not in _VALUE_TYPES.get(field_type, ()):
        return False
    whole_numbers = _WHOLE_NUMBERS.get(field_type)
    return whole_numbers is None or (value % 1 == 0 and whole_numbers[0] <= value < whole_numbers[1])


def _members_fit(members: dict[str, Any], field_types: dict[str, str]) -> bool:
    for member, value in members.items():
        field_type = field_types.get(member)
        # The engines read a dot as one more level, even in a member that is not mapped.
        if not (member.isidentifier() if field_type is None else value is None or _fits(value, field_type)):
            return False
    return True
