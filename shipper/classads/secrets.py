"""What must never leave the host: some attributes whole, and tokens inside any text."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, count
from typing import Any

from shipper.classads.values import Expression

MASK = "***"

_MAX_REMEMBERED_LENGTH = 20_000
_NUMBERS = (int, bool, float)

_CREDENTIAL = (
    r"(?:token|secret|password|passwd|passphrase|credentials?|signature|authz"
    r"|(?:api|access|secret|private|auth|account|session)[_-]?key(?:[_-]?id)?)"
)
_ATTRIBUTE = (
    r"(?:\w{0,60}environment\d?|(?:pre|post|job|orig_?|\w{0,60}_(?:pre|post))?env(?:delim)?"
    r"|\w{0,60}claimid(?:s|list)?|capability|\w{0,60}transferkey|_condor_priv\w{0,60}"
    r"|ec\d(?:keypair|userdata)(?:file)?|azure(?:admin\w+|authfile|customdata)"
    r"|gce(?:account|authfile|jsonfile|metadata(?:file)?)|keystore\w{0,60}|glideincredentialidentifier)"
)
_SECRET_NAME = re.compile(rf"{_ATTRIBUTE}|[\w.]*{_CREDENTIAL}", re.IGNORECASE)

_WORD = r"""(?:\\?"[^"]*+"|'[^']*+'|[^\s"'&]++)"""
# Each pattern is tried only on text that holds one of its hints. Group 1 is what stays.
# None may tell one digit from another: logs are tried once for all lines that differ only in digits.
_PATTERNS = [
    ("://", r"(://)[^\s/\"'?#]+(?=@)"),
    (">#", r"(>#\d++#\d++#)(?!\.\.\.)(?:\[[^\]\[]*+\])?[^\s,\"']*+"),
    ("eyj", r"(?<![\w-])()eyJ[\w-]{5,}+\.[\w-]{5,}+(?:\.[\w-]*+)?"),
    ("bearer |authorization", r"(\bbearer +(?!token\b)"
        r"|authorization[\"']?\s?[:=]\s?[\"']?(?:basic|token|apikey) +)[\w.~+/=-]{6,}+"),
    ("token|secret|pass|credential|sig|authz|key", rf"({_CREDENTIAL}(?:=(?![=?!])"
        rf"|\\?[\"']?: ?(?=\\?[\"'])| = (?=\\?\")|: (?=[\w.~+/-]{{16}}))|[?&](?:sig|key)=){_WORD}"),
    ("token|secret|pass|credential|authz|key",
        rf"((?<![\w-])--?[\w-]{{0,40}}{_CREDENTIAL}'? ++)(?!-){_WORD}"),
    ("-u |--user", r"((?<![\w-])(?:-u|--user)[ =]['\"]?[^\s:]{1,100}+:)(?!\d+\b)[^\s\"']++"),
    ("gho_|ghp_|ghs_|ghu_|github_pat_|glpat-|hf_|sk-|akia|xox",
        r"(?<![\w-])()(?-i:(?:gh[opsu]_|hf_)[A-Za-z0-9]{30,}+|(?:github_pat_|glpat-|xox[abp]-)[\w-]{20,}+"
        r"|sk-(?:[a-z]++-[\w-]{40,}+|[A-Za-z0-9]{32,}+)|AKIA[A-Z0-9]{16})"),
    ("env|claimid|capability|key|_priv|userdata|azure|gce|credential",
        rf"((?<!\w){_ATTRIBUTE}(?:\\? =\\? (?![\d.]+\b(?!=))|=(?=\\?\")))[^\n]*+"),
    # As HTCondor's daemons log them.
    ("key|cookie=", r"(\btranskey=|KEYPRINTF: \[\d+\] |SECMAN: Cookie=)\S++"),
    ("env", r"((?:\bNew env|Invalid \w+_ENV|\b(?:and|job) environment): )[^\n]*+"),
    ("token", r"((?:token with payload|Token Issued:) )\{[^\n]*+"),
]  # fmt: skip
_MASKS = [(frozenset(hints.split("|")), re.compile(pattern, re.IGNORECASE)) for hints, pattern in _PATTERNS]
_HINTS = tuple({hint for hints, _ in _MASKS for hint in hints})
_ANY_HINT = re.compile("|".join(sorted(_HINTS)))


def is_secret(name: str, value: object = "") -> bool:
    """A number is no secret, whatever its name: a GPU has a Capability too."""
    return _is_secret_name(name) and not isinstance(value, _NUMBERS)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.fullmatch(name) is not None


def mask(text: str) -> str:
    lower = text.lower()
    if _ANY_HINT.search(lower):
        found = [hint for hint in _HINTS if hint in lower]
        for hints, pattern in _MASKS:
            if not hints.isdisjoint(found):
                text = pattern.sub(rf"\1{MASK}", text)
    return text


def suspects(lines: str) -> Sequence[int]:
    """A quick test for the lines that may hold a secret. No hint has a digit, and the texts of a cluster's
    jobs differ in little else."""
    if len(lines) > _MAX_REMEMBERED_LENGTH:
        return range(lines.count("\n") + 1)
    return _lines_with_hints(lines.encode().translate(None, b"0123456789"))


@lru_cache(maxsize=256)
def _lines_with_hints(lines: bytes) -> Sequence[int]:
    return (*compress(count(), map(_has_hint, lines.split(b"\n"))),)


@lru_cache(maxsize=1024)
def _has_hint(text: bytes) -> bool:
    return _ANY_HINT.search(text.decode().lower()) is not None


@lru_cache(maxsize=1024)
def _mask_short(text: str) -> str:
    return mask(text) if suspects(text) else text


def mask_recurring(text: str) -> str:
    """For text that is likely to come again."""
    return _mask_short(text) if len(text) < 2000 else mask(text)


def scrub(value: Any) -> Any:
    """A list or nested ad as plain data, with no secret at any depth."""
    if isinstance(value, str):
        return None if isinstance(value, Expression) and value == "undefined" else str(mask(value))
    if isinstance(value, list):
        return [scrub(item) for item in value]
    if isinstance(value, dict):
        scrubbed = {}
        for name, item in value.items():
            if type(item) in _NUMBERS:
                scrubbed[name] = item
            elif not _is_secret_name(name):
                scrubbed[name] = scrub(item)
        return scrubbed
    return value
