"""Keeps what cannot be delivered, each with its reason, in files that `ship` replays."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import orjson

from shipper import disk
from shipper.records import Document, Rejected

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def directory(state_dir: Path) -> Path:
    return state_dir / "dead-letters"


def count(state_dir: Path) -> int:
    return sum(1 for _ in _lines(state_dir))


def ids(state_dir: Path) -> set[str]:
    found = set()
    for line in _lines(state_dir):
        with suppress(ValueError, KeyError, TypeError):
            found.add(orjson.loads(line)["id"])
    return found


def _lines(state_dir: Path) -> Iterator[bytes]:
    for path in directory(state_dir).glob("*.jsonl"):
        # One may be moved away just now, or be from a `ship` that root ran.
        with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            yield from file


class DeadLetters:
    """Each process writes a file of its own, so that a replay never reads what it is adding."""

    def __init__(self, state_dir: Path, writer: str) -> None:
        self.path = directory(state_dir) / f"{writer}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.jsonl"
        self.count = 0
        self._lock = threading.Lock()

    def add(self, source: str, letters: Sequence[Rejected | tuple[Document, str]]) -> None:
        """They are on disk when this returns."""
        if not letters:
            return
        entries = [_entry(letter) for letter in letters]
        common = {"dead_letter_format": FORMAT_VERSION, "time": datetime.now(UTC), "source": source}
        lines = b"".join(orjson.dumps(common | entry, option=orjson.OPT_APPEND_NEWLINE) for entry in entries)
        with self._lock:
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            disk.append(self.path, lines, durable=True)
            self.count += len(letters)
        log.warning("%s: %d set aside in %s: %s", source, len(letters), self.path, entries[0]["reason"])


def _entry(letter: Rejected | tuple[Document, str]) -> dict[str, object]:
    if isinstance(letter, Rejected):
        return {"reason": letter.reason, "text": letter.text}
    document, reason = letter
    reason = reason.encode(errors="replace").decode()  # a server may cut its message inside a character
    return {
        "reason": reason,
        "index": document.index,
        "id": document.id,
        "document": orjson.Fragment(document.body),
    }
