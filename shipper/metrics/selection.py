"""Some ads, and the value of an expression in each.

Definitions share most of their expressions. So ads are evaluated a column at a time, and each column once.
"""

from functools import lru_cache
from itertools import compress
from typing import Any

import classad2

_PLAIN = frozenset({int, float, str, bool})
_SLOT1 = "(SlotID ?: 1) == 1 && DynamicSlot =!= true"

# In a column, undefined is None, and this stands for an error, a list or an ad.
UNUSABLE = ()

Column = list[Any]

_tree = lru_cache(maxsize=4096)(classad2.ExprTree)


class Selection:
    def __init__(self, ads: list[Any]) -> None:
        self.ads = ads
        self._columns: dict[str, Column] = {}
        self._parts: dict[object, Selection] = {}

    def column(self, expression: str) -> Column:
        if expression not in self._columns:
            evaluate, undefined = _tree(expression).eval, classad2.Value.Undefined
            try:
                values = list(map(evaluate, self.ads))
            except (UnicodeDecodeError, classad2.ClassAdException):
                values = [_careful_value(evaluate, ad) for ad in self.ads]
            self._columns[expression] = [
                value if type(value) in _PLAIN else None if value is undefined else UNUSABLE
                for value in values
            ]
        return self._columns[expression]

    def where(self, expression: str) -> "Selection":
        if expression not in self._parts:
            self._keep(expression, [value is True for value in self.column(expression)])
        return self._parts[expression]

    def of_types(self, targets: frozenset[str]) -> "Selection":
        if targets not in self._parts:
            types = self.column("MyType")
            wanted = {name for name in set(types) if "any" in targets or str(name).lower() in targets}
            kept = [name in wanted for name in types]
            if "machine_slot1" in targets:
                first = self.column(f'MyType == "Machine" && {_SLOT1}')
                kept = [listed or is_first is True for listed, is_first in zip(kept, first, strict=True)]
            self._keep(targets, kept)
        return self._parts[targets]

    def _keep(self, key: object, kept: list[bool]) -> None:
        self._parts[key] = Selection(list(compress(self.ads, kept)))


def _careful_value(evaluate: Any, ad: Any) -> Any:
    try:
        return evaluate(ad)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    except classad2.ClassAdException:
        return UNUSABLE
