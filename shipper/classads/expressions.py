"""Evaluates a job's expressions, which are another user's code, without letting them harm the agent.

`classad2` does the evaluating. It gets only short expressions of operators and harmless functions, and a
scope of small scalars: references are followed here, to a fixed depth.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import classad2

from shipper.classads.values import Expression, Value

MAX_EXPRESSION_LENGTH = 4000
MAX_REFERENCES = 100
MAX_REFERENCE_DEPTH = 8
MAX_OPERAND_LENGTH = 4000

_HARMLESS_FUNCTIONS = frozenset(
    "ifthenelse isundefined iserror isstring isinteger isreal isboolean islist int real string bool "  # noqa: SIM905
    "floor ceil ceiling round pow log quantize min max sum avg size member identicalmember "
    "strcat substr toupper tolower strcmp stricmp versioncmp interval "
    "stringlistmember stringlistimember stringlistsize".split()
)
# These give another answer each time, or build code that might.
_UNREPEATABLE_FUNCTIONS = frozenset({"time", "currenttime", "daytime", "random", "eval"})
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt", "my", "target"})
_STRING = re.compile(r'"(?:[^"\\]++|\\"(?!\Z)|\\)*+"')
# A comment could hide a quote from _STRING; a lone "=" starts a nested ad, whose references we cannot see.
_UNREADABLE = re.compile(r"""[^ -~\t\n]|["'\\]|/[/*]|=(?<![=!<>?]=)(?![=?!])""")
_NAME = re.compile(r"(?<![a-z_])(target\.)?([a-z_]\w*+)(\s*+\()?")

# An attribute's value by its name in lower case: None if the ad lacks it.
Lookup = Callable[[str], Value | None]


class NoValueError(Exception):
    """The expression is not safe to evaluate, or cannot be parsed."""


class Formula(NamedTuple):
    tree: Any
    references: tuple[str, ...]


def compile_formula(text: str, *, trusted: bool = False) -> Formula:
    """An administrator's expression is `trusted`: in the new syntax, and free to call more functions."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise NoValueError(f"it is longer than {MAX_EXPRESSION_LENGTH} characters")
    code = _STRING.sub(" ", text).lower()
    if odd := _UNREADABLE.search(code):
        raise NoValueError(f"it holds {odd[0]!r} outside a string")
    references = []
    for of_target, name, called in _NAME.findall(code):
        if name in _KEYWORDS:
            continue
        if name == "currenttime" or (called and name in _UNREPEATABLE_FUNCTIONS):
            raise NoValueError(f"{name} would give another value at each replay")
        if called and not trusted and name not in _HARMLESS_FUNCTIONS:
            raise NoValueError(f"it calls {name}")
        if not called and not of_target:
            references.append(name)
    if len(references) > MAX_REFERENCES:
        raise NoValueError(f"it has more than {MAX_REFERENCES} references")
    try:
        tree = classad2.ExprTree(text if trusted else re.sub(r'\\(?!"(?!\Z))', r"\\\\", text))
    except Exception as error:  # the bindings raise several unrelated types
        raise NoValueError("it is not a ClassAd expression") from error
    return Formula(tree, tuple(dict.fromkeys(references)))


@lru_cache(maxsize=512)
def _job_formula(text: str) -> Formula | None:
    try:
        return compile_formula(text)
    except NoValueError:
        return None


class Scope:
    """Evaluates expressions in one ad."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._operands: dict[str, Any] = {}

    def value(self, source: str | Formula) -> Value | None:
        """None if the result is undefined or an error, or if the expression is not safe."""
        try:
            result = self._evaluate(source, 0)
        except NoValueError:
            return None
        return result if _is_plain(result) else None

    def _evaluate(self, source: str | Formula, depth: int) -> Any:
        if not isinstance(source, Formula):
            formula = _job_formula(source) if len(source) <= MAX_EXPRESSION_LENGTH else None
        else:
            formula = source
        if formula is None or depth > MAX_REFERENCE_DEPTH:
            raise NoValueError
        known = self._operands
        operands = {
            name: known[name] if name in known else self._operand(name, depth) for name in formula.references
        }
        try:
            return formula.tree.eval(classad2.ClassAd(operands) if operands else None)
        except Exception as error:
            raise NoValueError from error

    def _operand(self, name: str, depth: int) -> Any:
        value = self._lookup(name)
        if value is None:
            value = classad2.Value.Undefined
        elif isinstance(value, Expression):
            value = self._evaluate(value, depth + 1)
        if not isinstance(value, int | float) and not (
            isinstance(value, str) and len(value) <= MAX_OPERAND_LENGTH
        ):
            raise NoValueError
        self._operands[name] = value
        return value


def _is_plain(result: Any) -> bool:
    kind = type(result)  # undefined and error are of a subclass of int
    return kind in (int, bool, str) or (kind is float and result - result == 0)
