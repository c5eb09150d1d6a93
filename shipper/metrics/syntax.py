"""Cuts a file of definitions into ads, and finds the line and the cause where it cannot."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import classad2

from shipper.errors import ConfigError

MAX_FILE_BYTES = 4_000_000

STRING = r'"(?:(?>[^"\\]++|\\.))*+"'
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t\n\f\v]++|//[^\n]*+|/\*.*?\*/)|(?P<string>{STRING}|'[^'\n]*+')"""
    r"|\w++|/\*|.",
    re.DOTALL | re.ASCII,
)
_UNCLOSED = {
    '"': "this quote is never closed",
    "'": "this quote is never closed",
    "/*": "this comment never ends",
}


class Entry(NamedTuple):
    """One `[ ... ]` of a file."""

    path: Path
    line: int
    ad: Any
    lines: dict[str, int]  # of each keyword, in lower case

    def error(self, cause: str, keyword: str = "") -> ConfigError:
        return error_at(self.path, self.lines.get(keyword.lower(), self.line), cause)


def error_at(path: Path, line: int, cause: str) -> ConfigError:
    return ConfigError(f"{path}, line {line}: {cause}.")


def entries(path: Path) -> Iterator[Entry]:
    depth, line, statement = 0, 1, list[tuple[int, str]]()
    for token in _TOKEN.finditer(_text(path)):
        word = token[0]
        if token["blank"] or (word == "," and not depth):
            word = " "
        elif not token["string"] and (cause := _fault(word, depth)):
            raise _open_quote(path, statement) or error_at(path, line, cause)
        elif not depth:
            if word != "[":
                raise error_at(path, line, "a definition must start with [")
            entry = Entry(path, line, classad2.ClassAd(), {})
        if depth == 1 and word in (";", "]"):
            _add(entry, statement)
            statement = []
        elif depth and (statement or word != " "):
            statement.append((line, word))
        if depth == 1 and word == "]":
            yield entry
        depth += (word == "[") - (word == "]")
        line += token[0].count("\n")
    if depth:
        raise entry.error("this [ is never closed")


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the metric definitions in {path}: {error.strerror}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is too large for metric definitions: over {MAX_FILE_BYTES:,} bytes.")
    if "\0" in text:
        raise error_at(path, 1, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    return text


def _fault(word: str, depth: int) -> str:
    if word in "“”„‘’«»":  # noqa: RUF001
        return f'{word} is a curly quote; write a plain "'
    if not word.isascii():
        return f"U+{ord(word):04X} ({unicodedata.name(word, 'unnamed')}) is not allowed outside a string"
    if word == "#":
        return "a comment starts with // or /*, not with #"
    if word != "[" and not depth and word != "/*":
        return f"{word[:40]} is outside any [ ... ]"
    return _UNCLOSED.get(word, "")


def _open_quote(path: Path, statement: list[tuple[int, str]]) -> ConfigError | None:
    """A string that spans lines is the likely cause of whatever goes wrong after it."""
    line = next((line for line, word in statement if "\n" in word), None)
    return error_at(path, line, "a quote is not closed on this line") if line else None


def _add(entry: Entry, statement: list[tuple[int, str]]) -> None:
    if not statement:
        return
    line, text = statement[0][0], "".join(word for _, word in statement)
    try:
        parsed = classad2.ClassAd(f"[{text}]")
    except classad2.ClassAdException:
        code = re.sub(STRING, '""', text).partition("[")[0]
        if len(re.findall(r"\w\s*=(?![=?!])", code)) > 1:
            cause = "a ; is missing, or = stands where == was meant"
        else:
            cause = "this is not Keyword = expression"
        error = error_at(entry.path, line, f"{cause}: {text.strip()[:120]}")
        raise _open_quote(entry.path, statement) or error from None
    for keyword in parsed:
        entry.ad[keyword] = parsed.lookup(keyword)
        entry.lines[keyword.lower()] = line
