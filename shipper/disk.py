"""Files that only the agent's user can read, and that survive a power cut."""

import os
from pathlib import Path


def private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def append(path: Path, data: bytes, *, durable: bool) -> None:
    """All of `data`, or none of it."""
    with open(path, "ab", buffering=0, opener=private) as file:
        size = file.tell()
        try:
            written = 0
            while written < len(data):
                written += file.write(data[written:])
            if durable:
                os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
    if durable and not size:
        sync(path.parent)


def sync(path: Path) -> None:
    """Of a file, or of a directory's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
