"""Whether HTCondor writes the files, the agent can read them, and they are kept for long enough."""

import os
import stat
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import classad2

from shipper import formats
from shipper.doctor.finding import Finding, from_error
from shipper.errors import InputError
from shipper.settings import Settings
from shipper.sources import blocks, discovery, htcondor_config, rotation
from shipper.sources.source import Location

_LEAST_HOURS = 2
_ADVISED_HOURS = 24
_TURN_ON = "Copy deploy/50-condor-shipper.conf to /etc/condor/config.d/ and run condor_reconfig."


class _Knobs(NamedTuple):
    file: str
    size: str
    backups: str
    default_bytes: int
    default_backups: int


_KNOBS = {
    "history": _Knobs("HISTORY", "MAX_HISTORY_LOG", "MAX_HISTORY_ROTATIONS", 20 << 20, 2),
    "startd_history": _Knobs("STARTD_HISTORY", "MAX_HISTORY_LOG", "MAX_HISTORY_ROTATIONS", 20 << 20, 2),
    "epoch_history": _Knobs(
        "JOB_EPOCH_HISTORY", "MAX_EPOCH_HISTORY_LOG", "MAX_EPOCH_HISTORY_ROTATIONS", 20 << 20, 2
    ),
    "event_log": _Knobs("EVENT_LOG", "EVENT_LOG_MAX_SIZE", "EVENT_LOG_MAX_ROTATIONS", 1_000_000, 1),
}


def check(settings: Settings, condor: Mapping[str, str]) -> Iterator[Finding]:
    locations, off = discovery.discover(settings, condor)
    if not locations and not condor and not settings.pool.collectors:
        text = "There is nothing to ship: HTCondor's configuration was not found."
        yield Finding("htcondor", "problem", text, "Set CONDOR_CONFIG, or name the files in [sources].")
        return
    for name, group in groupby(locations, lambda location: location.name):
        places = list(group)
        is_named = getattr(settings.sources, name) is not None
        faults = [fault for place in places if (fault := _fault(place, is_named))]
        yield from faults
        if not faults:
            yield Finding(name, "ok", _describe(places))
            yield from filter(None, (_retention(place, condor) for place in places))
    for name, reason in off:
        if reason.startswith("HTCondor's ") and condor and name != "history_dir":
            yield _unset(name, reason.partition(". ")[0], {location.name for location in locations})


def _unset(name: str, reason: str, followed: set[str]) -> Finding:
    is_vital = name == "event_log" or (name == "history" and "history_dir" not in followed)
    level: Literal["problem", "warning"] = "problem" if is_vital else "warning"
    fix = _TURN_ON
    if name in ("history", "startd_history", "daemon_log"):
        fix = "Give it a file in HTCondor's configuration, and restart HTCondor."
    without = f"To do without, set {name} = [] in [sources]."
    return Finding(name, level, f"{reason}, so nothing is shipped from it.", f"{fix} {without}")


def _describe(places: list[Location]) -> str:
    if len(places) > 1:
        return f"{len(places)} files can be read, such as {places[0].path}."
    path = places[0].path
    if path.exists():
        return f"{path} can be read."
    # The bindings' defaults are those of their own version, which may be newer than the daemons'.
    is_new = places[0].name in ("epoch_history", "audit_log")
    return (
        f"HTCondor has not written {path} yet." + is_new * " Old versions need 50-condor-shipper.conf for it."
    )


def _fault(location: Location, is_named: bool) -> Finding | None:
    name, live = location.name, location.path
    try:
        if name == "history_dir":
            paths = [path for path in live.iterdir() if path.name.startswith("history.")][:1]
        else:
            paths = [path for path, _ in rotation.family(live)]
        if not paths and name != "history_dir" and (is_named or not live.parent.is_dir()):
            fix = f"Correct {name} in [sources]." if is_named else "Start HTCondor, or correct its settings."
            return Finding(name, "problem", f"{live} does not exist.", fix)
        for path in paths:
            _try(location, path)
    except PermissionError as error:
        return Finding(
            name,
            "problem",
            f"{error.filename} cannot be read by uid {os.geteuid()}: {error.strerror}.",
            "Let the agent's user read the file and list its directory, as by adding it to their group.",
        )
    except OSError as error:
        return Finding(name, "problem", f"{live} cannot be read: {error.strerror}.", "Correct the path.")
    except InputError as error:
        return from_error(name, error)
    return None


def _try(location: Location, path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is not a plain file. Name the file that HTCondor writes.")
        with path.open("rb") as file:
            start = file.read(blocks.BLOCK_BYTES)
    except FileNotFoundError:  # rotated just now
        return
    if location.name != "history_dir":
        formats.require(location.format, start, str(path))


def _retention(location: Location, condor: Mapping[str, str]) -> Finding | None:
    """How long a record stays in the files, at the rate at which they have been filling."""
    knobs = _KNOBS.get(location.name)
    if not knobs:
        return None
    daemon = "STARTD" if location.name == "startd_history" else "SCHEDD"
    names = (knobs.file, knobs.size, knobs.backups, "MAX_EVENT_LOG")
    condor = {name: htcondor_config.value(condor, daemon, name) for name in names}
    if Path(condor[knobs.file]) != location.path:
        return None
    size_bytes = number(condor, knobs.size, knobs.default_bytes)
    if size_bytes < 0:
        size_bytes = number(condor, "MAX_EVENT_LOG", knobs.default_bytes)
    backups = number(condor, knobs.backups, knobs.default_backups)
    files = [status for _, status in rotation.family(location.path)]
    # The oldest was last written when the next began.
    written_bytes = sum(file.st_size for file in files[1:])
    # Just after a first rotation, there is too little to tell a rate by.
    if not size_bytes or not backups or not files or written_bytes <= files[0].st_size / 10:
        return None
    hourly_bytes = written_bytes / max(files[-1].st_mtime - files[0].st_mtime, 1) * 3600
    hours = size_bytes * backups / hourly_bytes
    span = f"{hours:,.0f} hours" if hours >= 2 else f"{hours * 60:.0f} minutes"
    text = f"At {hourly_bytes / 1e6:,.1f} MB an hour, {location.path} and its backups keep {span}."
    if hours >= _LEAST_HOURS:
        return Finding("retention", "ok", text)
    needed = hourly_bytes * _ADVISED_HOURS
    return Finding(
        "retention",
        "problem",
        f"{text} If the agent is stopped for longer, records are lost.",
        f"Raise {knobs.size} (now {size_bytes}) or {knobs.backups} (now {backups}), "
        f"as deploy/50-condor-shipper.conf does. A day needs {needed / 1e6:,.0f} MB.",
    )


def number(condor: Mapping[str, str], knob: str, default: int) -> int:
    """HTCondor takes an expression wherever it takes a number."""
    try:
        value = classad2.ExprTree(condor.get(knob) or str(default)).eval()
    except classad2.ClassAdException:
        return default
    return int(value) if type(value) in (int, float) else default
