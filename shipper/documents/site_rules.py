"""A site's rules for dropping, pseudonymising and deriving attributes."""

import fnmatch
import hmac
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from shipper.classads.expressions import Formula, NoValueError, compile_formula
from shipper.classads.names import custom_name
from shipper.classads.secrets import is_secret
from shipper.errors import ConfigError
from shipper.settings.attributes import Attributes

_MIN_KEY_BYTES = 16


class SiteRules:
    def __init__(self, rules: Attributes) -> None:
        self.hide_any = bool(rules.drop or rules.pseudonymise)
        self.derived = {custom_name(name): _formula(name, text) for name, text in rules.derive.items()}
        self._key = _key(rules) if rules.pseudonymise else b""
        self._drops = lru_cache(maxsize=4096)(_any_of(rules.drop).fullmatch)
        self._renames = lru_cache(maxsize=4096)(_any_of(rules.pseudonymise).fullmatch)

    def hides(self, name: str) -> bool:
        return bool(self._drops(name) or self._renames(name))

    def hide(self, fields: dict[str, Any]) -> None:
        """Change `fields` itself, but none of its values, which other documents may share."""
        for name, value in list(fields.items()):
            if self._drops(name):
                del fields[name]
            elif self._renames(name):
                if isinstance(value, str):
                    fields[name] = self.pseudonym(value)
                elif isinstance(value, list):
                    fields[name] = [self.pseudonym(str(item)) for item in value]
                else:  # a pseudonym is text, which this field cannot hold
                    del fields[name]

    def pseudonym(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()[:16]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(custom_name(text)) for text in patterns) or "(?!)", re.I)


def _formula(name: str, text: str) -> Formula:
    try:
        formula = compile_formula(text, trusted=True)
    except NoValueError as error:
        raise ConfigError(f"attributes.derive.{name} cannot be used, because {error}: {text}") from None
    if secret := next(filter(is_secret, formula.references), None):
        raise ConfigError(f"attributes.derive.{name} refers to {secret}, which never leaves the host")
    return formula


def _key(rules: Attributes) -> bytes:
    fix = "name a file made by `openssl rand -hex 32`"
    if rules.pseudonym_key_file is None:
        raise ConfigError(f"attributes.pseudonymise needs attributes.pseudonym_key_file: {fix}")
    try:
        key = rules.pseudonym_key_file.read_text("utf-8-sig").strip().encode()
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"attributes.pseudonym_key_file cannot be read ({error}): {fix}") from None
    if len(key) < _MIN_KEY_BYTES:
        raise ConfigError(f"attributes.pseudonym_key_file is shorter than {_MIN_KEY_BYTES} bytes: {fix}")
    return key
