import shutil
from types import SimpleNamespace

import pytest

from shipper.delivery import dead_letters
from shipper.delivery.dead_letters import DeadLetters
from shipper.errors import OutputError
from shipper.records import Document, Rejected


def refused(index):
    return [(Document(index, "1", b"{}"), "odd")]


def fill(state_dir, megabytes):
    dead_letters.directory(state_dir).mkdir(exist_ok=True)
    with (path := dead_letters.directory(state_dir) / "earlier.jsonl").open("wb") as file:
        file.truncate(int(megabytes * 10**6))
    return path


@pytest.mark.parametrize(("disk_megabytes", "limit_megabytes"), [(100_000, 200), (500, 50), (5, 1)])
def test_jobs_are_kept_up_to_the_limit_and_then_must_wait(
    tmp_path, monkeypatch, disk_megabytes, limit_megabytes
):
    free_bytes = (disk_megabytes - limit_megabytes) * 10**6
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free_bytes))
    letters = DeadLetters(tmp_path, "agent")
    fill(tmp_path, limit_megabytes * 0.99)
    letters.add("cluster", refused("jobs-2027.01"))
    earlier = fill(tmp_path, limit_megabytes)
    with pytest.raises(OutputError, match=r"dead-letters is full\. Move its files elsewhere.*: odd"):
        letters.add("cluster", refused("jobs-2027.01"))
    earlier.unlink()
    letters.add("cluster", refused("jobs-2027.01"))
    assert dead_letters.count(tmp_path) == letters.count == 2


def test_past_half_of_the_limit_other_kinds_wait_and_texts_are_given_up_and_counted(tmp_path):
    gaps = []
    letters = DeadLetters(tmp_path, "agent", gaps.append)
    fill(tmp_path, 100)
    with pytest.raises(OutputError):
        letters.add("cluster", refused("logs-2026.12.28"))
    letters.add("history", [Rejected("torn", "A = 1")] * 3)
    assert [(gap.source, gap.documents) for gap in gaps] == [("history", 3)]
    assert not letters.path.exists()
