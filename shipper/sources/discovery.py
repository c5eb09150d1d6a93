"""Decides which files to follow, from the settings and from HTCondor's configuration."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from shipper.settings import Settings
from shipper.sources import htcondor_config, rotation
from shipper.sources.log_files import log_files
from shipper.sources.source import Location


class _Kind(NamedTuple):
    format: str
    documents: str
    knob: str
    daemon: str  # that must run here for the knob to mean anything


_KINDS = {
    "history": _Kind("history", "jobs", "HISTORY", "SCHEDD"),
    "history_dir": _Kind("dump", "jobs", "PER_JOB_HISTORY_DIR", "SCHEDD"),
    "epoch_history": _Kind("epoch-history", "runs", "JOB_EPOCH_HISTORY", "SCHEDD"),
    "startd_history": _Kind("startd-history", "slotruns", "STARTD_HISTORY", "STARTD"),
    "event_log": _Kind("events", "events", "EVENT_LOG", "SCHEDD"),
    "audit_log": _Kind("audit-log", "logs", "SCHEDD_AUDIT_LOG", "SCHEDD"),
    "daemon_log": _Kind("daemon-log", "logs", "LOG", ""),
}


class Off(NamedTuple):
    name: str
    reason: str


def read_htcondor(settings: Settings) -> Mapping[str, str]:
    """A broken HTCondor configuration is an error only where the sources are to be found in it."""
    return htcondor_config.read() if settings.sources.discover else htcondor_config.read_if_possible()


def discover(settings: Settings, condor: Mapping[str, str]) -> tuple[list[Location], list[Off]]:
    found: list[Location] = []
    off = []
    for name, kind in _KINDS.items():
        paths = getattr(settings.sources, name)
        reason = f"sources.{name} is empty"
        if paths is None and not (reason := _why_off(name, settings, condor)):
            paths = list(_configured(name, condor))
        absolute = dict.fromkeys(Path(os.path.abspath(path)) for path in paths or ())  # noqa: PTH100
        found += [Location(name, kind.format, kind.documents, path) for path in absolute]
        if not paths:
            off.append(Off(name, reason or f"HTCondor's {kind.knob} names no file"))
    return found, off


def history_locations(settings: Settings) -> list[Location]:
    condor = read_htcondor(settings) if settings.sources.history is None else {}
    return [location for location in discover(settings, condor)[0] if location.name == "history"]


def history_files(settings: Settings) -> list[Path]:
    return [path for location in history_locations(settings) for path, _ in rotation.family(location.path)]


def _why_off(name: str, settings: Settings, condor: Mapping[str, str]) -> str:
    kind = _KINDS[name]
    if not settings.sources.discover:
        return "it is not named, and discovery is off"
    if not condor:
        return "HTCondor's configuration was not found. Set CONDOR_CONFIG"
    daemons = htcondor_config.daemons(condor)
    if kind.daemon and daemons and kind.daemon not in daemons:
        return f"this host runs no {kind.daemon.lower()}"
    if name == "history_dir" and (settings.sources.history or _values(_KINDS["history"], condor)):
        return "the history file holds the same jobs"
    if not _values(kind, condor) and name != "history_dir":
        return f"HTCondor's {kind.knob} is not set. deploy/50-condor-shipper.conf sets it"
    return ""


def _configured(name: str, condor: Mapping[str, str]) -> Iterator[Path]:
    kind = _KINDS[name]
    if kind.documents == "logs":
        yield from (path for format, path in log_files(condor) if format == kind.format)
    else:
        yield from (Path(path) for path in _values(kind, condor) if path != os.devnull)


def _values(kind: _Kind, condor: Mapping[str, str]) -> list[str]:
    writers = (kind.daemon, "SHADOW") if kind.documents in ("runs", "events") else (kind.daemon,)
    return [value for writer in writers if (value := htcondor_config.value(condor, writer, kind.knob))]
