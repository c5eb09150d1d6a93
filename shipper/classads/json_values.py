"""Values in the JSON syntax of `-json` dumps and event logs."""

from typing import Any

from shipper.classads.values import MAX_NESTING, Expression, Value


def from_json(given: Any, depth: int = 0) -> Value:
    if isinstance(given, str):
        return Expression(given[6:-2]) if given.startswith("/Expr(") and given.endswith(")/") else given
    if isinstance(given, int | float):
        return given
    if given is None or depth > MAX_NESTING:
        return Expression("undefined")
    if isinstance(given, list):
        return [from_json(item, depth + 1) for item in given]
    return {name: from_json(item, depth + 1) for name, item in given.items()}
