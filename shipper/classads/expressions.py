"""Evaluates a job's expressions, which are another user's code, without letting them harm the agent.

`classad2` does the evaluating. It gets only short expressions of operators and harmless functions, and a
scope of small scalars: references are followed here, to a fixed depth.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import classad2

from shipper.classads.values import STRING, Expression, Value

MAX_EXPRESSION_LENGTH = 4000
MAX_REFERENCES = 100
MAX_REFERENCE_DEPTH = 8
MAX_OPERAND_LENGTH = 4000
MAX_TEXT_OF_AN_AD = 1_000_000  # characters in all its results: a short reference can copy a long string

_MEMO_FORMULAS = 1000
_USES_WORTH_A_TREE = 100
_TEXT_ATTRIBUTE = "formula text"  # no expression that we pass on can name it
_EVAL_TEXT = classad2.ExprTree(f"eval('{_TEXT_ATTRIBUTE}')")
_SCALARS = (int, bool, str)
_HARMLESS_FUNCTIONS = frozenset(
    "ifthenelse isundefined iserror isstring isinteger isreal isboolean islist int real string bool "  # noqa: SIM905
    "floor ceil ceiling round pow log quantize min max sum avg size member identicalmember "
    "strcat substr toupper tolower strcmp stricmp versioncmp interval".split()
)
# These give another answer each time, or build code that might.
_UNREPEATABLE_FUNCTIONS = frozenset({"time", "currenttime", "daytime", "random", "eval"})
# These come with htcondor2, which the agent keeps out of its main process.
_HTCONDOR_FUNCTIONS = re.compile(
    r"stringlist(?!sintersect).*|split(?!time).*|user(?:map|home)|.*(?:env|args|eachcontext|countmatches).*"
)
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt", "my", "target"})
# A comment could hide a quote from STRING; a lone "=" starts a nested ad, whose references we cannot see.
_READABLE = re.compile(
    r"(?:[\w \t\n!%&()*+,.:<>?^{|}~\[\]-]++|=(?:[?!]?=|(?<=[!<>]=))|/(?![/*]))*+", re.ASCII
)
_MY = re.compile(rf"({STRING.pattern})|(?<![\w.])my\.", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9](?<!\w.)[0-9]*+")
_NAME = re.compile(r"[a-z_]\w*+(?:(?<=\btarget)\.\w++)?(?:\s*+\()?", re.ASCII)

# An attribute's value by its name in lower case: None if the ad lacks it.
Lookup = Callable[[str], Value | None]


class NoValueError(Exception):
    """The expression is not safe to evaluate, or cannot be parsed."""


@dataclass(slots=True)
class Formula:
    """classad2 never frees some 500 bytes of each tree that it parses for Python. So a formula gets its own
    tree only once it has proved common. Until then, the ClassAd function `eval` parses it at each use."""

    text: str  # in the new syntax
    references: tuple[str, ...]
    tree: Any = None
    uses: int = 0

    def evaluate(self, scope: Any) -> Any:
        if self.tree is not None:
            return self.tree.eval(scope)
        self.uses += 1
        scope[_TEXT_ATTRIBUTE] = self.text
        result = _EVAL_TEXT.eval(scope)
        if self.uses >= _USES_WORTH_A_TREE and result is not classad2.Value.Error:
            self.tree = classad2.ExprTree(self.text)
        return result


def compile_formula(text: str, *, trusted: bool = False) -> Formula:
    """An administrator's expression is `trusted`: in the new syntax, and free to call more functions."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise NoValueError(f"it is longer than {MAX_EXPRESSION_LENGTH} characters")
    code = (STRING.sub(" ", text) if '"' in text else text).lower()
    references = _checked_references(_NUMBER.sub("0", code), trusted)
    if "my." in code:  # classad2 knows MY only in a process that has imported htcondor2
        text = _MY.sub(r"\1", text)
    if "\\" in text and not trusted:
        text = re.sub(r'\\(?!"(?!\Z))', r"\\\\", text)
    try:
        return Formula(text, references, classad2.ExprTree(text) if trusted else None)
    except Exception as error:  # the bindings raise several unrelated types
        raise NoValueError("it is not a ClassAd expression") from error


