"""The logs of the daemons that this host runs."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from shipper.sources.htcondor_config import daemons, value

# The settings that name the logs of each daemon, and of those that it starts.
_KNOBS = {
    "MASTER": ("MASTER_LOG",),
    "SCHEDD": ("SCHEDD_LOG", "SCHEDD_AUDIT_LOG", "SHADOW_LOG", "GRIDMANAGER_LOG"),
    "COLLECTOR": ("COLLECTOR_LOG",),
    "NEGOTIATOR": ("NEGOTIATOR_LOG", "NEGOTIATOR_MATCH_LOG"),
    "STARTD": ("STARTD_LOG", "STARTER_LOG"),
}
_BACKUP_SUFFIX = re.compile(r"\.(?:old|\d{8}T\d{6})$")
# StarterLog.testing is what the startd's trial of a starter prints.
_NO_LOG = re.compile(r"\.(?:gz|bz2|xz|zst|lock|bak)$|-\d{8}$|~$|StarterLog\.testing$")


def log_files(condor: Mapping[str, str]) -> list[tuple[str, Path]]:
    """The format and live name of each, whether or not the file is there at the moment."""
    running = daemons(condor)
    running |= {"MASTER"} if running else set()
    formats: dict[Path, str] = {}
    for knob in (knob for daemon, knobs in _KNOBS.items() if daemon in running for knob in knobs):
        path = Path(value(condor, knob.partition("_")[0], knob).strip())
        # SYSLOG, 1> and 2> are not absolute, and /dev/shm is a place for real files.
        if path.is_absolute() and path.parent not in (Path("/"), Path("/dev"), Path("/dev/fd")):
            for live in _live_names(knob, path):
                formats.setdefault(live, "audit-log" if knob == "SCHEDD_AUDIT_LOG" else "daemon-log")
    return [(format, path) for path, format in formats.items()]


def _live_names(knob: str, path: Path) -> Iterator[Path]:
    if knob == "GRIDMANAGER_LOG":
        # Many sites end it in $(USERNAME), which was expanded for the user that read the configuration.
        with suppress(KeyError):
            path = path.with_name(path.name.removesuffix(f".{pwd.getpwuid(os.getuid()).pw_name}"))
        yield from _with_suffixes(path, set())
    elif knob == "STARTER_LOG":
        yield from _with_suffixes(path, {path.name})
    else:
        yield path


def _with_suffixes(base: Path, names: set[str]) -> Iterator[Path]:
    """One log for each user or slot. A user's name may hold dots, and end in a number."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        listed = os.listdir(base.parent)  # noqa: PTH208 - a Path for each is slow
        names |= {_BACKUP_SUFFIX.sub("", name) for name in listed if name.startswith(f"{base.name}.")}
    for name in sorted(names):
        stem, _, suffix = name.rpartition(".")
        if not (suffix.isdecimal() and stem in names) and not _NO_LOG.search(name):
            yield base.with_name(name)
