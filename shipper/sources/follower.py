"""Follows a file through its rotations. There is one follower for every kind of file."""

import os
import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from shipper import formats
from shipper.errors import InputError
from shipper.formats.format import Origin
from shipper.records import Document, Gap, Rejected
from shipper.settings import Settings
from shipper.sources import blocks, rotation
from shipper.sources.source import Location, Source
from shipper.sources.tail import Position, Tail

# A renamed file can still grow: shadows append to it without a lock.
SETTLE_SECONDS = 30

_RESCAN_SECONDS = 60
# An open file can be read to its end even after HTCondor has deleted it.
_MAX_OPEN_BACKUPS = 32
_NEARLY_FULL = 0.1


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
        self._format, self._origin, self._settings = formats.named(location.format), origin, settings
        state = saved.get("position") or {}
        # A bound such as "30d" must not move on at each start, past records that were never read.
        bound = state.get("since_seconds", since_seconds)
        self._since_seconds: float = min(bound, since_seconds) if settings.sources.since else bound
        self._tails = [
            self._tail(position) for position in msgspec.convert(state.get("files", []), list[Position])
        ]
        self._finished: set[str] = set(saved.get("finished") or ())
        if self._since_seconds < bound:
            self._finished.clear()
            for tail in self._tails:
                tail.position.offset = tail.position.witness = 0
        self._resumed = set(self._tails)
        self._scanned_at = -float("inf")
        self._live_inode: int | None = None
        self._behind_since: float | None = None
        self._faults: dict[object, str] = {}

    def look(self, *, changed: bool = False) -> None:
        try:
            try:
                inode = self.location.path.stat().st_ino
            except FileNotFoundError:
                inode = None
            if changed or inode != self._live_inode or time.monotonic() - self._scanned_at > _RESCAN_SECONDS:
                self._live_inode, self._scanned_at = inode, time.monotonic()
                self._scan()
            self._note("listing", None)
        except OSError as error:
            self._note("listing", error)
            self._scanned_at = -float("inf")

    def has_work(self, *, backfill: bool) -> bool:
        return any(tail.has_news() or self._has_settled(tail) for tail in self._open_tails(backfill))

    def read(self, *, backfill: bool) -> list[Document | Rejected] | None:
        for tail in self._open_tails(backfill):
            try:
                records = self._read(tail)
            except (OSError, InputError) as error:
                self._note(tail, error)
                continue
            if not backfill and not tail.has_news():
                self._behind_since = None
            if records is not None:
                if records and not backfill:
                    self.last_record_seconds = tail.position.last_seconds
                return [r for r in records if isinstance(r, Rejected) or not r.is_before(self._since_seconds)]
        return None

    def state(self) -> dict[str, Any]:
        files = msgspec.to_builtins([tail.position for tail in self._tails])
        position = {"path": str(self.location.path), "since_seconds": self._since_seconds, "files": files}
        return {"position": position, "finished": sorted(self._finished)}

    def progress(self) -> dict[str, Any]:
        live = next((tail for tail in self._tails if tail.position.name == self.location.path.name), None)
        unread = [size for tail in self._tails if (size := tail.unread_bytes())]
        is_behind = any(tail.has_news() and tail.unread_bytes() for tail in self._open_tails(backfill=False))
        self._behind_since = (self._behind_since or time.time()) if is_behind else None
        return {
            "offset": live and live.position.offset,
            "unread_bytes": sum(unread),
            "files_to_read": len(unread),
            "waiting_since_seconds": self._behind_since,
        }

    def release_deleted(self) -> None:
        for tail in list(self._tails):
            if tail.descriptor is None:
                continue
            stat, disk = tail.stat(), os.fstatvfs(tail.descriptor)
            tail.position.size = max(stat.st_size, tail.position.size)
            if not stat.st_nlink and disk.f_bavail < disk.f_blocks * _NEARLY_FULL:
                if stat.st_size > tail.position.offset:
                    self._gap("was deleted unread while the spool was full", tail, stat.st_mtime)
                self._forget(tail)

    def close(self) -> None:
        for tail in self._tails:
            tail.close()

    def _scan(self) -> None:
        known = list(self._tails)
        listed = [
            (path, stat)
            for path, stat in rotation.family(self.location.path)
            if stat.st_mtime >= self._since_seconds or path == self.location.path
        ]
        self._finished &= {rotation.fingerprint(stat) for _, stat in listed}
        unmatched = {tail.position.inode: tail for tail in known}
        present: list[Tail] = []
        before_seconds = 0.0
        for path, stat in listed:
            if rotation.fingerprint(stat) not in self._finished or stat.st_ino in unmatched:
                room = path == self.location.path or len(present) < _MAX_OPEN_BACKUPS
                tail = self._match(path, stat, unmatched, before_seconds or stat.st_mtime, room)
                if tail is None:  # renamed just now
                    self._scanned_at = -float("inf")
                    return
                present.append(tail)
            before_seconds = stat.st_mtime
        gone = [tail for tail in known if tail not in present]
        self._tails = [tail for tail in gone if tail.descriptor is not None] + present
        self._report_gaps(known, gone, [tail for tail in present if tail not in known])
        for tail in gone:
            if tail.descriptor is None:
                self._note(tail, None)
            tail.position.name = ""

    def _match(
        self, path: Path, stat: os.stat_result, unmatched: dict[int, Tail], before_seconds: float, room: bool
    ) -> Tail | None:
        """The tail that reads this file: one that we know, or a new one."""
        tail = unmatched.get(stat.st_ino)
        is_backup = path != self.location.path
        position = Position(path.name, stat.st_ino, stat.st_size, stat.st_mtime_ns, is_backup, before_seconds)
        unchanged = tail and (tail.position.size, tail.position.modified_ns) == (
            position.size,
            position.modified_ns,
        )
        # An inode proves nothing once its file is closed: the next new file may be given the same.
        if tail is None or (tail.descriptor is None and (room or not unchanged)):
            found = self._tail(position)
            try:
                if not found.open(path):
                    return None
                position.identity, position.sequence = found.head() or ("", None)
            except OSError as error:
                found.close()
                tail = tail or found
                self._note(tail, error)
            else:
                tail = self._adopt(found, unmatched)
                self._note(tail, None)
                if not room:
                    tail.close()
        if unmatched.get(tail.position.inode) is tail:
            del unmatched[tail.position.inode]
        tail.position.name = path.name
        return tail

    def _adopt(self, found: Tail, unmatched: dict[int, Tail]) -> Tail:
        """Go on where a closed tail of the same content stopped, even if the file has changed disks."""
        new = found.position
        same_inode = unmatched.get(new.inode)
        for tail in [same_inode, *unmatched.values()] if same_inode else unmatched.values():
            old = tail.position
            same = old.identity == new.identity if old.identity else tail is same_inode
            if same and tail.descriptor is None:
                del unmatched[old.inode]
                old.inode, tail.descriptor = new.inode, found.descriptor
                return tail
        return found

    def _report_gaps(self, known: list[Tail], gone: list[Tail], new: list[Tail]) -> None:
        live_name = self.location.path.name
        newest = known[-1] if known else None
        resumes_seconds = (
            new[0].first_seconds() if new and (gone or (newest and newest.position.sequence)) else None
        )
        for tail in gone:
            position = tail.position
            if tail.descriptor is None and position.name == live_name:
                self._gap("was rotated away or replaced while the agent was stopped", tail, resumes_seconds)
            elif tail.descriptor is None and position.offset < position.size:
                self._gap("was deleted before it could be read", tail, position.modified_ns / 1e9)
        if not newest or not new or newest.descriptor is None:
            return
        counted = [tail for tail in (newest, *new) if tail.position.sequence is not None]
        for earlier, later in pairwise(counted):
            if (missed := (later.position.sequence or 0) - (earlier.position.sequence or 0) - 1) > 0:
                reason = f"{missed} files were rotated away unread"
                self.gaps.append(
                    Gap(
                        str(self.location.path),
                        reason,
                        earlier.position.modified_ns / 1e9,
                        later.first_seconds(),
                    )
                )
        # The oldest backup is deleted first, so while ours exists none after it can be missing.
        if newest not in counted and newest in gone and new[0].position.name != live_name:
            reason = "was rotated so fast that files may have been deleted unread"
            self.gaps.append(
                Gap(str(self.location.path), reason, newest.stat().st_mtime, resumes_seconds or time.time())
            )

    def _read(self, tail: Tail) -> list[Document | Rejected] | None:
        position = tail.position
        if tail.has_news():
            if not tail.is_intact():
                if tail in self._resumed or position.offset < position.size:
                    self._gap("was truncated before all of it was read", tail, tail.first_seconds())
                tail.rewind()
            self._resumed.discard(tail)
            if not position.offset:
                formats.require(self.location.format, tail.bytes_at(blocks.START_BYTES, 0), position.name)
            self._note(tail, None)
            if (records := tail.read()) is not None:
                return records
        if not self._has_settled(tail):
            return None
        if (records := tail.read(final=True)) is None:
            self._finished.add(rotation.fingerprint(tail.stat()) if not tail.has_news() else "")
            self._forget(tail)
            if sum(other.descriptor is not None for other in self._tails) < min(len(self._tails), 8):
                self.look(changed=True)
        return records or []

    def _open_tails(self, backfill: bool) -> list[Tail]:
        return [
            tail for tail in self._tails if tail.position.backfill == backfill and tail.descriptor is not None
        ]

    def _has_settled(self, tail: Tail) -> bool:
        return tail.position.name != self.location.path.name and tail.quiet_seconds() >= SETTLE_SECONDS

    def _tail(self, position: Position) -> Tail:
        return Tail(position, self._format, self._origin, self._settings)

    def _forget(self, tail: Tail) -> None:
        tail.close()
        self._tails.remove(tail)
        self._note(tail, None)

    def _gap(self, what: str, tail: Tail, end_seconds: float | None) -> None:
        start_seconds = tail.position.last_seconds
        reason = f"{tail.position.name or 'a backup'} {what}"
        self.gaps.append(
            Gap(
                str(self.location.path), reason, start_seconds, max(end_seconds or time.time(), start_seconds)
            )
        )

    def _note(self, subject: object, error: Exception | None) -> None:
        if error is not None:
            self._faults[subject] = str(error)
        elif not self._faults.pop(subject, None):
            return
        self.error = next(iter(self._faults.values()), "")
