"""Follows a file through its rotations. There is one follower for every kind of file."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from shipper import formats
from shipper.errors import ShipperError
from shipper.formats.format import Origin
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources import blocks
from shipper.sources.file_set import FileSet, RenamedError
from shipper.sources.source import Location, Source
from shipper.sources.tail import Position, Tail

# A renamed file can still grow: shadows append to it without a lock.
SETTLE_SECONDS = 30

_RESCAN_SECONDS = 60
_RETRY_SECONDS = 5
_NEARLY_FULL = 0.1
_MAX_OPEN_DELETED = 200  # a day of a busy schedd's history, and far fewer than a process may have open


class Follower(Source):
    def __init__(
        self,
        location: Location,
        origin: Origin,
        settings: Settings,
        since_seconds: float,
        saved: Mapping[str, Any],
    ) -> None:
        super().__init__(location)
        state = saved.get("position") or {}
        # A bound such as "30d" must not move on at each start, past records that were never read.
        bound = state.get("since_seconds", since_seconds)
        self._since_seconds: float = min(bound, since_seconds) if settings.sources.since else bound
        new_tail = partial(Tail, format=formats.named(location.format), origin=origin, settings=settings)
        positions = msgspec.convert(state.get("files", []), list[Position])
        self._files = FileSet(location.path, new_tail, positions, saved.get("finished") or ())
        if self._since_seconds < bound:
            self._files.finished.clear()
            for position in positions:
                position.offset = position.witness = 0
        self._is_first_scan = not state or self._since_seconds < bound
        self._unwatched = set(self._files.tails)  # these may have grown since their size was noted
        self._scanned_at = -float("inf")
        self._live_inode: int | None = None
        self._behind_since: float | None = None
        self._listing_error = ""

    @property
    def error(self) -> str:
        return self._listing_error or next((tail.error for tail in self._files.tails if tail.error), "")

    def look(self, *, changed: bool = False) -> None:
        try:
            inode = self.location.path.stat().st_ino
        except OSError:  # the scan tells a missing file from an unreadable one
            inode = None
        self._unwatched = {tail for tail in self._unwatched if not tail.is_open or tail.has_news()}
        rest_seconds = _RETRY_SECONDS if self.error else _RESCAN_SECONDS
        if changed or inode != self._live_inode or time.monotonic() - self._scanned_at > rest_seconds:
            try:
                self.gaps += self._files.scan(self._since_seconds)
                self._listing_error = ""
                for tail in self._files.tails if self._is_first_scan else ():
                    tail.position.old_bytes = tail.position.offset + tail.unread_bytes()
                self._is_first_scan = False
            except RenamedError:
                self._scanned_at = -float("inf")
                return
            except OSError as error:
                self._listing_error = str(error)
            self._live_inode, self._scanned_at = inode, time.monotonic()
            self._release([tail for tail in self._files.tails if tail.error])

    def has_work(self, *, backfill: bool) -> bool:
        return any(tail.has_news() or self._has_settled(tail) for tail in self._open_tails(backfill))

    def read(self, *, backfill: bool) -> list[Document | Rejected] | None:
        for tail in self._open_tails(backfill):
            try:
                records = self._read(tail)
            except (OSError, ShipperError) as error:
                tail.error = str(error)
                continue
            if not backfill and tail.is_open and not tail.has_news():
                self._behind_since = None
            if records is not None:
                if records and not backfill:
                    self.last_record_seconds = tail.position.last_seconds
                # A record that is appended later is never left out, though a job may have ended long before.
                since = self._since_seconds if tail.position.offset <= tail.position.old_bytes else 0
                return [r for r in records if isinstance(r, Rejected) or not r.is_before(since)]
        return None

    def state(self) -> dict[str, Any]:
        files = msgspec.to_builtins([tail.position for tail in self._files.tails])
        position = {"path": str(self.location.path), "since_seconds": self._since_seconds, "files": files}
        # In this order, a crash between the two only has files read again.
        return {"finished": sorted(self._files.finished), "position": position}

    def progress(self) -> dict[str, Any]:
        live = next((tail for tail in self._files.tails if self._is_live(tail)), None)
        unread = [size for tail in self._files.tails if (size := tail.unread_bytes())]
        is_behind = any(tail.has_news() and tail.unread_bytes() for tail in self._open_tails(backfill=False))
        self._behind_since = (self._behind_since or time.time()) if is_behind else None
        return {
            "offset": live and live.position.offset,
            "unread_bytes": sum(unread),
            "files_to_read": len(unread),
            "waiting_since_seconds": self._behind_since,
        }

    def release_deleted(self) -> None:
        self._unwatched = set(self._files.tails)
        self._release(self._files.tails)

    def close(self) -> None:
        for tail in self._files.tails:
            tail.close()

    def _release(self, stuck: list[Tail]) -> None:
        deleted = [tail for tail in stuck if tail.is_open and not tail.stat().st_nlink]
        while deleted and (len(deleted) > _MAX_OPEN_DELETED or deleted[0].free_share() < _NEARLY_FULL):
            self.gaps += self._files.unread(deleted[:1])
            self._files.drop(deleted.pop(0))

    def _read(self, tail: Tail) -> list[Document | Rejected] | None:
        position = tail.position
        if tail.has_news():
            if not tail.is_intact():
                if tail in self._unwatched or position.offset < position.size:
                    what = "was truncated before all of it was read"
                    self.gaps.append(self._files.gap(tail, what, tail.first_seconds()))
                tail.rewind()
            self._unwatched.discard(tail)
            if not position.offset:
                start = tail.bytes_at(blocks.START_BYTES, 0)
                formats.require(self.location.format, start, position.name or "a backup")
            records, tail.error = tail.read(), ""
            if records is not None:
                return records
        if not self._is_live(tail):
            tail.rest()
        if not self._has_settled(tail):
            return None
        records = tail.read(final=True)
        if records is None and not tail.has_news():
            self._files.finish(tail)
            self.look(changed=self._files.needs_opening())
        return records or []

    def _open_tails(self, backfill: bool) -> list[Tail]:
        return [tail for tail in self._files.tails if tail.is_open and tail.position.backfill == backfill]

    def _is_live(self, tail: Tail) -> bool:
        return tail.position.name == self.location.path.name

    def _has_settled(self, tail: Tail) -> bool:
        return not self._is_live(tail) and tail.quiet_seconds() >= SETTLE_SECONDS