@lru_cache(maxsize=_MEMO_FORMULAS)
def _checked_references(code: str, trusted: bool) -> tuple[str, ...]:
    """`code` is without its strings and numbers, which is all that many jobs' expressions differ in."""
    if not _READABLE.fullmatch(code):
        raise NoValueError(f"it holds {_READABLE.sub('', code, 1)[0]!r} outside a string")
    references = []
    for word in _NAME.findall(code):
        name = word.rstrip("( \t\n")
        if name == "currenttime" or (name != word and name in _UNREPEATABLE_FUNCTIONS):
            raise NoValueError(f"{name} would give another value at each replay")
        if name != word and _HTCONDOR_FUNCTIONS.fullmatch(name):
            raise NoValueError(f"the agent does not have {name}, though it has regexp and regexps")
        if name == word and name not in _KEYWORDS and "." not in name:
            references.append(name)
        elif name != word and not trusted and name not in _HARMLESS_FUNCTIONS and name not in _KEYWORDS:
            raise NoValueError(f"it calls {name}")
    if len(references) > MAX_REFERENCES:
        raise NoValueError(f"it has more than {MAX_REFERENCES} references")
    return tuple(dict.fromkeys(references))


class Evaluator:
    """Evaluates expressions in one ad after another. Not for more than one thread."""

    def __init__(self) -> None:
        self._formulas: dict[str, Formula | None] = {}
        self._scope = classad2.ClassAd()
        self._lookup: Lookup = lambda name: None
        self._in_scope: dict[str, Any] = {}  # mostly left from earlier ads, and set again before each use
        self._known: dict[str, Any] = {}  # the values of this ad's expressions
        self._characters = 0  # in those

    def enter(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._known, self._characters = {}, 0
        if len(self._formulas) > _MEMO_FORMULAS:
            common = [(text, formula) for text, formula in self._formulas.items() if formula and formula.tree]
            self._formulas = dict(common[-_MEMO_FORMULAS // 2 :])
        if len(self._in_scope) > _MEMO_FORMULAS:
            for name in self._in_scope:
                del self._scope[name]
            self._in_scope.clear()

    def value(self, source: str | Formula, name: str = "") -> Value | None:
        """None if it is undefined, an error or not safe. Given its `name`, it is evaluated only once."""
        try:
            result: Value = self._known[name] if name in self._known else self._evaluate(source, 0)
        except NoValueError:
            return None
        if name:
            self._known[name] = result
        kind = type(result)  # undefined and error are of a subclass of int
        return result if kind in _SCALARS or (isinstance(result, float) and math.isfinite(result)) else None

    def _evaluate(self, source: str | Formula, depth: int) -> Any:
        formula = (self._formulas.get(source) or self._compile(source)) if isinstance(source, str) else source
        if formula is None or depth > MAX_REFERENCE_DEPTH:
            raise NoValueError
        known, in_scope = self._known, self._in_scope
        try:
            for name in formula.references:
                operand = known[name] if name in known else self._lookup(name)
                if type(operand) is not int:
                    operand = known[name] = self._operand(operand, depth)
                if in_scope.get(name) is not operand:
                    self._scope[name] = in_scope[name] = operand
            result = formula.evaluate(self._scope)
        except Exception as error:  # the bindings raise several unrelated types
            raise NoValueError from error
        if type(result) is str:
            self._characters += len(result)
            if self._characters > MAX_TEXT_OF_AN_AD:
                raise NoValueError
        return result

    def _operand(self, value: Any, depth: int) -> Any:
        if value is None:
            return classad2.Value.Undefined
        if isinstance(value, Expression):
            value = self._evaluate(value, depth + 1)
        if isinstance(value, int | float) or (type(value) is str and len(value) <= MAX_OPERAND_LENGTH):
            return value
        raise NoValueError

    def _compile(self, text: str) -> Formula | None:
        if text not in self._formulas and len(text) <= MAX_EXPRESSION_LENGTH:
            try:
                self._formulas[text] = compile_formula(text)
            except NoValueError:
                self._formulas[text] = None
        return self._formulas.get(text)
