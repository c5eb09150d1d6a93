"""Holds documents on disk until every output has them. Each index has a lane, so none stalls another."""

import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from shipper.delivery import frames
from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.delivery.lane import Lane, segment_path, segment_starts
from shipper.errors import ConfigError
from shipper.records import PERIODS, Document, Gap
from shipper.settings import Settings

# Backfill has lanes of its own, so that live records never queue behind it. Reports of gaps never give way.
Role = Literal["", "backfill", "gaps"]

_MEGABYTE = 1_000_000
_MAX_SEGMENT_BYTES = 8 * _MEGABYTE
_IDLE_LANE_SECONDS = 600
# For each kind alone, of the spool or of what is free on its disk. Neither a kind that is stuck
# nor a disk that others have filled must stop what can still be delivered.
_OWN_SHARE = 0.01
_WORTH = {kind: -rank for rank, kind in enumerate(PERIODS)}
_SNAPSHOTS = ("metrics", "pool")


class Spool:
    def __init__(
        self,
        settings: Settings,
        outputs: Mapping[str, Collection[str]],
        opened: Callable[[Lane], None],
        report: Callable[[Gap], None],
    ) -> None:
        """`outputs` names each output's kinds. `opened` is told of every lane, and `report` of every loss."""
        self._directory = settings.state_dir / "spool"
        self._directory.mkdir(mode=0o700, exist_ok=True)
        self._outputs, self._opened, self._report = outputs, opened, report
        self._max_bytes = settings.spool.max_megabytes * _MEGABYTE
        reserve = settings.spool.keep_free_megabytes
        usual_bytes = min(shutil.disk_usage(self._directory).total / 20, 2000 * _MEGABYTE)
        self._reserve_bytes = usual_bytes if reserve is None else reserve * _MEGABYTE
        self._checkpoints = Checkpoints(settings.state_dir)
        self._lanes: dict[str, Lane] = {}
        self._lock = threading.RLock()
        saved = _saved_lanes(self._checkpoints, report)
        for name, state in saved.items():
            if "cluster" not in outputs and state["cursors"].get("cluster", state["end"]) < state["end"]:
                raise ConfigError(
                    f"{self._directory / name} holds documents for a cluster, but no url is set. "
                    "Set it again, or use another --state-dir."
                )
        names = {*saved, *(path.name for path in self._directory.iterdir() if path.is_dir())}
        for name in sorted(name for name in names if name.partition("-")[0] in PERIODS):
            self._open(name, saved.get(name, {}))

    @property
    def lanes(self) -> list[Lane]:
        with self._lock:
            return list(self._lanes.values())

    @property
    def size_bytes(self) -> int:
        return sum(lane.size_bytes for lane in self.lanes)

    def append(self, documents: Iterable[Document], role: Role = "") -> None:
        """They are safe only after the next `commit`."""
        by_index = defaultdict(list)
        for document in documents:
            by_index[document.index].append(document)
        with self._lock:
            for index, batch in by_index.items():
                if any(batch[0].kind in kinds for kinds in self._outputs.values()):
                    name = f"{index}+{role}" if role else index
                    (self._lanes.get(name) or self._open(name, {})).append(batch)

    def make_room(self, kind: str, *, backfill: bool = False) -> bool:
        """Whether documents of `kind` may be added. Those of less worth are given up if need be.

        A file can wait where it is, so its kind never displaces itself. A snapshot displaces older ones.
        """
        with self._lock:
            own_bytes = min(self._max_bytes, self._free_bytes()) * _OWN_SHARE
            if backfill:
                return self._sizes()[kind] < own_bytes or not self._is_half_full()
            while (sizes := self._sizes())[kind] >= own_bytes and self._room_bytes(kind) <= 0:
                lesser = [
                    lane
                    for lane in self._lanes.values()
                    if lane.size_bytes and sizes[lane.kind] > own_bytes and _gives_way(lane, kind)
                ]
                freed_bytes = self._free_bytes() + sum(lane.size_bytes for lane in lesser)
                if not lesser or (kind not in _SNAPSHOTS and freed_bytes <= self._reserve_bytes):
                    return False
                lane = min(lesser, key=lambda lane: (_WORTH[lane.kind], lane.index))
                if gap := lane.give_up_oldest():
                    self._report(gap)
            return True

    def commit(self, *, last: bool = False) -> None:
        with self._lock:
            try:
                state = {name: lane.sync() for name, lane in self._lanes.items()}
                spent = [name for name in state if self._is_spent(self._lanes[name], state[name], last)]
                self._checkpoints.save("spool", {name: state[name] for name in state if name not in spent})
            except OSError:
                for lane in self._lanes.values():  # on a full disk, this is the only way to make room
                    lane.trim(everything=True)
                raise
            for name in spent:
                self._lanes.pop(name).close(remove=True)
            pressed = self._is_half_full()
            for name, lane in self._lanes.items():
                lane.trim(everything=pressed, up_to=min(state[name]["cursors"].values(), default=lane.end))

    def close(self) -> None:
        """Nothing is written after this: on a reload, the directory passes to another Spool."""
        with self._lock:
            self._outputs = {}
            while self._lanes:
                self._lanes.popitem()[1].close()

    def _is_spent(self, lane: Lane, state: Mapping[str, Any], last: bool) -> bool:
        idle = last or lane.role == "backfill" or time.monotonic() - lane.appended_at > _IDLE_LANE_SECONDS
        return idle and all(cursor == state["end"] for cursor in state["cursors"].values())

    def _sizes(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for lane in self._lanes.values():
            sizes[lane.kind] += lane.size_bytes
        return sizes

    def _is_half_full(self) -> bool:
        size_bytes = self.size_bytes
        return min(self._max_bytes - size_bytes, self._free_bytes() - self._reserve_bytes) <= size_bytes

    def _room_bytes(self, kind: str) -> float:
        sizes = self._sizes()
        others = sum(max(sizes[other], self._max_bytes * _OWN_SHARE) for other in PERIODS if other != kind)
        return min(self._max_bytes - others - sizes[kind], self._free_bytes() - self._reserve_bytes)

    def _free_bytes(self) -> int:
        with suppress(OSError):  # it may have been deleted, which the lanes report
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return shutil.disk_usage(self._directory).free

    def _open(self, name: str, saved: Mapping[str, Any]) -> Lane:
        outputs = [output for output, kinds in self._outputs.items() if name.partition("-")[0] in kinds]
        segment_bytes = int(min(_MAX_SEGMENT_BYTES, self._max_bytes / 20))
        lane = self._lanes[name] = Lane(self._directory / name, outputs, saved, segment_bytes, self._report)
        self._opened(lane)
        return lane


def undelivered(state_dir: Path, documents: Collection[Document]) -> set[str]:
    """The ids of those that wait for the cluster. It only reads, so an agent may be running."""
    saved = _saved_lanes(Checkpoints(state_dir), lambda gap: None)
    wanted, indices = {document.id for document in documents}, {document.index for document in documents}
    found: set[str] = set()
    for directory in (path for index in indices for path in state_dir.glob(f"spool/{index}*")):
        cursor = saved.get(directory.name, {}).get("cursors", {}).get("cluster", 0)
        for start in segment_starts(directory):
            with suppress(FileNotFoundError):
                for frame in frames.read(segment_path(directory, start), max(cursor - start, 0)):
                    found |= wanted.intersection(frame.ids())
    return found


def _saved_lanes(checkpoints: Checkpoints, report: Callable[[Gap], None]) -> dict[str, Any]:
    try:
        return checkpoints.load("spool") or {}
    except DamagedError as error:
        reason = f"{error}: all of the spool is sent again, but whether any is missing cannot be told"
        report(Gap("spool", reason, error.written_seconds, time.time()))
        return {}


def _gives_way(lane: Lane, kind: str) -> bool:
    return lane.role != "gaps" and (_WORTH[lane.kind] < _WORTH[kind] or lane.kind == kind in _SNAPSHOTS)
