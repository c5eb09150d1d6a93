import random
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings as budget
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from shipper import disk
from shipper.delivery.spool import Spool, undelivered
from shipper.errors import ConfigError
from shipper.records import PERIODS, Document
from shipper.settings import Settings
from shipper.settings.spool import Spool as Limits

OUTPUTS = ("cluster", "files")
INDICES = ("jobs-2027.01", "jobs-2023.11", "logs-2026.12.28")


def document(index, number, size=20_000):
    """Its text cannot be compressed below half."""
    return Document(index, str(number), b'{"a":"%b"}' % random.Random(number).randbytes(size).hex().encode())


def open_spool(state_dir, gaps, outputs=OUTPUTS, megabytes=1):
    settings = Settings(state_dir=state_dir, spool=Limits(max_megabytes=megabytes, keep_free_megabytes=0))
    return Spool(settings, dict.fromkeys(outputs, PERIODS), lambda lane: None, gaps.append)


def drain(spool, output="cluster"):
    taken = []
    for lane in spool.lanes:
        while lane.backlog(output)[0]:
            parcel = lane.take(output)
            taken += parcel.documents
            lane.acknowledge(output, parcel.end)
    return taken


class Life(RuleBasedStateMachine):
    """Whatever was committed reaches every output unchanged, or is covered by a gap."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.gaps, self.count, self.is_harmed = [], 0, False
        self.spool = open_spool(self.directory, self.gaps)
        self.appended, self.uncommitted, self.committed = set(), set(), set()
        self.synced_bytes = {}
        self.received = defaultdict(set)
        self.in_flight = {}

    @rule(index=st.sampled_from(INDICES), count=st.integers(1, 40), role=st.sampled_from(["", "backfill"]))
    def append(self, index, count, role):
        documents = [document(index, self.count + n, 20_000 if n % 2 else 10) for n in range(count)]
        self.count += count
        if self.spool.make_room(documents[0].kind, backfill=bool(role)):
            self.spool.append(documents, role)
            self.appended.update(documents)
            self.uncommitted.update(documents)

    @precondition(lambda self: self.spool.lanes)
    @rule(output=st.sampled_from(OUTPUTS), choice=st.integers(0, 5), at_once=st.booleans())
    def take(self, output, choice, at_once):
        lane = self.spool.lanes[choice % len(self.spool.lanes)]
        if lane.backlog(output)[0]:
            self.in_flight[output, lane] = lane.take(output)
        if at_once:
            self.acknowledge()

    @rule()
    def acknowledge(self):
        while self.in_flight:
            (output, lane), parcel = self.in_flight.popitem()
            self.received[output].update(parcel.documents)
            lane.acknowledge(output, parcel.end)

    @rule(last=st.booleans())
    def commit(self, last):
        self.spool.commit(last=last)
        self.committed |= self.uncommitted
        self.synced_bytes = {path: path.stat().st_size for path in self.segments()}

    @rule(power_cut=st.booleans(), share=st.floats(0, 1))
    def crash(self, power_cut, share):
        self.spool.close()
        for path in self.segments() if power_cut else ():
            synced = self.synced_bytes.get(path, 0)
            with path.open("r+b") as file:
                file.truncate(synced + int((path.stat().st_size - synced) * share))
            self.is_harmed |= path not in self.synced_bytes  # A hole may be told, though it lost nothing.
        self.uncommitted, self.in_flight = set(), {}
        self.spool = open_spool(self.directory, self.gaps)

    @precondition(lambda self: self.segments() and self.count % 3 == 0)
    @rule(choice=st.integers(0, 50), share=st.floats(0, 1), how=st.sampled_from(["cut", "spoil", "delete"]))
    def harm(self, choice, share, how):
        path = self.segments()[choice % len(self.segments())]
        data = path.read_bytes()
        at = int(len(data) * share)
        path.write_bytes(data[:at] if how == "cut" else data[:at] + b"\0\1" + data[at + 2 :])
        self.synced_bytes[path] = min(self.synced_bytes.get(path, 0), path.stat().st_size)
        if how == "delete":
            path.unlink()
        self.is_harmed = True

    @invariant()
    def nothing_is_made_up(self):
        assert all(received <= self.appended for received in self.received.values())

    def segments(self):
        return sorted(self.directory.glob("spool/*/*.frames"))

    def teardown(self):
        try:
            self.commit(last=False)
            for output in OUTPUTS:
                self.received[output].update(drain(self.spool, output))
            for output in OUTPUTS:
                lost = self.committed - self.received[output]
                assert all(any(index in gap.reason for gap in self.gaps) for index in {d.index for d in lost})
                if not self.is_harmed:
                    assert not any(document.kind == "jobs" for document in lost)
                    assert len(lost) <= sum(gap.documents or 0 for gap in self.gaps)
            assert self.is_harmed or not any("jobs" in gap.reason for gap in self.gaps)
            self.spool.commit(last=True)
            assert not self.segments()
        finally:
            shutil.rmtree(self.directory)


TestLife = Life.TestCase
TestLife.settings = budget(max_examples=60, stateful_step_count=30)


def test_a_damaged_segment_that_is_given_up_is_a_gap(tmp_path):
    gaps = []
    spool = open_spool(tmp_path, gaps)
    spool.append([document("logs-2026.12.28", 1)])
    spool.commit()
    (segment,) = tmp_path.glob("spool/*/*.frames")
    segment.write_bytes(b"")
    spool.lanes[0].give_up_oldest()
    assert ["are damaged or missing" in gap.reason for gap in gaps] == [True]


def test_snapshots_give_way_first_then_logs_and_jobs_never(tmp_path):
    gaps = []
    spool = open_spool(tmp_path, gaps, ["cluster"])
    for number in range(10):
        spool.append([document("logs-2026.12.28", number), document("pool-2026.12.28", number)])
        spool.commit()
    jobs = []
    while spool.make_room("jobs"):
        jobs.append(document("jobs-2027.01", len(jobs)))
        spool.append(jobs[-1:])
        spool.commit()
    kinds = [gap.reason.split(" of ")[1][:4] for gap in gaps]
    assert kinds == sorted(kinds, reverse=True) and set(kinds) == {"pool", "logs"}
    assert sum(gap.documents for gap in gaps) == 20
    assert 900_000 < spool.size_bytes <= 1_000_000
    assert drain(spool) == jobs


def test_a_newer_snapshot_displaces_the_oldest(tmp_path):
    gaps = []
    spool = open_spool(tmp_path, gaps, ["cluster"])
    for number in range(100):
        assert spool.make_room("pool")
        spool.append([document("pool-2026.12.28", number)])
        spool.commit()
    lost = sum(gap.documents for gap in gaps)
    assert lost > 50
    assert [int(taken.id) for taken in drain(spool)] == list(range(lost, 100))


@pytest.mark.parametrize("stuck", ["jobs-2023.11", "metrics-2027.01"])
def test_a_kind_that_is_stuck_and_fills_the_spool_does_not_stop_a_lesser_one(tmp_path, stuck):
    gaps = []
    spool = open_spool(tmp_path, gaps, ["cluster"], megabytes=5)
    for number in range(300):
        if spool.make_room(stuck.partition("-")[0]):
            spool.append([document(stuck, number)])
            spool.commit()
    assert spool.make_room("logs") and spool.make_room("logs", backfill=True)
    spool.append([document("logs-2026.12.28", 1, size=100)])
    spool.commit()
    spool.make_room(stuck.partition("-")[0])
    assert not any("logs" in gap.reason for gap in gaps)


def test_a_commit_that_could_not_sync_syncs_again(tmp_path, monkeypatch):
    spool, synced = open_spool(tmp_path, []), []
    spool.append([document("jobs-2027.01", 1)])

    def fail(path):
        raise OSError("Input/output error")

    monkeypatch.setattr(disk, "sync", fail)
    with pytest.raises(OSError, match="Input/output"):
        spool.commit()
    monkeypatch.setattr(disk, "sync", synced.append)
    spool.commit()
    assert next(tmp_path.glob("spool/*/*.frames")) in synced


def test_only_what_the_cluster_has_not_taken_counts_as_undelivered(tmp_path):
    spool = open_spool(tmp_path, [])
    documents = [document("jobs-2027.01", number) for number in range(4)]
    spool.append(documents[:1])
    drain(spool)
    spool.append(documents[1:2])
    spool.append(documents[2:3], "backfill")
    spool.commit()
    assert undelivered(tmp_path, documents) == {"1", "2"}


def test_a_spool_for_a_cluster_is_not_thrown_away_when_the_url_is_forgotten(tmp_path):
    spool = open_spool(tmp_path, [], ["cluster"])
    spool.append([document("jobs-2027.01", 1)])
    spool.commit()
    with pytest.raises(ConfigError, match="no url is set"):
        open_spool(tmp_path, [], ["files"])


def test_jobs_flow_on_a_disk_that_others_have_filled_past_the_reserve(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**11, free=10**7))
    gaps, taken = [], []
    spool = Spool(Settings(state_dir=tmp_path), {"cluster": PERIODS}, lambda lane: None, gaps.append)
    spool.append([document("events-2026.12.28", 1)])
    for _ in range(2):
        while spool.make_room("jobs"):
            spool.append([document("jobs-2027.01", 1)])
            spool.commit()
        assert spool.size_bytes < 150_000  # A hundredth of what is free, and the event.
        taken += drain(spool)
        spool.commit()
    assert (Counter(document.kind for document in taken), gaps) == ({"jobs": 10, "events": 1}, [])


def test_a_thread_that_outlives_a_reload_cannot_write_to_the_new_agents_spool(tmp_path):
    old = open_spool(tmp_path, [], megabytes=100)
    old.close()
    old.append([document("jobs-2027.01", number) for number in range(30)], "backfill")
    assert list(tmp_path.glob("spool/*")) == []


def test_events_are_not_given_up_where_that_cannot_restore_the_reserve(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**11, free=10**7))
    gaps = []
    spool = Spool(Settings(state_dir=tmp_path), {"cluster": PERIODS}, lambda lane: None, gaps.append)
    for index in ("events-2026.12.28", "jobs-2027.01"):
        while spool.make_room(index.partition("-")[0]):
            spool.append([document(index, 1)])
            spool.commit()
    assert (Counter(document.kind for document in drain(spool)), gaps) == ({"jobs": 5, "events": 5}, [])
