"""Finds each setting's value: flag, else variable, else configuration file, else default."""

import difflib
import os
import re
import time
import tomllib
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, tzinfo
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import inspect

from shipper.errors import ConfigError
from shipper.settings import Settings, secrets
from shipper.settings.attributes import Attributes
from shipper.settings.table import Table
from shipper.settings.urls import parse_url

DEFAULT_FILE = Path("/etc/condor-shipper/config.toml")

_VARIABLE_PREFIX = "CONDOR_SHIPPER_"
_SOURCE_FLAGS = ("sources__history", "sources__event_log", "pool__collectors")
_TOML_WORDS = {
    "`object`": "a table",
    "`array`": "a list",
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
}

AnyTable = TypeVar("AnyTable", bound=Table)


def load(path: Path | None = None, **flags: Any) -> Settings:
    """A flag is named for its key, as `url` or `sources__history`. None and () mean that it was not given."""
    path = file_in_use(path)
    tree = _read(path) if path else {}
    if any(flags.get(source) for source in _SOURCE_FLAGS):
        flags["sources__discover"] = False
    _refuse_misspelt_variables()
    origins: dict[str, str] = {}
    for key, kind in _keys(Settings).items():
        given = flags.get(key.replace(".", "__"))
        if given not in (None, ()):
            origins[key] = "the command line"
        elif given := os.environ.get(_variable(key)):
            origins[key] = _variable(key)
        else:
            continue
        if isinstance(given, str) and _is_list(kind):
            given = [item.strip() for item in given.split(",") if item.strip()]
        _table_of(key, tree)[key.rpartition(".")[2]] = given
    tree.setdefault("state_dir", _default_state_dir())
    settings = convert(tree, Settings, str(path), origins)
    checks: dict[str, Callable[[], object]] = {
        "url": lambda: [parse_url(url) for url in settings.url],
        "timezone": lambda: settings.timezone and zone(settings),
        "sources.since": lambda: since_seconds(settings),
        "attributes.drop": lambda: _check_names(settings.attributes.drop),
        "attributes.pseudonymise": lambda: _check_names(settings.attributes.pseudonymise),
        "attributes.pin": lambda: _check_names(settings.attributes.pin),
        "attributes.derive": lambda: _check_derived(settings.attributes.derive),
    }
    for key, check in checks.items():
        try:
            check()
        except ConfigError as error:
            raise ConfigError(f"{origins.get(key, path)}: {error}") from None
    return settings


def file_in_use(path: Path | None) -> Path | None:
    if path is None and (named := os.environ.get(_variable("config"))):
        return Path(named)
    # A directory that we may not search hides the file: say so, rather than run without it.
    hidden = DEFAULT_FILE.parent.is_dir() and not os.access(DEFAULT_FILE.parent, os.X_OK)
    return path or (DEFAULT_FILE if hidden or DEFAULT_FILE.exists() else None)


def convert(
    tree: dict[str, Any], table: type[AnyTable], origin: str, origins: dict[str, str] | None = None
) -> AnyTable:
    """Check a table's values. An error names the key, and its entry in `origins` or else `origin`."""
    known = _keys(table)
    for key, kind in known.items():
        branch, name = _table_of(key, tree), key.rpartition(".")[2]
        if isinstance(branch.get(name), str) and _is_list(kind):
            branch[name] = [branch[name]]
        elif isinstance(branch.get(name), date):  # TOML's own dates need no quotes
            branch[name] = branch[name].isoformat()
    try:
        return msgspec.convert(tree, table, strict=False, dec_hook=_path)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        key = re.sub(r"\[.*|`", "", where)
        if unknown := re.search(r"unknown field `(.*)`", problem):
            key = f"{key}.{unknown[1]}".lstrip(".")
            problem = _unknown_key(key, list(known))
        elif key == "prefix" and "regex" in problem:
            problem = "prefix: use lower-case letters, digits, and _ . - after the first"
        elif wrong := re.fullmatch("Invalid enum value (.*)", problem):
            problem = f"{key}: {wrong[1]} is not one of {', '.join(_choices(known[key]))}"
        else:
            for word, plain in _TOML_WORDS.items():
                problem = problem.replace(" | null", "").replace(word, plain)
            problem = f"{key}: {problem[0].lower()}{problem[1:]}" if key else problem
        raise ConfigError(f"{(origins or {}).get(key, origin)}: {problem}") from None


def zone(settings: Settings) -> tzinfo:
    import tzlocal

    try:
        return ZoneInfo(settings.timezone) if settings.timezone else tzlocal.get_localzone()
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        name = repr(settings.timezone) if settings.timezone else f"of this host ({error})"
        raise ConfigError(
            f"The time zone {name} is unknown. Set timezone to one such as Europe/Paris."
        ) from None


def since_seconds(settings: Settings) -> float:
    text = (settings.sources.since or "").strip()
    if age := re.fullmatch(r"(\d{1,6}) ?([hdw])", text.lower()):
        return time.time() - int(age[1]) * {"h": 3600, "d": 86400, "w": 604800}[age[2]]
    try:
        moment = datetime.fromisoformat(text) if text else datetime.fromtimestamp(0, UTC)
    except ValueError:
        raise ConfigError(
            f"since: {text!r} is neither a date, as 2026-01-31, nor an age, as 12h or 30d."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or zone(settings)).timestamp()


def _keys(table: type[Table]) -> dict[str, inspect.Type]:
    """Each setting's type, by its dotted key."""
    description = inspect.type_info(table)
    assert isinstance(description, inspect.StructType)
    kinds: dict[str, inspect.Type] = {}
    for field in description.fields:
        kind = field.type.type if isinstance(field.type, inspect.Metadata) else field.type
        if isinstance(kind, inspect.StructType) and issubclass(kind.cls, Table):
            kinds |= {f"{field.name}.{key}": inner for key, inner in _keys(kind.cls).items()}
        else:
            kinds[field.name] = kind
    return kinds


def _table_of(key: str, tree: dict[str, Any]) -> dict[str, Any]:
    """Something else in a table's place is left for `convert` to refuse."""
    parent = key.rpartition(".")[0]
    table = tree.setdefault(parent, {}) if parent else tree
    return table if isinstance(table, dict) else {}


def _variable(key: str) -> str:
    return _VARIABLE_PREFIX + key.replace(".", "_").upper()


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        problem = f"{error.strerror}. Check the path and its rights."
    except UnicodeError:
        problem = "not UTF-8 text. Save it as UTF-8."
    except (ValueError, RecursionError) as error:
        fix = 'Write key = "text", 5000, true or false, with straight quotes and plain spaces'
        if str(error).startswith("Cannot"):
            fix = "Give each key and each [table] once"
        problem = f"not TOML: {error}. {fix}."
    raise ConfigError(f"{path}: {problem}")


def _refuse_misspelt_variables() -> None:
    """One that is like none of ours may be another program's: Kubernetes sets some for a service."""
    variables = [*map(_variable, [*_keys(Settings), "config"]), *secrets.VARIABLES]
    known = [variable.removeprefix(_VARIABLE_PREFIX) for variable in variables]
    for variable in sorted(os.environ.keys() - variables):
        if variable.upper().startswith(_VARIABLE_PREFIX):
            name = variable.upper().removeprefix(_VARIABLE_PREFIX)
            lacks_table = [other for other in known if other.partition("_")[2] == name]
            if close := lacks_table or difflib.get_close_matches(name, known, n=1, cutoff=0.8):
                raise ConfigError(f"unknown variable {variable}. Did you mean {_VARIABLE_PREFIX}{close[0]}?")


def _check_names(names: Collection[str]) -> None:
    """A rule that can match no attribute would let out what it was meant to withhold."""
    for name in names:
        if not re.fullmatch(r"[\w*?\[\]!-]+", name):
            raise ConfigError(
                f"{name!r} in [attributes] is not the name of one attribute. "
                'Write each as condor_q -long does, and several as ["Args", "Arguments"].'
            )


def _check_derived(names: Collection[str]) -> None:
    """A line added at the end of the file lands in its last table."""
    if misplaced := set(names).intersection(Attributes.__struct_fields__):
        raise ConfigError(f"{min(misplaced)} is a setting. It goes in [attributes], not [attributes.derive].")
    _check_names(names)


def _unknown_key(key: str, known: list[str]) -> str:
    name = key.lower().replace("-", "_")
    elsewhere = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
    tables = {other.partition(".")[0] for other in known}
    close = elsewhere or difflib.get_close_matches(name, [*known, *tables], n=1)
    if not close:
        return f"unknown key {key}. Remove it; docs/configuration.md lists the keys."
    above = " It goes above the first [table]." if "." in key and "." not in close[0] else ""
    return f"unknown key {key}. Did you mean {close[0]}?{above}"


def _is_list(kind: inspect.Type) -> bool:
    choices = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return any(isinstance(choice, inspect.VarTupleType | inspect.ListType) for choice in choices)


def _choices(kind: inspect.Type) -> list[str]:
    kind = kind.value_type if isinstance(kind, inspect.DictType) else kind
    return sorted(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []


def _path(kind: type, value: Any) -> Path:
    if not isinstance(value, str | Path) or not str(value):
        raise TypeError("Expected a path in quotes")
    if isinstance(value, str) and ("*" in value or "$(" in value):  # the agent would wait for such a file
        raise ValueError("A path cannot hold * or $(...). Write each one out.")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError("That home directory is unknown. Give a full path.") from None


def _default_state_dir() -> Path:
    system = Settings().state_dir
    if os.geteuid() == 0 or system.exists():
        return system
    try:
        return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "condor-shipper").expanduser()
    except RuntimeError:  # a container's user may have no home
        return system
