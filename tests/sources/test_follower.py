import itertools
import json
import os
import random
import time
from datetime import UTC

import pytest

from shipper import formats
from shipper.formats.format import Origin
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.sources import Sources
from shipper.sources import follower
from shipper.sources.directory import Directory
from shipper.sources.follower import Follower
from shipper.sources.source import Location
from tests.formats.reader import record
from tests.lab.history import Writer

START = 1700000000


def jobs(*numbers):
    texts = (record(GlobalJobId=f'"ap1#{n}.0#1"', ClusterId=n, CompletionDate=START + n) for n in numbers)
    return "".join(texts).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


class Reader:
    """A source, started and stopped as the agent does it."""

    def __init__(self, path, format="history", kind=Follower):
        self.location, self.kind = Location("history", format, "jobs", path), kind
        self.source, self.gaps, self.rejected = None, [], []
        self.restart()

    def stop(self):
        self.saved = json.loads(json.dumps(self.source.state())) if self.source else {}
        if self.source:
            self.source.close()
        self.source = None

    def start(self, since=0):
        settings = Settings(sources=Sources(since="given" if since else None))
        self.source = self.kind(self.location, Origin("ap1", UTC, "", 0, ""), settings, since, self.saved)

    def restart(self, since=0):
        self.stop()
        self.start(since)

    def documents(self, roles=(True, False)):
        self.source.look(changed=True)
        records = []
        for backfill in roles:
            while (
                self.source.has_work(backfill=backfill)
                and (batch := self.source.read(backfill=backfill)) is not None
            ):
                records += batch
        self.gaps += self.source.gaps
        self.source.gaps.clear()
        self.rejected += [item for item in records if not isinstance(item, Document)]
        return [item for item in records if isinstance(item, Document)]

    def read(self, **options):
        return sorted(document.fields()["ClusterId"] for document in self.documents(**options))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def reader(path):
    reader = Reader(path)
    yield reader
    reader.stop()


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(follower, "SETTLE_SECONDS", 0)


def test_a_file_is_read_once_it_exists(tmp_path):
    reader = Reader(path := tmp_path / "spool" / "history")
    assert (reader.read(), reader.source.error) == ([], "")
    path.parent.mkdir()
    append(path, jobs(1))
    assert reader.read() == [1]


def test_a_half_written_record_waits_for_its_banner(reader, path):
    seen = []
    for byte in jobs(1, 2):
        append(path, bytes([byte]))
        seen += [(number, path.stat().st_size) for number in reader.read()]
    assert seen == [(1, len(jobs(1))), (2, len(jobs(1, 2)))]
    assert (reader.rejected, reader.gaps, reader.source.error) == ([], [], "")


def test_a_restart_goes_on_where_it_stopped(reader, path):
    append(path, jobs(1) + jobs(2)[:30])
    assert reader.read() == [1]
    reader.restart()
    append(path, jobs(2)[30:])
    assert reader.read() == [2]


@pytest.mark.parametrize("stopped", [False, True])
def test_several_rotations_between_two_reads_lose_nothing(reader, path, stopped):
    writer = Writer(path, max_bytes=len(jobs(1, 2)))
    writer.append(jobs(1))
    assert reader.read() == [1]
    if stopped:
        reader.restart()
    writer.extend(jobs(number) for number in range(2, 9))
    assert (reader.read(), reader.gaps) == ([2, 3, 4, 5, 6, 7, 8], [])


