"""Finds a file and the backups that HTCondor has rotated it to."""

import os
import re
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

_TIME = r"\d{8}T\d{6}"
_BACKUP_SUFFIX = rf"(?:\.(?:old|\d+|{_TIME}))?"
_LISTING_TRIES = 5


def family(live: Path) -> list[tuple[Path, os.stat_result]]:
    """Oldest first, by modification time: backup names are in local time, which goes back in autumn."""
    found = _listing(live)
    for _ in range(_LISTING_TRIES):  # a listing can miss a file that is being renamed
        before, found = found, _listing(live)
        if _inodes(before) == _inodes(found):
            break
    return sorted(found.items(), key=lambda file: (file[0] == live, file[1].st_mtime_ns, file[0]))


def clock_went_back(older_name: str, newer_name: str) -> bool:
    """HTCondor goes by the time in the name, so it then deletes its newest backups and keeps older ones."""
    return newer_name < older_name and all(re.search(rf"\.{_TIME}$", n) for n in (older_name, newer_name))


def fingerprint(stat: os.stat_result) -> str:
    """Survives a rename. Changes if the file does, or if another takes its inode."""
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}"


def modified_seconds(fingerprint: str) -> float:
    return int(fingerprint.rpartition(":")[2]) / 1e9


def _listing(live: Path) -> dict[Path, os.stat_result]:
    belongs = re.compile(re.escape(live.name) + _BACKUP_SUFFIX).fullmatch
    found = {}
    with suppress(FileNotFoundError):
        for name in filter(belongs, os.listdir(live.parent)):  # noqa: PTH208 - a Path for each is slow
            with suppress(FileNotFoundError):
                stat = live.with_name(name).stat()
                if S_ISREG(stat.st_mode) or name == live.name:
                    found[live.with_name(name)] = stat
    return found


def _inodes(listing: dict[Path, os.stat_result]) -> dict[Path, int]:
    return {path: stat.st_ino for path, stat in listing.items()}
