"""Keeps track of a file and its backups as they are renamed and deleted, and tells when some were missed."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

from shipper.records import Gap
from shipper.sources import rotation
from shipper.sources.tail import Position, Tail

# An open file can be read to its end even after HTCondor has deleted it.
_MAX_OPEN_BACKUPS = 32
_TOO_FAST = "the file was rotated so fast that some may have been deleted unread"


class RenamedError(Exception):
    """A file was rotated between its listing and its opening."""


class FileSet:
    def __init__(
        self,
        live: Path,
        new_tail: Callable[[Position], Tail],
        positions: Iterable[Position],
        finished: Iterable[str],
    ) -> None:
        self.live = live
        self.tails = [new_tail(position) for position in positions]  # oldest first
        self.finished = set(finished)  # fingerprints of the backups that have been read to their end
        self._new_tail = new_tail

    def finish(self, tail: Tail) -> None:
        self.finished.add(rotation.fingerprint(tail.stat()))
        self.drop(tail)

    def drop(self, tail: Tail) -> None:
        tail.close()
        self.tails.remove(tail)

    def needs_opening(self) -> bool:
        is_open = [tail.is_open for tail in self.tails]
        return not all(is_open) and sum(is_open) < _MAX_OPEN_BACKUPS // 4

    def scan(self, since_seconds: float) -> list[Gap]:
        listed = [
            (path, stat)
            for path, stat in rotation.family(self.live)
            if stat.st_mtime >= since_seconds or path == self.live
        ]
        still_finished = self.finished & {rotation.fingerprint(stat) for _, stat in listed}
        for tail in self.tails:
            if tail.is_open:
                tail.identify()
        # The inode of a closed file proves nothing: the next new file may be given the same.
        known = {tail for tail in self.tails if tail.is_open or tail.position.identity}
        was_stopped = any(not tail.is_open for tail in self.tails[-1:])
        present: list[Tail] = []
        try:
            present.extend(self._match(listed, still_finished))
        except RenamedError:
            for tail in set(present).difference(self.tails):
                tail.close()
            raise

        listed_tails = set(present)
        gone = [tail for tail in self.tails if tail not in listed_tails]
        gaps = self.unread(tail for tail in gone if not tail.is_open and tail.position.name != self.live.name)
        if self.tails:
            new = [tail for tail in present if tail not in known]
            all_replaced = bool(known or self.finished) and not still_finished and known.isdisjoint(present)
            gaps += self._gaps_after_newest(new, all_replaced or self._lost_track(present), was_stopped)
        elif self.finished and not still_finished and present and present[0].position.name != self.live.name:
            start_seconds = max(map(rotation.modified_seconds, self.finished))
            gaps.append(Gap(str(self.live), _TOO_FAST, start_seconds, present[0].first_seconds()))
        for tail in gone:
            tail.position.name = ""
        self.tails = [tail for tail in gone if tail.is_open] + present
        self.finished = still_finished
        for tail in self.tails:
            if tail.is_open and tail.position.name != self.live.name:
                tail.measure()
        return gaps

    def gap(self, tail: Tail, what: str, end_seconds: float | None = None) -> Gap:
        start_seconds = tail.position.last_seconds
        reason = f"{tail.position.name or 'a backup'} {what}"
        return Gap(str(self.live), reason, start_seconds, max(end_seconds or time.time(), start_seconds))

    def unread(self, deleted: Iterable[Tail]) -> list[Gap]:
        what = "was deleted before it could be read"
        return [self.gap(tail, what, tail.modified_seconds()) for tail in deleted if tail.unread_bytes()]

    def _match(self, listed: list[tuple[Path, os.stat_result]], finished: set[str]) -> Iterator[Tail]:
        """For each file that is still to be read, the tail that reads it: one that we know, or a new one."""
        unmatched = {tail.position.inode: tail for tail in self.tails}
        count, before_seconds = 0, 0.0
        for path, stat in listed:
            is_backup = path != self.live
            if rotation.fingerprint(stat) not in finished or stat.st_ino in unmatched:
                position = Position(
                    path.name,
                    stat.st_ino,
                    stat.st_size,
                    stat.st_mtime_ns,
                    is_backup,
                    before_seconds or stat.st_mtime,
                )
                tail = self._tail_of(
                    path, position, unmatched, keep_open=count < _MAX_OPEN_BACKUPS or not is_backup
                )
                if unmatched.get(stat.st_ino) is tail:
                    del unmatched[stat.st_ino]
                tail.position.name = path.name
                count += 1
                yield tail
            before_seconds = stat.st_mtime

    def _tail_of(self, path: Path, new: Position, unmatched: dict[int, Tail], *, keep_open: bool) -> Tail:
        by_inode = unmatched.get(new.inode)
        if by_inode and (
            by_inode.is_open or (not keep_open and by_inode.position.modified_ns == new.modified_ns)
        ):
            return by_inode
        found = self._new_tail(new)
        try:
            if not found.open(path):
                raise RenamedError
        except OSError as error:
            found = by_inode or found
            found.error = str(error)
            return found
        for tail in chain([by_inode] if by_inode else [], unmatched.values()):
            old = tail.position
            if not tail.is_open and (old.identity == new.identity if old.identity else tail is by_inode):
                del unmatched[old.inode]
                tail.take_over(found)
                found = tail
                break
        if not keep_open:
            found.close()
        return found

    def _lost_track(self, present: list[Tail]) -> bool:
        """The oldest backup is deleted first, so while the newest file that we knew exists, later ones do."""
        newest = self.tails[-1]
        if newest not in present:
            return True
        later = present[present.index(newest) + 1 :]
        return any(
            tail not in self.tails and rotation.clock_went_back(newest.position.name, tail.position.name)
            for tail in later
        )

    def _gaps_after_newest(self, new: list[Tail], lost_track: bool, was_stopped: bool) -> Iterator[Gap]:
        newest = self.tails[-1]
        counted = [tail for tail in dict.fromkeys([newest, *new]) if tail.position.sequence is not None]
        if was_stopped and lost_track:
            what = "was rotated away or replaced while the agent was stopped"
            yield self.gap(newest, what, new[0].first_seconds() if new else None)
        elif newest in counted:
            for earlier, later in pairwise(counted):
                if (missed := (later.position.sequence or 0) - (earlier.position.sequence or 0) - 1) > 0:
                    reason = f"{missed} files were rotated away unread"
                    yield Gap(str(self.live), reason, earlier.modified_seconds(), later.first_seconds())
        elif lost_track and new and new[0].position.name != self.live.name:
            yield Gap(str(self.live), _TOO_FAST, newest.modified_seconds(), new[0].first_seconds())
