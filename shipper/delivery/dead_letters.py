"""Keeps what cannot be delivered, each with its reason, in files that `ship` replays."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import orjson

from shipper import disk
from shipper.errors import OutputError
from shipper.records import Document, Gap, Rejected

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_MIN_BYTES, _MAX_BYTES = 1_000_000, 200_000_000
_SHARE_OF_FREE_DISK = 0.1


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


def _log_loss(gap: Gap) -> None:
    log.error("%s: %s", gap.source, gap.reason)


class DeadLetters:
    """Each process writes a file of its own, so that a replay never reads what it is adding."""

    def __init__(self, state_dir: Path, writer: str, report: Callable[[Gap], None] = _log_loss) -> None:
        self.path = directory(state_dir) / f"{writer}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.jsonl"
        self.count = self.given_up = 0  # the first includes the second
        self._report = report
        self._lock = threading.Lock()

    def add(self, source: str, letters: Sequence[Rejected | tuple[Document, str]]) -> None:
        """They are on disk when this returns, if there is room.

        If not, documents are to stay where they are, so OutputError is raised. Texts are given up and
        reported: they cannot be replayed, and waiting for them would stop the reading of good records.
        """
        if not letters:
            return
        entries = [_entry(letter) for letter in letters]
        common = {"dead_letter_format": FORMAT_VERSION, "time": datetime.now(UTC), "source": source}
        lines = b"".join(orjson.dumps(common | entry, option=orjson.OPT_APPEND_NEWLINE) for entry in entries)
        with self._lock:
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            first, reason = letters[0], entries[0]["reason"]
            if self._has_room(for_jobs=not isinstance(first, Rejected) and first[0].kind == "jobs"):
                disk.append(self.path, lines, durable=True)
                log.warning("%s: %d set aside in %s: %s", source, len(letters), self.path, reason)
            elif isinstance(first, Rejected):
                what = (
                    f"{self.path.parent} is full: {len(letters)} unreadable records were given up ({reason})"
                )
                self._report(Gap(source, what, time.time(), time.time(), len(letters)))
                self.given_up += len(letters)
            else:
                raise OutputError(
                    f"{self.path.parent} is full. Move its files elsewhere, so that what is refused can be "
                    f"set aside: {reason}"
                )
            self.count += len(letters)

    def _has_room(self, *, for_jobs: bool) -> bool:
        """The second half is kept for jobs."""
        used_bytes = 0
        for path in self.path.parent.glob("*.jsonl"):
            with suppress(FileNotFoundError):
                used_bytes += path.stat().st_size
        share_bytes = (shutil.disk_usage(self.path.parent).free + used_bytes) * _SHARE_OF_FREE_DISK
        return used_bytes < min(max(share_bytes, _MIN_BYTES), _MAX_BYTES) / (1 if for_jobs else 2)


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
