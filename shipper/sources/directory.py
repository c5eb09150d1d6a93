"""Reads a directory in which HTCondor puts one finished file for each job."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from shipper import formats
from shipper.formats.format import Origin
from shipper.records import Document, Gap, Rejected
from shipper.settings import Settings
from shipper.sources import blocks
from shipper.sources.source import Location, Source

_FILE_PREFIX = "history."
_FILES_PER_BATCH = 200
# A file that arrives during a listing can be missed by it, so the mark stays behind the clock.
_OVERLAP_NS = 10 * 10**9
_RESCAN_SECONDS = 5
_REST_PER_SCAN_SECOND = 100


class Directory(Source):
    """Nothing is deleted, and there may be millions of files, so the position is a time of arrival."""

    def __init__(
        self,
        location: Location,
        origin: Origin,
        settings: Settings,
        since_seconds: float,
        saved: Mapping[str, Any],
    ) -> None:
        super().__init__(location)
        self._format = formats.named(location.format)
        self._converter = self._format.converter(replace(origin, name=_FILE_PREFIX), settings)
        self._mark_ns: int = (saved.get("position") or {}).get("mark_ns", int(since_seconds * 1e9))
        self._waiting: list[tuple[int, str]] = []  # newest first
        self._listed: set[tuple[int, str]] = set()
        self._listed_ns = self._mark_ns
        self._scanned_at, self._scan_seconds = -float("inf"), 0.0
        self._changed, self._error = False, ""
        self._started_ns = time.time_ns()

    @property
    def error(self) -> str:
        return self._error

    def look(self, *, changed: bool = False) -> None:
        self._changed |= changed
        began = time.monotonic()
        rest_seconds = max(
            self._scan_seconds * _REST_PER_SCAN_SECOND, 0 if self._changed else _RESCAN_SECONDS
        )
        if began - self._scanned_at < rest_seconds:
            return
        self._changed, now_ns = False, time.time_ns()
        self._mark_ns = min(self._mark_ns, now_ns - _OVERLAP_NS)  # the clock may have been set back
        try:
            found = self._arrivals()
        except OSError as error:
            self._error = str(error)
            return
        finally:
            self._scanned_at, self._scan_seconds = time.monotonic(), time.monotonic() - began
        self._waiting = sorted({*self._waiting, *(found - self._listed)}, reverse=True)
        self._listed, self._listed_ns, self._error = found, now_ns - _OVERLAP_NS, ""
        self._move_mark()

    def has_work(self, *, backfill: bool) -> bool:
        return (
            bool(self._waiting) and (self._waiting[-1 if backfill else 0][0] < self._started_ns) == backfill
        )

    def read(self, *, backfill: bool) -> list[Document | Rejected] | None:
        if backfill:
            files = [file for file in self._waiting[-_FILES_PER_BATCH:] if file[0] < self._started_ns]
        else:
            files = [file for file in self._waiting[:_FILES_PER_BATCH] if file[0] >= self._started_ns]
        records: list[Document | Rejected] = []
        done, deleted = set(), []
        for file in reversed(files):
            try:
                records += self._convert(self.location.path / file[1])
            except FileNotFoundError:  # the directory is for other consumers too, which delete
                deleted.append(file)
            except OSError as error:
                self._error = str(error)
                continue
            done.add(file)
        if deleted:
            reason = f"{len(deleted)} files, such as {deleted[0][1]!r}, were deleted unread"
            self.gaps.append(Gap(str(self.location.path), reason, deleted[0][0] / 1e9, deleted[-1][0] / 1e9))
        if not done:
            return None
        part = slice(-_FILES_PER_BATCH, None) if backfill else slice(_FILES_PER_BATCH)
        self._waiting[part] = [file for file in self._waiting[part] if file not in done]
        self._move_mark()
        self.last_record_seconds = max(done)[0] / 1e9
        return records

    def state(self) -> dict[str, Any]:
        return {"position": {"path": str(self.location.path), "mark_ns": self._mark_ns}}

    def progress(self) -> dict[str, Any]:
        return {"offset": None, "unread_bytes": None, "files_to_read": len(self._waiting)}

    def _arrivals(self) -> set[tuple[int, str]]:
        found = set()
        with os.scandir(self.location.path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    is_record = entry.name.startswith(_FILE_PREFIX) and entry.is_file()
                    if is_record and entry.stat().st_ctime_ns >= self._mark_ns:
                        found.add((entry.stat().st_ctime_ns, entry.name))
        return found

    def _move_mark(self) -> None:
        if self._listed:
            self._mark_ns = min(self._waiting[-1][0], self._listed_ns) if self._waiting else self._listed_ns

    def _convert(self, path: Path) -> list[Document | Rejected]:
        records: list[Document | Rejected] = []
        with path.open("rb") as file:
            for block in blocks.all_blocks(
                partial(os.pread, file.fileno()), self._format.boundary, final=True
            ):
                records += blocks.convert(self._converter, self._format.boundary, block)
        # HTCondor does not sync the file before it renames it.
        return records or [Rejected(f"{path.name!r} holds no record", "")]
