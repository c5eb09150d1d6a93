"""Compares history files with the index, by id."""

import logging
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from shipper import config, formats
from shipper.agent.inputs import Inputs, saved_state
from shipper.delivery import dead_letters, lock, spool
from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.errors import OutputError, ShipperError
from shipper.formats.format import Origin
from shipper.outputs.connection import Connection, error_of
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources import blocks, rotation
from shipper.sources.source import Location

log = logging.getLogger(__name__)

_BLOCKS_PER_REQUEST = 4 * 2**20 // blocks.BLOCK_BYTES
_IDS_PER_REQUEST = 2000
_MAX_SUSPECTS = 5000
# Half an hour of a schedd that finishes a million jobs a day, for about a second of CPU.
_SELF_CHECK_BYTES = 100 * 2**20
_IDLE_SELF_CHECK_SECONDS = 6 * 3600
# The banner, and the lines that decide a job's id and index.
_NAMING_LINES = re.compile(
    rb"\n(?:\*\*\*|GlobalJobId |ClusterId |ProcId |JobStatus |CompletionDate |EnteredCurrentStatus "
    rb"|EpochWriteDate ).*"
)

Item = TypeVar("Item")
Records = list[Document | Rejected]


@dataclass
class Tally:
    checked: int = 0
    missing: int = 0
    in_flight: int = 0
    out_of_range: int = 0  # before `since`, or past the retention
    unreadable: int = 0
    files: list[str] = field(default_factory=list)


