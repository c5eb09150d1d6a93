import os
import shutil
from types import SimpleNamespace

import pytest

from shipper.errors import ConfigError, OutputError
from shipper.outputs.files import Files, Options
from shipper.records import PERIODS, Document
from shipper.settings import Settings


def files(state_dir, **options):
    return Files(Options(**options), Settings(state_dir=state_dir))


def batch(*numbers, kind="jobs"):
    return [Document(f"{kind}-2027.01", str(n), b'{"n":%d}' % n) for n in numbers]


def contents(state_dir, kind="jobs"):
    return [path.read_text() for path in sorted(state_dir.glob(f"documents/{kind}-*.jsonl"))]


def disk(monkeypatch, total_megabytes, free_megabytes):
    usage = SimpleNamespace(total=total_megabytes * 10**6, free=free_megabytes * 10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)


@pytest.fixture(autouse=True)
def roomy_disk(monkeypatch):
    disk(monkeypatch, 100_000, 90_000)


def test_each_kind_has_its_own_private_file_that_a_restart_continues(tmp_path):
    files(tmp_path).send(batch(1, 2))
    files(tmp_path).send(batch(3, kind="events"))
    files(tmp_path).send(batch(4))
    assert contents(tmp_path) == ['{"n":1}\n{"n":2}\n{"n":4}\n']
    assert contents(tmp_path, "events") == ['{"n":3}\n']
    assert sorted(path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")) == [0o600, 0o600, 0o700]


def test_the_constructor_takes_every_kind_and_creates_nothing(tmp_path):
    assert list(files(tmp_path).kinds) == list(PERIODS)
    assert list(tmp_path.iterdir()) == []


def test_kinds_are_checked_in_any_letter_case(tmp_path):
    assert files(tmp_path, kinds=("Jobs",)).kinds == ["jobs"]
    with pytest.raises(ConfigError, match=r"'job'\. Choose from jobs, runs"):
        files(tmp_path, kinds=("job",))


def test_rotation_keeps_every_file_in_order_by_default(tmp_path):
    output = files(tmp_path, file_megabytes=20e-6)
    for n in range(5):
        output.send(batch(n))
    assert contents(tmp_path) == ['{"n":0}\n{"n":1}\n', '{"n":2}\n{"n":3}\n', '{"n":4}\n']


def test_keep_files_deletes_only_the_oldest_of_that_kind(tmp_path):
    output = files(tmp_path, file_megabytes=1e-6, keep_files=2)
    output.send(batch(9, kind="runs"))
    (tmp_path / "documents/jobs-0-notes.jsonl").write_text("mine")
    for n in range(4):
        output.send(batch(n))
    assert contents(tmp_path) == ["mine", '{"n":2}\n', '{"n":3}\n']
    assert contents(tmp_path, "runs") == ['{"n":9}\n']


@pytest.mark.parametrize(
    ("left", "repaired"),
    [('{"n":1}\n{"n', '{"n":1}\n'), ('{"n":1}\n\0\0\0', '{"n":1}\n'), ('{"n', ""), ("", "")],
)
def test_a_torn_last_line_is_dropped(tmp_path, left, repaired):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/jobs-20260101T000000Z.jsonl").write_text(left)
    files(tmp_path).send(batch(2))
    assert contents(tmp_path) == [repaired + '{"n":2}\n']


def test_a_file_that_was_moved_away_is_followed_by_one_of_a_new_name(tmp_path):
    output = files(tmp_path)
    output.send(batch(1))
    [first] = (tmp_path / "documents").iterdir()
    first.unlink()
    output.send(batch(2))
    assert contents(tmp_path) == ['{"n":2}\n']
    assert not first.exists()


def test_a_batch_that_cannot_be_made_durable_fails_and_leaves_no_trace(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    output = files(tmp_path)
    output.send(batch(1))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OutputError, match="No space left on device"):
        output.send(batch(2))
    assert contents(tmp_path) == ['{"n":1}\n']


def test_on_a_filling_disk_snapshots_wait_first_and_then_jobs(tmp_path, monkeypatch):
    output = files(tmp_path)
    disk(monkeypatch, total_megabytes=20_000, free_megabytes=3000)
    with pytest.raises(OutputError, match="3,000 MB are free, and pool must leave 4,000 MB"):
        output.send(batch(1, kind="pool"))
    output.send(batch(2))
    disk(monkeypatch, total_megabytes=20_000, free_megabytes=1900)
    with pytest.raises(OutputError, match="jobs must leave 2,000 MB"):
        output.send(batch(3))
    assert contents(tmp_path) == ['{"n":2}\n']


def test_setting_keep_files_frees_a_full_disk_as_the_error_advises(tmp_path, monkeypatch):
    def usage(path):
        return SimpleNamespace(total=100, free=100 - len("".join(contents(tmp_path))))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    options = {"file_megabytes": 10e-6, "keep_free_megabytes": 70e-6}
    for n in range(3):
        files(tmp_path, **options).send(batch(n))
    with pytest.raises(OutputError, match="set keep_files"):
        files(tmp_path, **options).send(batch(3))
    files(tmp_path, **options, keep_files=2).send(batch(3))
    assert contents(tmp_path) == ['{"n":2}\n', '{"n":3}\n']
