import tracemalloc

import pytest

from shipper.records import document
from shipper.settings import Settings
from shipper.settings.pool import Pool
from shipper.sources import polls
from shipper.sources.worker import Worker

HOLDS_BY_OWNER = (
    '[ Name = "Holds"; TargetType = "Event"; Aggregate = "SUM"; Value = 1; Labels = [ o = Owner ] ]'
)


@pytest.fixture(scope="module")
def worker():
    with pytest.MonkeyPatch.context() as patch, Worker() as worker:
        patch.setenv("CONDOR_CONFIG", "ONLY_ENV")
        yield worker


def poll_of(kind, directory, text=""):
    """With no `text`, the stock definitions."""
    (path := directory / "definitions").write_text(text)
    settings = Settings(state_dir=directory, pool=Pool(definitions=(path,), stock=not text))
    return next(poll for poll in polls.find(settings, {}, "ap1") if poll.name == f"{kind} metrics")


def interval(poll, worker, *documents):
    """The value of each series, if the interval ends after these."""
    for each in documents:
        poll.inbox.add(each)
    emitted = []
    poll.run(worker, emitted.extend, 0)
    metrics = [metric.fields() for metric in emitted]
    return {m["series"].replace('"', ""): m["value"] for m in metrics if not m["name"].startswith("Agent")}


def job(id, **more):
    return document("jobs", id, 0, {"User": "al", "Outcome": "failed", "usage": {"core_hours": 1.5}, **more})


def hold(id, **more):
    return document("events", id, 0, {"EventTypeNumber": 12, "HoldReasonCode": 34, **more})


def test_jobs_that_are_alike_count_each(tmp_path, worker):
    assert interval(poll_of("jobs", tmp_path), worker, job("1"), job("2")) == {
        "FinishedJobs{outcome=failed,schedd=ap1,user=al}": 2,
        "FinishedCoreHours{outcome=failed,schedd=ap1,user=al}": 3,
    }


def test_an_event_that_comes_again_counts_once_however_late(tmp_path, worker):
    poll = poll_of("events", tmp_path)
    assert interval(poll, worker, hold("e"), hold("e"))["JobHolds{code=34,schedd=ap1}"] == 1
    for _ in range(3):
        assert set(interval(poll, worker, hold("e")).values()) == {0}


def test_an_event_counts_with_its_companion_though_a_burst_is_counted_between_them(tmp_path, worker):
    poll = poll_of("events", tmp_path, HOLDS_BY_OWNER)
    poll.inbox.add(hold("1", Owner="al"))
    poll.inbox.add(hold("2"))
    poll.catch_up(worker)
    assert interval(poll, worker, hold("2", Owner="al")) == {"Holds{o=al,schedd=ap1}": 2}


@pytest.mark.parametrize("value", ["exitcode + Shots", 'eval("ExitCode + shots")'])
def test_a_definition_sees_fields_and_custom_attributes_in_any_letter_case(tmp_path, worker, value):
    text = f'[ Name = "Sum"; TargetType = "FinishedJob"; Aggregate = "SUM"; Value = {value} ]'
    finished = job("1", ExitCode=1, custom={"num": {"shots": 20}})
    assert interval(poll_of("jobs", tmp_path, text), worker, finished) == {"Sum{schedd=ap1}": 21}


def test_an_inbox_keeps_a_few_bytes_for_each_id_that_it_has_passed_on(tmp_path):
    inbox, event, taken = poll_of("events", tmp_path).inbox, hold(""), 0
    tracemalloc.start()
    try:
        for id in range(1, 30_001):
            inbox.add(event._replace(id=str(id)))
            taken += len(inbox.take(ends_interval=False)) if id % 1000 == 0 else 0
        kept_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert taken + len(inbox.take(ends_interval=True)) == 30_000
    assert kept_bytes < 1_000_000