def test_a_renamed_file_that_still_grows_is_drained(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    backup = Writer(path).rotate()
    append(path, jobs(2))
    assert reader.read() == [2]
    append(backup, jobs(3))
    assert reader.read() == [3]


def test_a_backup_that_grows_after_it_was_finished_is_read_again(reader, path, settled):
    append(backup := path.with_suffix(".old"), jobs(1))
    assert reader.read() == [1]
    reader.restart()
    assert reader.read() == []
    append(backup, jobs(2))
    assert reader.read() == [1, 2]


def test_a_deleted_file_is_read_to_its_end(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    append(path, jobs(2))
    path.unlink()
    append(path, jobs(3))
    assert (reader.read(), reader.gaps) == ([2, 3], [])


@pytest.mark.parametrize(
    "again", [(7,), (7, 8, 9), (1, 8, 9)], ids=["shorter", "longer", "same first record"]
)
def test_a_truncated_file_is_read_from_its_start(reader, path, again):
    append(path, jobs(1, 2))
    assert reader.read() == [1, 2]
    path.write_bytes(jobs(*again))
    assert (reader.read(), reader.gaps) == (list(again), [])


def test_a_reused_inode_is_read_from_its_start_and_the_gap_is_told(reader, path):
    append(path, jobs(1, 2))
    assert reader.read() == [1, 2]
    reader.restart()
    path.write_bytes(jobs(50, 51, 52))
    assert reader.read() == [50, 51, 52]
    assert [(gap.start_seconds, gap.end_seconds) for gap in reader.gaps] == [(START + 2, START + 50)]


def test_a_file_moved_to_another_disk_is_not_read_again(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    reader.restart()
    (copy := path.with_name("copy")).write_bytes(jobs(1, 2))
    copy.replace(path)
    assert (reader.read(), reader.gaps) == ([2], [])


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("live_was", ["written", "empty", "missing"])
def test_files_rotated_away_unseen_are_a_gap(reader, path, stopped, live_was):
    writer = Writer(path, max_bytes=1, rotations=1)
    writer.append(jobs(1))
    if live_was != "written":
        writer.rotate()
    if live_was == "empty":
        path.touch()
    assert reader.read() == [1]
    if stopped:
        reader.restart()
    writer.extend(jobs(number) for number in range(2, 9))
    assert reader.read()[-2:] == [7, 8]
    assert [gap.end_seconds >= START + 7 for gap in reader.gaps] == [True]


def open_files():
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208


def rotate_under_a_waiting_reader(reader, writer, numbers):
    """As with a full spool: each file is opened as soon as it is made, and none is read."""
    for number in numbers:
        writer.path.touch()
        reader.source.look(changed=True)
        append(writer.path, jobs(number))
        writer.rotate()
        reader.source.look(changed=True)
        reader.source.release_deleted()


def test_deleted_files_that_were_held_open_unread_are_gaps_after_a_restart(reader, path):
    rotate_under_a_waiting_reader(reader, Writer(path, rotations=1), [1, 2, 3])
    reader.restart()
    assert reader.read() == [3]
    assert [gap.reason for gap in reader.gaps] == ["a backup was deleted before it could be read"] * 2


def test_a_reader_that_waits_holds_only_so_many_deleted_files_open(reader, path, monkeypatch):
    monkeypatch.setattr(follower, "_NEARLY_FULL", 0)
    monkeypatch.setattr(follower, "_MAX_OPEN_DELETED", 3)
    rotate_under_a_waiting_reader(reader, Writer(path, rotations=1), range(1, 7))
    assert (reader.read(), len(reader.gaps)) == ([3, 4, 5, 6], 2)


def test_deleted_files_of_the_wrong_kind_are_let_go_when_their_disk_fills(reader, path, monkeypatch):
    monkeypatch.setattr(follower, "_NEARLY_FULL", 2)
    before = open_files()
    path.write_bytes(b"one\ntwo\nthree\nfour\n")
    reader.read()
    path.unlink()
    reader.read()
    assert (open_files(), reader.source.error, len(reader.gaps)) == (before, "", 1)


def test_a_file_that_was_truncated_while_reading_waited_is_a_gap(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    append(path, jobs(2))
    reader.source.release_deleted()
    path.write_bytes(jobs(3))
    assert reader.read() == [3]
    assert [gap.reason for gap in reader.gaps] == ["history was truncated before all of it was read"]


@pytest.mark.parametrize("stopped", [False, True])
def test_rotations_within_a_second_overwrite_a_backup_and_are_a_gap(reader, path, stopped, settled):
    append(path.with_suffix(".20270101T000000"), jobs(1))
    append(path, jobs(2))
    assert reader.read() == [1, 2]
    if stopped:
        reader.restart()
    for number in (3, 4, 5):
        path.replace(path.with_suffix(".20270101T000001"))
        append(path, jobs(number))
    assert reader.read() == [4, 5]
    assert [gap.end_seconds for gap in reader.gaps] == [START + 4]


def test_when_clocks_go_back_htcondor_deletes_the_newest_backup_and_that_is_a_gap(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    reader.stop()
    path.rename(summer := path.with_suffix(".20261025T025500"))
    os.utime(summer, (START, START))
    append(path.with_suffix(".20261025T021500"), jobs(3))  # Job 2 was in .20261025T020500.
    append(path, jobs(4))
    reader.start()
    assert reader.read() == [3, 4]
    assert [(gap.start_seconds, gap.end_seconds) for gap in reader.gaps] == [(START + 1, START + 3)]


def test_a_backup_that_htcondor_never_deletes_hides_no_gap(reader, path, settled):
    append(path.with_suffix(".old"), jobs(1))
    writer = Writer(path, max_bytes=1, rotations=1)
    writer.append(jobs(2))
    assert reader.read() == [1, 2]
    writer.extend(jobs(number) for number in (3, 4, 5))
    assert (reader.read(), len(reader.gaps)) == ([4, 5], 1)


def test_a_crash_between_two_checkpoints_does_not_hide_what_an_earlier_since_asks_for(path, settled):
    append(path.with_suffix(".old"), jobs(1, 2))
    reader = Reader(path)
    reader.source, reader.saved = None, {}
    reader.start(since=START + 2)
    assert reader.read() == [2]
    reader.restart(since=START)
    first, state = next(iter(reader.source.state().items()))
    reader.saved[first] = state
    reader.start(since=START)
    assert reader.read() == [1, 2]


@pytest.mark.parametrize("name", ["spool/history", "spool/epoch_history", "log/EventLog.3", "log/SchedLog"])
def test_crlf_and_a_byte_order_mark_change_no_document(tmp_path, samples, name):
    data = (samples / name).read_bytes()
    (path := tmp_path / "followed").write_bytes(data)
    expected = {d.id: d.body for d in Reader(path, formats.recognise(data)).documents()}
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    path.write_bytes(b"")
    reader, index = Reader(path, formats.recognise(data)), {}
    for start, end in itertools.pairwise([0, 2, saved.index(b"\r", 9000) + 1, len(saved)]):
        append(path, saved[start:end])
        index |= {document.id: document.body for document in reader.documents()}
        reader.restart()
    assert (index, reader.rejected, reader.gaps) == (expected, [], [])
    assert expected


def test_backups_are_backfill_and_the_live_file_is_not(reader, path):
    Writer(path, max_bytes=1).extend(jobs(number) for number in range(100))
    assert reader.read(roles=[False]) == [99]


def test_a_long_backfill_holds_few_files_open_and_resumes(reader, path, settled):
    Writer(path, max_bytes=1).extend(jobs(number) for number in range(100))
    open_before = open_files()
    reader.source.look()
    assert open_files() - open_before < 40
    first = [item.fields()["ClusterId"] for _ in range(50) for item in reader.source.read(backfill=True)]
    reader.restart()
    assert sorted(first + reader.read()) == list(range(100))
    assert reader.gaps == []


def test_a_backup_deleted_before_its_turn_is_a_gap(reader, path):
    writer = Writer(path, max_bytes=1)
    writer.extend(jobs(number) for number in range(3))
    assert reader.read(roles=[False]) == [2]
    reader.restart()
    writer.backups()[0].unlink()
    assert reader.read() == [1]
    assert ["was deleted before it could be read" in gap.reason for gap in reader.gaps] == [True]


def test_since_bounds_the_first_start_and_never_moves_on(path):
    append(path, jobs(1, 2, 3))
    reader = Reader(path)
    reader.source, reader.saved = None, {}
    reader.start(since=START + 2)
    assert reader.read() == [2, 3]
    append(path, jobs(4, 0))  # job 0 ended long ago, and has only now left the queue
    reader.restart(since=START + 100)
    assert reader.read() == [0, 4]
    reader.restart(since=START)
    assert reader.read() == [0, 1, 2, 3, 4]


def test_the_torn_end_of_a_backup_is_set_aside(reader, path, settled):
    append(path.with_suffix(".old"), jobs(1) + jobs(2)[:50])
    assert (reader.read(), len(reader.rejected)) == ([1], 1)


@pytest.mark.parametrize(
    ("name", "error"),
    [(None, "is not a file that HTCondor writes"), ("log/user.log", "is of the kind events")],
)
def test_a_file_of_another_kind_is_refused_by_name(reader, path, samples, name, error):
    path.write_bytes((samples / name).read_bytes() if name else b"one\ntwo\nthree\nfour\n")
    assert (reader.read(), reader.source.error) == ([], f"history was named as history, but {error}.")


def test_an_event_log_is_not_read_again_when_its_header_is_rewritten(tmp_path, samples):
    rotated = (samples / "log/EventLog.4").read_bytes()
    live = rotated.replace(b"14:20:04 Global", b"14:19:49 Global", 1).replace(b"size=150136", b"size=0", 1)
    live = live.replace(b"creator_name=<>", b"creator_name=<>     ", 1)
    assert len(live) == len(rotated)
    (path := tmp_path / "EventLog").write_bytes(live)
    reader = Reader(path, "events")
    assert len(reader.documents()) > 100
    reader.restart()
    with path.open("r+b") as file:
        file.write(rotated[:300])
    path.rename(tmp_path / "EventLog.old")
    assert (reader.documents(), reader.gaps) == ([], [])


def test_the_event_logs_sequence_tells_how_many_files_were_missed(tmp_path, samples):
    (path := tmp_path / "EventLog").write_bytes((samples / "log/EventLog.4").read_bytes())
    reader = Reader(path, "events")
    reader.documents()
    path.rename(tmp_path / "EventLog.old")
    path.write_bytes((samples / "log/EventLog.1").read_bytes())
    reader.documents()
    assert [gap.reason for gap in reader.gaps] == ["2 files were rotated away unread"]


@pytest.mark.parametrize("name", ["log/EventLog.3", "log/AuditLog", "log/ShadowLog"])
def test_joins_between_records_survive_restarts(tmp_path, samples, name):
    data, rng = (samples / name).read_bytes(), random.Random(1)
    (whole := tmp_path / "whole").write_bytes(data)
    expected = {d.id: d.fields() for d in Reader(whole, formats.recognise(data)).documents()}
    reader, index = Reader(path := tmp_path / "grown", formats.recognise(data)), {}
    cuts = [0, *sorted(rng.sample(range(len(data)), 12)), len(data)]
    for start, end in itertools.pairwise(cuts):
        append(path, data[start:end])
        index |= {document.id: document.fields() for document in reader.documents()}
        reader.restart()
    assert index == expected
    assert expected


@pytest.mark.parametrize("seed", range(20))
def test_no_job_is_lost_or_repeated_whatever_the_order_of_writes_reads_and_restarts(
    reader, path, seed, monkeypatch
):
    rng, writer = random.Random(seed), Writer(path, max_bytes=len(jobs(1, 2, 3)), rotations=45)
    seen, count = [], 0
    for _ in range(60):
        monkeypatch.setattr(follower, "SETTLE_SECONDS", rng.choice([0, 30]))
        step = rng.choice(["write", "write", "rotate", "read", "read live", "look", "restart"])
        if step == "write":
            writer.extend(jobs(number) for number in range(count, count + 4))
            count += 4
        elif step == "rotate" and path.exists():
            writer.rotate()
        elif step == "look":
            reader.source.look()
        elif step == "restart":
            reader.restart()
        else:
            seen += reader.read(roles=[False] if step == "read live" else [True, False])
    monkeypatch.setattr(follower, "SETTLE_SECONDS", 0)
    assert sorted(seen + reader.read() + reader.read()) == list(range(count))
    assert reader.gaps == []


def test_a_directory_of_per_job_files_is_read_and_left_alone(tmp_path, monkeypatch):
    def finish(number):
        (hidden := tmp_path / f".history.{number}.0.tmp").write_bytes(
            jobs(number).partition(b"***")[0] + b"ServerTime = 1\n"
        )
        return hidden

    monkeypatch.setattr("shipper.sources.directory._REST_PER_SCAN_SECOND", 0)
    finish(1).rename(tmp_path / "history.1.0")
    reader = Reader(tmp_path, "dump", Directory)
    unfinished = finish(2)
    assert [document.kind for document in reader.documents()] == ["jobs"]
    unfinished.rename(tmp_path / "history.2.0")
    assert reader.read() == [2]
    later_ns = time.time_ns() + 60 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)
    assert reader.read() == []
    reader.restart()
    assert (reader.read(), len(list(tmp_path.iterdir()))) == ([], 2)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_named_like_a_backup_but_is_no_file_is_passed_over(path, make):
    make(path.with_name("history.1"))
    append(path, jobs(1))
    reader = Reader(path)
    assert (reader.read(), reader.source.error) == ([1], "")


def test_a_folder_among_the_per_job_files_is_passed_over(tmp_path):
    (tmp_path / "history.old").mkdir()
    (tmp_path / "history.1.0").write_bytes(jobs(1).partition(b"***")[0])
    reader = Reader(tmp_path, "dump", Directory)
    assert (reader.read(), reader.source.error) == ([1], "")


def test_a_per_job_file_that_is_deleted_before_its_turn_is_a_gap(tmp_path):
    for number in (1, 2):
        (tmp_path / f"history.{number}.0").write_bytes(jobs(number).partition(b"***")[0])
    reader = Reader(tmp_path, "dump", Directory)
    reader.source.look()
    (tmp_path / "history.1.0").unlink()
    assert reader.read() == [2]
    assert [gap.reason for gap in reader.gaps] == ["1 files, such as 'history.1.0', were deleted unread"]


@pytest.mark.parametrize("content", [b"", b"\0\0\0"], ids=["empty", "NUL"])
def test_a_per_job_file_that_a_crash_left_blank_is_set_aside(tmp_path, content):
    (tmp_path / "history.1.0").write_bytes(content)
    reader = Reader(tmp_path, "dump", Directory)
    assert (reader.read(), reader.rejected) == ([], [("'history.1.0' holds no record", "")])


def test_files_rotated_away_after_all_known_ones_were_finished_are_a_gap(reader, path, settled):
    writer = Writer(path, max_bytes=1, rotations=1)
    writer.append(jobs(1))
    writer.rotate()
    assert reader.read() + reader.read() == [1]
    writer.extend(jobs(number) for number in range(2, 9))
    assert (reader.read(), len(reader.gaps)) == ([7, 8], 1)


def test_truncating_a_file_that_was_seen_to_be_read_after_a_wait_is_no_gap(reader, path):
    append(path, jobs(1))
    assert reader.read() == [1]
    reader.source.release_deleted()
    assert reader.read() == []
    path.write_bytes(jobs(2, 3))
    assert (reader.read(), reader.gaps) == ([2, 3], [])
