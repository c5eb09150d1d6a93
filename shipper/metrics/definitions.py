"""Finds and reads the definitions in force: the stock ones, and the site's with its GANGLIAD_* settings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import classad2

from shipper.errors import ConfigError
from shipper.metrics.definition import Definition, define
from shipper.metrics.syntax import entries
from shipper.settings.pool import Pool

STOCK = Path(__file__).with_name("stock")

# What editors and package managers leave beside a file. HTCondor passes over these too.
_LEFTOVER = re.compile(r"[.#].*|.*(~|\.rpm(save|new)|\.dpkg-\w+|\.swp|\.bak|\.cfsaved)")
_NOT_OF_AN_EXECUTE_NODE = (
    'MyType != "Machine" && (MyType != "DaemonMaster" || isUndefined(STARTD_StartTime)'
    " || !isUndefined(SCHEDD_StartTime ?: COLLECTOR_StartTime ?: NEGOTIATOR_StartTime))"
)


def load(settings: Pool, condor: Mapping[str, str]) -> list[Definition]:
    paths = settings.definitions
    if paths is None:
        directory = condor.get("GANGLIAD_METRICS_CONFIG_DIR")
        paths = (Path(directory),) if directory and Path(directory).is_dir() else ()
    verbosity = _verbosity(condor) if settings.verbosity is None else settings.verbosity
    site = [definition for definition in _read(paths, condor) if definition.verbosity <= verbosity]
    # Else a site's own CpusInUse would be added to the stock one.
    taken = {definition.name for definition in site}
    stock = _read([STOCK], {}) if settings.stock else ()
    return [definition for definition in stock if definition.name not in taken] + site


def _read(paths: Iterable[Path], condor: Mapping[str, str]) -> Iterator[Definition]:
    defaults = {
        keyword: _knob(condor, f"GANGLIAD_DEFAULT_{keyword}") for keyword in ("CLUSTER", "MACHINE", "IP")
    }
    wanted = _knob(condor, "GANGLIAD_REQUIREMENTS")
    per_node = condor.get("GANGLIAD_PER_EXECUTE_NODE_METRICS", "true").lower() not in ("false", "f", "0")
    for path in _files(paths):
        for entry in entries(path):
            if not entry.ad:
                continue
            if (defined := define(entry))[0].scope != "pool":
                yield from defined
                continue
            for keyword, default in defaults.items():
                if default and keyword not in entry.ad:
                    entry.ad[keyword] = classad2.ExprTree(default)
            for definition in define(entry):
                more = [wanted, "" if per_node or definition.aggregate else _NOT_OF_AN_EXECUTE_NODE]
                yield replace(definition, requirements=(*filter(None, more), *definition.requirements))


def _files(paths: Iterable[Path]) -> Iterable[Path]:
    """Each once, however often it is named: its sums would double."""
    found: list[Path] = []
    try:
        for path in paths:
            inside = (file for file in sorted(path.iterdir()) if file.is_file()) if path.is_dir() else None
            found += [file for file in inside if not _LEFTOVER.fullmatch(file.name)] if inside else [path]
    except OSError as error:
        raise ConfigError(f"Cannot read the metric definitions in {path}: {error.strerror}.") from None
    return {path.resolve(): path for path in found}.values()


def _knob(condor: Mapping[str, str], name: str) -> str:
    try:
        return repr(classad2.ExprTree(condor[name])) if condor.get(name) else ""
    except classad2.ClassAdException:
        raise ConfigError(f"HTCondor's {name} is not a ClassAd expression: {condor[name]}") from None


def _verbosity(condor: Mapping[str, str]) -> int:
    verbosity = classad2.ExprTree(_knob(condor, "GANGLIAD_VERBOSITY") or "0").eval()
    if type(verbosity) is not int:
        raise ConfigError(
            f"HTCondor's GANGLIAD_VERBOSITY is not a whole number: {condor['GANGLIAD_VERBOSITY']}"
        )
    return verbosity