class Verifier:
    def __init__(self, settings: Settings, schedd: str, connection: Connection) -> None:
        self.tally = Tally()
        self._settings, self._format = settings, formats.named("history")
        self._converter = self._format.converter(Origin(schedd, config.zone(settings), "", 0, ""), settings)
        self._connection = connection
        self._oldest_seconds = 0.0

    def missing(self, location: Location, newest_bytes: int | None = None) -> Iterator[Document]:
        """The jobs that are in these files, not in the index, and not on their way to it."""
        for suspects in _batches(self._absent(self._blocks(location, newest_bytes)), _MAX_SUSPECTS):
            # The index is asked again after the spool, since a job may have moved on between the two.
            spooled = spool.undelivered(self._settings.state_dir, suspects)
            self.tally.in_flight += sum(job.id in spooled for job in suspects)
            suspects = [job for job in suspects if job.id not in spooled]
            indexed = self._indexed(suspects)
            for job in suspects:
                if job.id not in indexed:
                    self.tally.missing += 1
                    yield job

    def _blocks(self, location: Location, newest_bytes: int | None) -> Iterator[blocks.Block]:
        """All that a running agent has read, or all that there is."""
        settings, boundary = self._settings, self._format.boundary
        saved: dict[str, Any] = {}
        with suppress(DamagedError):
            saved = saved_state(Checkpoints(settings.state_dir), location)
        position, finished = saved.get("position") or {}, set(saved.get("finished") or ())
        is_followed = bool(position) and lock.holder(settings.state_dir) is not None
        offsets = {file["identity"]: file["offset"] for file in position.get("files", ())}
        kept = settings.retention.retained_since("jobs", datetime.now(UTC))
        since = config.since_seconds(settings) or position.get("since_seconds", 0)
        self._oldest_seconds = max(since, kept.timestamp() if kept else 0)

        for path, descriptor, start in _open_files(location.path, newest_bytes):
            self.tally.files.append(str(path))
            stat, read = os.fstat(descriptor), partial(os.pread, descriptor)
            beginning = read(blocks.START_BYTES, 0)
            formats.require("history", beginning, str(path))
            end = stat.st_size
            if is_followed and stat.st_mtime >= since and rotation.fingerprint(stat) not in finished:
                head = self._format.head(beginning)
                end = offsets.get(head.identity, 0) if head else 0
            if start:  # it is inside a record
                cut = blocks.next_block(read, boundary, start, final=False)
                start = cut.end if cut else stat.st_size
            yield from blocks.all_blocks(blocks.up_to(read, end), boundary, start, final=False)
            unread = blocks.all_blocks(
                blocks.up_to(read, stat.st_size), boundary, max(start, end), final=False
            )
            self.tally.in_flight += sum(block.data.count(b"\n***") for block in unread)

    def _absent(self, source: Iterator[blocks.Block]) -> Iterator[Document]:
        """Looks up skimmed jobs, which is quick. Only a block that seems to lack one is converted whole."""
        for block, records, indexed in self._looked_up(source):
            if not records or any(job.id not in indexed for job in self._due(records)):
                records = blocks.convert(self._converter, self._format.boundary, block)
            jobs = self._due(records)
            unreadable = sum(isinstance(record, Rejected) for record in records)
            self.tally.checked += len(jobs)
            self.tally.unreadable += unreadable
            self.tally.out_of_range += len(records) - len(jobs) - unreadable
            yield from (job for job in jobs if job.id not in indexed)

    def _looked_up(self, source: Iterator[blocks.Block]) -> Iterator[tuple[blocks.Block, Records, set[str]]]:
        """The server answers for some blocks while the next are skimmed."""
        asked: list[tuple[blocks.Block, Records, Future[set[str]]]] = []
        with ThreadPoolExecutor(1) as asker:
            for batch in _batches(source, _BLOCKS_PER_REQUEST):
                skimmed = [self._skim(block) for block in batch]
                answer = asker.submit(self._indexed, [job for part in skimmed for job in self._due(part)])
                yield from ((block, records, earlier.result()) for block, records, earlier in asked)
                asked = [(block, part, answer) for block, part in zip(batch, skimmed, strict=True)]
            yield from ((block, records, last.result()) for block, records, last in asked)

    def _skim(self, block: blocks.Block) -> Records:
        """The block's jobs with hardly any fields, or none if it is damaged."""
        lines = b"".join(_NAMING_LINES.findall(b"\n" + block.data))[1:] + b"\n"
        records = blocks.convert(self._converter, self._format.boundary, blocks.Block(0, len(lines), lines))
        is_plain = len(records) == (b"\n" + lines).count(b"\n***")
        return records if is_plain and all(isinstance(record, Document) for record in records) else []

    def _due(self, records: Records) -> list[Document]:
        return [r for r in records if isinstance(r, Document) and not r.is_before(self._oldest_seconds)]

    def _indexed(self, jobs: Sequence[Document]) -> set[str]:
        by_index = defaultdict(list)
        for job in jobs:
            by_index[job.index].append(job.id)
        return {
            id
            for index, ids in by_index.items()
            for batch in _batches(ids, _IDS_PER_REQUEST)
            for id in self._found(index, batch)
        }

    def _found(self, index: str, ids: Sequence[str]) -> list[str]:
        """A multi-get also sees what has not been refreshed yet, which a search would not."""
        path = f"/{self._settings.prefix}-{index}/_mget"
        parameters = {"_source": False, "filter_path": "docs.found,docs.error"}
        answers = self._connection.request("POST", path, {"ids": ids}, parameters).get("docs", [])
        errors = {error_of(answer) for answer in answers if "error" in answer}
        errors = {error for error in errors if error[0] != "index_not_found_exception"}
        if errors or len(answers) != len(ids):
            raise OutputError(
                f"{path[1:]} cannot tell which jobs it has. {': '.join(next(iter(errors), ()))}"
            )
        return [id for id, answer in zip(ids, answers, strict=True) if answer.get("found")]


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
            tally, error = Tally(), ""
            try:
                files = [
                    rotation.fingerprint(s) for at in self._locations for _, s in rotation.family(at.path)
                ]
                if (state := (files, time.time() // _IDLE_SELF_CHECK_SECONDS)) == clean:
                    continue
                tally = self._check()
                clean = None if tally.missing or tally.in_flight else state
            except Exception as failure:
                error = str(failure)
                if not isinstance(failure, ShipperError | OSError):
                    log.exception("The agent's own verification failed. Please report this fault.")
            self.result = {
                "seconds": time.time(),
                "checked": tally.checked,
                "missing": tally.missing,
                "error": error,
            }

    def _check(self) -> Tally:
        with closing(Connection(self._settings)) as connection:
            verifier = Verifier(self._settings, self._schedd, connection)
            for location in self._locations:
                for jobs in _batches(verifier.missing(location, _SELF_CHECK_BYTES), _IDS_PER_REQUEST):
                    refused = dead_letters.ids(self._settings.state_dir)  # they would be refused again
                    if jobs := [job for job in jobs if job.id not in refused]:
                        log.warning(
                            "The index lacks %d jobs, such as %r. Sending them again.", len(jobs), jobs[0].id
                        )
                        self._ship(jobs)
            return verifier.tally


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


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch
