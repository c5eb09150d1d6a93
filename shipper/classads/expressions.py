"""Evaluates a job's expressions, which are another user's code, without letting them harm the agent.

`classad2` does the evaluating. It gets only short expressions of operators and harmless functions, and a
scope of small scalars: references are followed here, to a fixed depth.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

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
_NUMBERS = (int, float)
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
    r"(?:(?>[\w \t\n!%&()*+,.:<>?^{|}~\[\]-]++|=(?:[?!]?=|(?<=[!<>]=))|/(?![/*])))*+", re.ASCII
)
_MY = re.compile(rf"({STRING.pattern})|(?<![\w.])my\.", re.IGNORECASE)
_MY_WITHOUT_A_NAME = re.compile(r"\bmy\b(?!\.[a-z_])")
_NUMBER = re.compile(r"[0-9](?<!\w.)[0-9]*+")
_NAME = re.compile(r"[a-z_]\w*+(?:(?<=\btarget)\.\w++)?(?:\s*+\()?", re.ASCII)

Ad = TypeVar("Ad")


class NoValueError(Exception):
    """The expression is not safe to evaluate, or cannot be parsed."""


@dataclass(slots=True, eq=False)
class Formula:
    """classad2 never frees some 500 bytes of each tree that it parses for Python. So a formula gets its own
    tree only once it has proved common. Until then, the ClassAd function `eval` parses it at each use."""

    text: str  # in the new syntax
    references: tuple[str, ...]
    tree: Any = None
    uses: int = 0

    def parse_and_evaluate(self, scope: Any) -> Any:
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
    if _MY_WITHOUT_A_NAME.search(code):  # MY["Owner"] is a reference that we cannot follow
        raise NoValueError("MY is not followed by a name")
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


class Evaluator(Generic[Ad]):
    """Evaluates expressions in one ad after another. Not for more than one thread.

    `lookup` gives an attribute's value by its name in lower case: None if the ad lacks it.
    """

    def __init__(self, lookup: Callable[[Ad, str], Value | None]) -> None:
        self._lookup = lookup
        self._formulas: dict[str, Formula | None] = {}
        self._scope = classad2.ClassAd()
        self._in_scope: dict[str, Any] = {}  # mostly left from earlier ads, and set again before its use
        self._current: set[str] = set()  # those that are set for this ad
        self._tried_at: dict[str, int] = {}  # a depth. What failed there would fail again, or deeper
        self._characters = 0  # in this ad's results

    def values(self, ad: Ad, expressions: Mapping[str, str | Formula]) -> dict[str, Value]:
        """The results, by the same keys, but for those that are undefined, an error or not safe."""
        self._current, self._tried_at, self._characters = set(), {}, 0
        if len(self._formulas) > _MEMO_FORMULAS or len(self._in_scope) > _MEMO_FORMULAS:
            self._forget()
        results = {}
        for key, source in expressions.items():
            try:
                result = self._evaluate(ad, source, 0)
            except Exception:  # the bindings raise several unrelated types
                continue
            kind = type(result)  # undefined and error are of a subclass of int
            if kind in _SCALARS or (kind is float and math.isfinite(result)):
                results[key] = result
        return results

    def _evaluate(self, ad: Ad, source: str | Formula, depth: int) -> Any:
        formula = (self._formulas.get(source) or self._compile(source)) if isinstance(source, str) else source
        for name in formula.references:
            if name not in self._current:
                if name in self._tried_at and depth >= self._tried_at[name]:
                    raise NoValueError
                self._tried_at[name] = depth
                operand = self._lookup(ad, name)
                if type(operand) is not int:
                    operand = self._operand(ad, operand, depth)
                if self._in_scope.get(name) is not operand:
                    self._scope[name] = self._in_scope[name] = operand
                self._current.add(name)
        result = (
            formula.tree.eval(self._scope)
            if formula.tree is not None
            else formula.parse_and_evaluate(self._scope)
        )
        if type(result) is str:
            self._characters += len(result)
            if self._characters > MAX_TEXT_OF_AN_AD:
                raise NoValueError
        return result

    def _operand(self, ad: Ad, value: Any, depth: int) -> Any:
        if value is None:
            return classad2.Value.Undefined
        if type(value) is Expression and depth < MAX_REFERENCE_DEPTH:
            value = self._evaluate(ad, value, depth + 1)
        if isinstance(value, _NUMBERS) or (type(value) is str and len(value) <= MAX_OPERAND_LENGTH):
            return value
        raise NoValueError

    def _compile(self, text: str) -> Formula:
        if text not in self._formulas and len(text) <= MAX_EXPRESSION_LENGTH:
            self._formulas[text] = None  # and so it stays, if it is refused
            formula = self._formulas[text] = compile_formula(text)
            return formula
        raise NoValueError

    def _forget(self) -> None:
        common = [(text, formula) for text, formula in self._formulas.items() if formula and formula.tree]
        self._formulas = dict(common[-_MEMO_FORMULAS // 2 :])
        for name in self._in_scope:
            del self._scope[name]
        self._in_scope.clear()
