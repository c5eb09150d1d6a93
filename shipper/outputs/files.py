"""Rotating JSON-lines files, one series for each kind of document."""

import mmap
import os
import re
import shutil
import threading
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from shipper import disk
from shipper.errors import ConfigError, OutputError
from shipper.outputs.output import Output, Receipt
from shipper.records import PERIODS, Document
from shipper.settings import Settings
from shipper.settings.table import Table

_MEGABYTE = 1_000_000
_STAMP = "%Y%m%dT%H%M%SZ"
_FIRST_TO_GIVE_WAY = ("metrics", "logs", "pool")


class Options(Table):
    directory: Annotated[
        Path | None, Meta(description="Where the files go. Default: `documents` in the state directory.")
    ] = None
    kinds: Annotated[tuple[str, ...], Meta(description="The kinds to write.", min_length=1)] = tuple(PERIODS)
    file_megabytes: Annotated[float, Meta(description="The size at which a new file starts.", gt=0)] = 100
    keep_files: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Delete all but this many files of each kind. Default: keep all."),
    ] = None
    keep_free_megabytes: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="Wait while the disk has less free. Default: a tenth of it, at most 5,000."),
    ] = None


class Files(Output):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        self.kinds = [kind.lower() for kind in options.kinds]
        if unknown := [kind for kind in self.kinds if kind not in PERIODS]:
            raise ConfigError(f"outputs.files.kinds holds {unknown[0]!r}. Choose from {', '.join(PERIODS)}.")
        self._options = options
        self._directory = options.directory or settings.state_dir / "documents"
        self._newest: dict[str, Path] = {}
        self._lock = threading.Lock()

    def send(self, documents: Sequence[Document]) -> Receipt:
        kind = documents[0].kind
        lines = b"\n".join(document.body for document in documents) + b"\n"
        try:
            with self._lock:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                path = self._newest[kind] = self._file_with_room(kind, len(lines))
                self._delete_old_files(kind)  # first, since that may be what makes room on the disk
                self._check_room(kind, len(lines))
                disk.append(path, lines, durable=True)
        except OSError as error:
            raise OutputError(f"Cannot write in {self._directory} (outputs.files): {error}") from None
        return Receipt()

    def _check_room(self, kind: str, size_bytes: int) -> None:
        usage = shutil.disk_usage(self._directory)
        reserve = self._options.keep_free_megabytes
        if reserve is None:
            reserve = min(usage.total / _MEGABYTE / 10, 5000)
        if kind in _FIRST_TO_GIVE_WAY:
            reserve *= 2
        if usage.free - size_bytes < reserve * _MEGABYTE:
            raise OutputError(
                f"The disk of {self._directory} is nearly full: {usage.free / _MEGABYTE:,.0f} MB are free, "
                f"and {kind} must leave {reserve:,.0f} MB. "
                "Move old files away, or set keep_files or keep_free_megabytes in [outputs.files]."
            )

    def _file_with_room(self, kind: str, size_bytes: int) -> Path:
        newest = self._newest.get(kind) or max(self._series(kind), default=None)
        if newest and newest.exists():
            used_bytes = _drop_torn_line(newest)
            if not used_bytes or used_bytes + size_bytes <= self._options.file_megabytes * _MEGABYTE:
                return newest
        return self._start_file(kind, after=newest)

    def _start_file(self, kind: str, after: Path | None) -> Path:
        start = datetime.now(UTC)
        if after:  # names keep their order even if the clock goes back
            start = max(start, datetime.fromisoformat(after.stem.partition("-")[2]) + timedelta(seconds=1))
        path = self._directory / f"{kind}-{start:{_STAMP}}.jsonl"
        path.touch(mode=0o600)
        return path

    def _delete_old_files(self, kind: str) -> None:
        if self._options.keep_files:
            for old in self._series(kind)[: -self._options.keep_files]:
                old.unlink(missing_ok=True)

    def _series(self, kind: str) -> list[Path]:
        name = re.compile(rf"{kind}-\d{{8}}T\d{{6}}Z\.jsonl")
        return sorted(path for path in self._directory.iterdir() if name.fullmatch(path.name))


def _drop_torn_line(path: Path) -> int:
    """Return the size that is left. A torn line was never acknowledged, so its document comes again."""
    with path.open("r+b") as file:
        size_bytes = os.fstat(file.fileno()).st_size
        if not size_bytes:
            return 0
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            whole_bytes = content.rfind(b"\n") + 1
        if whole_bytes < size_bytes:
            file.truncate(whole_bytes)
            os.fsync(file.fileno())
        return whole_bytes


OUTPUT = Files
