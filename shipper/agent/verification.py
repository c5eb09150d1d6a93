"""Compares history files with the index, by id."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from shipper import config, formats
from shipper.agent.inputs import Inputs, saved_state
from shipper.delivery import lock
from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.delivery.spool import undelivered_jobs
from shipper.errors import OutputError, ShipperError
from shipper.formats.format import Origin
from shipper.outputs.connection import Connection, error_of
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources import blocks, files, rotation
from shipper.sources.source import Location

log = logging.getLogger(__name__)

_IDS_PER_REQUEST = 2000
_MAX_SUSPECTS = 10_000
# Half an hour of a schedd that finishes a million jobs a day, for a few seconds of CPU.
_SELF_CHECK_BYTES = 100 * 2**20
_IDLE_SELF_CHECK_SECONDS = 6 * 3600


@dataclass
class Tally:
    checked: int = 0
    missing: int = 0
    in_flight: int = 0
    out_of_range: int = 0  # before `since`, or past the retention
    unreadable: int = 0
    files: list[str] = field(default_factory=list)


class Verifier:
    def __init__(self, settings: Settings, schedd: str) -> None:
        self.tally = Tally()
        self._settings, self._format = settings, formats.named("history")
        self._origin = Origin(schedd, config.zone(settings), "", 0, "")
        self._connection = Connection(settings)

    def missing(self, location: Location, newest_bytes: int | None = None) -> Iterator[Document]:
        """The jobs that are in these files, not in the index, and not on their way to it."""
        saved: dict[str, Any] = {}
        with suppress(DamagedError):
            saved = saved_state(Checkpoints(self._settings.state_dir), location)
        position = saved.get("position") or {}
        is_followed = bool(position) and lock.holder(self._settings.state_dir) is not None
        offsets = {file["inode"]: file["offset"] for file in position.get("files", ())}
        finished = {int(fingerprint.partition(":")[0] or 0) for fingerprint in saved.get("finished") or ()}
        kept = self._settings.retention.retained_since("jobs", datetime.now(UTC))
        since = position.get("since_seconds", config.since_seconds(self._settings))
        oldest_seconds = max(since, kept.timestamp() if kept else 0)

        for path, descriptor, start in _open_files(location.path, newest_bytes):
            self.tally.files.append(str(path))
            stat, read = os.fstat(descriptor), partial(os.pread, descriptor)
            formats.require("history", read(blocks.BLOCK_BYTES, 0), str(path))
            is_read = not is_followed or (stat.st_ino in finished and stat.st_ino not in offsets)
            end = stat.st_size if is_read else offsets.get(stat.st_ino, 0)
            jobs = self._jobs(blocks.up_to(read, end), start, oldest_seconds, alone=newest_bytes is not None)
            for suspects in _batches(self._absent(jobs), _MAX_SUSPECTS):
                yield from self._not_in_flight(suspects)
            if newest_bytes is None:
                unread = blocks.all_blocks(
                    blocks.up_to(read, stat.st_size), self._format.boundary, end, final=False
                )
                self.tally.in_flight += sum(block.data.count(b"\n***") for block in unread)

    def close(self) -> None:
        self._connection.close()

    def _jobs(
        self, read: blocks.Read, start: int, oldest_seconds: float, *, alone: bool
    ) -> Iterator[Document]:
        source = blocks.all_blocks(read, self._format.boundary, start, final=False)
        if start:
            next(source, None)  # it begins inside a record
        converter = self._format.converter(self._origin, self._settings)
        for converted in files.convert_all(self._format, converter, source, alone=alone):
            for record in converted:
                if isinstance(record, Rejected):
                    self.tally.unreadable += 1
                elif record.is_before(oldest_seconds):
                    self.tally.out_of_range += 1
                else:
                    self.tally.checked += 1
                    yield record

    def _not_in_flight(self, suspects: list[Document]) -> Iterator[Document]:
        """The index is asked again after the spool, since a job may have moved on between the two."""
        spooled = undelivered_jobs(self._settings.state_dir)
        self.tally.in_flight += sum(job.id in spooled for job in suspects)
        for job in self._absent(job for job in suspects if job.id not in spooled):
            self.tally.missing += 1
            yield job

    def _absent(self, jobs: Iterable[Document]) -> Iterator[Document]:
        for batch in _batches(jobs, _IDS_PER_REQUEST):
            by_index = defaultdict(list)
            for job in batch:
                by_index[job.index].append(job)
            for index, same in by_index.items():
                yield from (
                    job for job, found in zip(same, self._found(index, same), strict=True) if not found
                )

    def _found(self, index: str, jobs: Sequence[Document]) -> list[bool]:
        """A multi-get also sees what has not been refreshed yet, which a search would not."""
        path = f"/{self._settings.prefix}-{index}/_mget"
        parameters = {"_source": False, "filter_path": "docs.found,docs.error"}
        reply = self._connection.request("POST", path, {"ids": [job.id for job in jobs]}, parameters)
        answers = reply.get("docs", [])
        errors = {error_of(answer) for answer in answers if "error" in answer}
        errors = {error for error in errors if error[0] != "index_not_found_exception"}
        if errors or len(answers) != len(jobs):
            raise OutputError(
                f"{path[1:]} cannot tell which jobs it has. {': '.join(next(iter(errors), ()))}"
            )
        return [answer.get("found", False) for answer in answers]


class SelfCheck:
    """Verifies the newest history now and then, and ships what is missing while the files still have it."""

    def __init__(self, settings: Settings, inputs: Inputs, ship: Callable[[list[Document]], None]) -> None:
        self.result: dict[str, Any] | None = None
        self._settings, self._schedd, self._ship = settings, inputs.schedd, ship
        self._locations = [location for location in inputs.sources if location.name == "history"]
        self._stopped = threading.Event()
        if self._locations:
            threading.Thread(target=self._run, name="verify", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        clean: object = None
        while not self._stopped.wait(self._settings.sources.verify_every_seconds):
            verifier, error = Verifier(self._settings, self._schedd), ""
            try:
                sizes = [
                    [stat.st_size for _, stat in rotation.family(place.path)] for place in self._locations
                ]
                if (state := (sizes, time.time() // _IDLE_SELF_CHECK_SECONDS)) == clean:
                    continue
                for location in self._locations:
                    for jobs in _batches(verifier.missing(location, _SELF_CHECK_BYTES), _IDS_PER_REQUEST):
                        log.warning(
                            "The index lacks %d jobs, such as %s. Sending them again.", len(jobs), jobs[0].id
                        )
                        self._ship(jobs)
                clean = None if verifier.tally.missing or verifier.tally.in_flight else state
            except (ShipperError, OSError) as failure:
                error = str(failure)
            finally:
                verifier.close()
            tally = verifier.tally
            self.result = {
                "seconds": time.time(),
                "checked": tally.checked,
                "missing": tally.missing,
                "error": error,
            }


def _open_files(live: Path, newest_bytes: int | None) -> Iterator[tuple[Path, int, int]]:
    """Each file's path, descriptor and first offset to check. The newest come first: they get renamed."""
    done: set[int] = set()
    left = float("inf") if newest_bytes is None else newest_bytes
    listed = rotation.family(live)
    while listed and left > 0:
        path, stat = listed.pop()
        if stat.st_ino in done:
            continue
        with suppress(FileNotFoundError), path.open("rb") as file:
            if os.fstat(file.fileno()).st_ino == stat.st_ino:
                done.add(stat.st_ino)
                yield path, file.fileno(), int(max(stat.st_size - left, 0))
                left -= stat.st_size
                continue
        listed = rotation.family(live)


def _batches(documents: Iterable[Document], size: int) -> Iterator[list[Document]]:
    source = iter(documents)
    while batch := list(islice(source, size)):
        yield batch
