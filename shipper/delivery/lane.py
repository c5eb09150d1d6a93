"""The spool's queue for one index: appended to at one end, and read by each output at its own pace."""

import shutil
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shipper import disk
from shipper.delivery import frames
from shipper.records import Document, Gap

BATCH_BYTES = 2 * 2**20

_FRAME_BYTES = 2**20
_QUICK_LEVEL = 3
# For what a commit finds held. A day's outage consists of such frames, and small ones compress badly.
_THOROUGH_LEVEL = 10


class Parcel(NamedTuple):
    """Documents, and the range of the lane that they came from."""

    start: int
    end: int
    documents: list[Document]


class Lane:
    """A position counts bytes from the lane's beginning, and each segment is named for its first."""

    def __init__(
        self,
        directory: Path,
        outputs: Collection[str],
        saved: Mapping[str, Any],
        segment_bytes: int,
        report: Callable[[Gap], None],
    ) -> None:
        self.directory = directory
        self.index, _, self.role = directory.name.partition("+")
        self.kind = self.index.partition("-")[0]
        self.closed = False
        self.appended_at = time.monotonic()
        self._segment_bytes, self._report = segment_bytes, report
        self._changed = threading.Condition()
        self._starts = segment_starts(directory)
        self._unsynced: set[Path] = set()
        # Kept back until an output asks or the agent commits: in an outage, frames grow and compress well.
        self._held: list[Document] = []
        self._held_bytes, self._held_seconds = 0, 0.0
        self._reported_to = 0
        first = self._starts[0] if self._starts else saved.get("end", 0)
        self.cursors = {name: saved.get("cursors", {}).get(name, first) for name in outputs}
        self._waiting_since: dict[str, float] = dict(saved.get("waiting_since_seconds", {}))
        self.end = self._recover(saved.get("end", first))
        self._appendable = False  # a segment that an earlier process wrote is left as it is

    def append(self, documents: Sequence[Document]) -> None:
        with self._changed:
            self._held_seconds = self._held_seconds if self._held else time.time()
            self._held += documents
            self._held_bytes += sum(len(document.body) for document in documents)
            self.appended_at = time.monotonic()
            for name in self.cursors:
                self._waiting_since.setdefault(name, self._held_seconds)
            if self._held_bytes >= _FRAME_BYTES:
                with suppress(OSError):  # `sync` tries again, and tells
                    self._write_held()
            self._changed.notify_all()

    def sync(self) -> dict[str, Any]:
        """Make all that was appended durable, and return the state to save."""
        with self._changed:
            self._write_held(_THOROUGH_LEVEL)
            unsynced, self._unsynced = self._unsynced, set()
            state = {
                "end": self.end,
                "cursors": dict(self.cursors),
                "waiting_since_seconds": dict(self._waiting_since),
            }
        try:
            for path in unsynced:
                with suppress(FileNotFoundError):
                    disk.sync(path)
        except OSError:
            with self._changed:
                self._unsynced |= unsynced
            raise
        return state

    def wait(self, output: str) -> bool:
        """Until there is something for `output`. False once the lane is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._held or self.cursors[output] < self.end)
            return not self.closed

    def take(self, output: str, end: int | None = None) -> Parcel:
        """The next documents for `output`: a batch, or those before `end`."""
        with self._changed:
            start = position = self.cursors[output]
            if start == self.end:
                self._write_held()
            documents: list[Document] = []
            size, last_seconds = 0, self._waiting_since.get(output)
            for frame in self._frames(start):
                if size >= BATCH_BYTES if end is None else frame.start >= end:
                    break
                if not documents:
                    self._waiting_since[output] = frame.read_seconds
                self._note_damage(position, frame.start, last_seconds, frame.read_seconds)
                taken = frame.documents(self.index)
                documents += taken
                size += sum(len(document.body) for document in taken)
                position, last_seconds = frame.end, frame.read_seconds
            else:
                self._note_damage(position, end or self.end, last_seconds, time.time())
                position = self.end
            return Parcel(start, end or position, documents)

    def acknowledge(self, output: str, end: int) -> None:
        with self._changed:
            self.cursors[output] = max(self.cursors[output], end)
            if self.cursors[output] == self.end:
                self._waiting_since.pop(output, None)
                if self._held:
                    self._waiting_since[output] = self._held_seconds

    def backlog(self, output: str) -> tuple[int, float | None]:
        """The bytes that `output` has yet to take, and when the oldest of them were read."""
        with self._changed:
            return self.end - self.cursors[output] + self._held_bytes, self._waiting_since.get(output)

    @property
    def size_bytes(self) -> int:
        return self.end - next(iter(self._starts), self.end)

    def trim(self, *, everything: bool, up_to: int | None = None) -> None:
        """Delete the segments that all outputs have taken. The newest stays, unless `everything`."""
        with self._changed:
            taken = min(self.cursors.values(), default=self.end) if up_to is None else up_to
            while self._starts and self._end_of_first() <= taken and (everything or len(self._starts) > 1):
                self._delete_first()

    def give_up_oldest(self) -> Gap | None:
        """Delete the oldest segment, and say what was undelivered in it."""
        with self._changed:
            end, taken = self._end_of_first(), min(self.cursors.values(), default=self.end)
            lost = [frame for frame in self._frames(taken, before=end) if frame.start < end]
            if not lost:
                self._note_damage(taken, end, None, time.time())
            behind = " and ".join(name for name, cursor in self.cursors.items() if cursor < end)
            self.cursors = {name: max(cursor, end) for name, cursor in self.cursors.items()}
            self._delete_first()
            for name in self.cursors:
                self.acknowledge(name, end)
        if not lost:
            return None
        count = sum(frame.count_of_documents for frame in lost)
        reason = (
            f"the spool was full: {count} documents of {self.index} were given up before {behind} took them"
        )
        return Gap("spool", reason, lost[0].read_seconds, lost[-1].read_seconds, count)

    def close(self, *, remove: bool = False) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        if remove:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _recover(self, durable_end: int) -> int:
        """Past `durable_end` a torn frame is no loss, since no checkpoint has passed its records."""
        end = max([durable_end, *self._starts[-1:], *self.cursors.values()])
        for frame in self._frames(end):
            end = frame.end
            self._unsynced.add(self._path(self._starts[-1]))
        return end

    def _frames(self, position: int, before: float = float("inf")) -> Iterator[frames.Frame]:
        for start in self._starts[max(bisect_right(self._starts, position) - 1, 0) :]:
            if start >= before:
                return
            with suppress(FileNotFoundError):
                for frame in frames.read(self._path(start), max(position - start, 0)):
                    yield frame._replace(start=start + frame.start, end=start + frame.end)

    def _note_damage(self, start: int, end: int, start_seconds: float | None, end_seconds: float) -> None:
        if end > max(start, self._reported_to):
            self._reported_to = end
            reason = f"{end - start} bytes of {self.directory} are damaged or missing"
            self._report(Gap("spool", reason, start_seconds or end_seconds, end_seconds))

    def _write_held(self, level: int = _QUICK_LEVEL) -> None:
        while self._held and not self.closed:
            size, count = 0, 0
            while count < len(self._held) and size < 2 * _FRAME_BYTES:
                size, count = size + len(self._held[count].body), count + 1
            self._write(frames.encode(self._held[:count], self._held_seconds, level))
            self._held, self._held_bytes = self._held[count:], self._held_bytes - size

    def _write(self, frame: bytes) -> None:
        if not self._continues_last_segment():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path(self.end).unlink(missing_ok=True)  # it could hold only a torn frame
            self._starts = [*(start for start in self._starts if start != self.end), self.end]
            self._unsynced |= {self.directory, self.directory.parent}
            self._appendable = True
        path = self._path(self._starts[-1])
        disk.append(path, frame, durable=False)
        self._unsynced.add(path)
        self.end += len(frame)

    def _continues_last_segment(self) -> bool:
        if not self._starts or not self._appendable or self.end - self._starts[-1] >= self._segment_bytes:
            return False
        try:
            return self._path(self._starts[-1]).stat().st_size == self.end - self._starts[-1]
        except FileNotFoundError:
            return False

    def _end_of_first(self) -> int:
        return self._starts[1] if len(self._starts) > 1 else self.end

    def _delete_first(self) -> None:
        self._path(self._starts.pop(0)).unlink(missing_ok=True)

    def _path(self, start: int) -> Path:
        return segment_path(self.directory, start)


def segment_path(directory: Path, start: int) -> Path:
    return directory / f"{start:020}.frames"


def segment_starts(directory: Path) -> list[int]:
    return sorted(int(path.stem) for path in directory.glob("*.frames") if path.stem.isdecimal())
