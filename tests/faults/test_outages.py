"""Outages, a full spool, a full disk, and state that is damaged: nothing is lost, or the loss is told."""

import os
import random
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.faults.site import global_ids, job, jobs, real_jobs
from tests.faults.storm import EventLog
from tests.lab.history import Writer
from tests.lab.machine import IS_ROOT, Unavailable, program

MARCH = 1772323200  # 2026-03-01T00:00:00Z


def noise(seed, size=2000):
    """Text that compresses to half, and no further."""
    return random.Random(seed).randbytes(size // 2).hex()


def heavy_jobs(first, last):
    return [job(number, Iwd=f'"{noise(number)}"') for number in range(first, last + 1)]


def spool_bytes(site):
    return sum(path.stat().st_size for path in site.state_dir.glob("spool/*/*"))


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a disk of 3 MB, mounted in a namespace that ends with the test."""
    script = 'mount -t tmpfs -o size=3m tmpfs "$0" && echo mounted && exec cat'
    command = [program("unshare"), "--mount", *([] if IS_ROOT else ["--map-root-user"]), "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, tmp_path], **pipes, text=True) as holder:
        if (said := holder.stdout.readline()) != "mounted\n":
            raise Unavailable(f"cannot mount a tmpfs: {said}")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab") as filler:
        filler.write(bytes(4 * 2**20))
    return disk / "filler"


def test_an_outage_longer_than_the_files_are_kept_is_bridged_by_the_spool_across_restarts(site):
    site.writer = Writer(site.history, rotations=1)
    site.proxy.stop()
    for start in (0, 300):
        agent = site.start()
        agent.wait_for_log("shipping to")
        for first in range(start, start + 300, 150):
            site.writer.rotate()
            site.write(real_jobs(2000)[first : first + 150])
            site.wait_until_read(agent)
        agent.kill()
    (output,) = site.status(expect=1)["outputs"]
    assert 0 < output["spool_bytes"] < 600 * 1000
    assert output["waiting_since_seconds"]

    site.proxy.start()
    site.run_once()
    site.assert_complete()
    assert spool_bytes(site) == 0
    assert site.status(expect=0)["gaps"] == []


def test_in_a_full_spool_logs_give_way_and_are_counted_while_jobs_wait_in_their_files(site):
    log, count = site.shipper.directory / "SchedLog", 700
    lines = (f"03/01/26 00:{n // 60:02}:{n % 60:02} (pid:1) Note {noise(n)}\n" for n in range(count))
    log.write_text("".join(lines))
    site.configure(spool_max_megabytes=1, sources_daemon_log=log, logs_every_line="true")
    site.proxy.stop()
    agent = site.start()
    agent.wait_for(lambda: site.saved("status").get("documents_read", {}).get("logs") == count)
    site.write(heavy_jobs(1, 3000))
    agent.wait_for(lambda: site.saved("status")["paused"])
    status = site.status(expect=1)
    assert "Reading has stopped: the spool has no room, so history waits in its files." in status["problems"]
    assert spool_bytes(site) < 1_600_000  # The limit, and one block.
    assert "the spool was full" in agent.log

    site.proxy.start()
    site.wait_until_complete(agent)
    assert agent.stop() == 0
    status = site.status(expect=1)
    given_up = sum(gap["documents"] for gap in status["gaps"] if "documents of logs-" in gap["reason"])
    assert 0 < given_up == count - site.cluster.count("logs") <= status["given_up"]
    assert len(site.indexed_gaps()) == status["gaps_total"]


def test_files_rotated_away_while_the_agent_is_stopped_are_a_gap_in_the_log_status_and_index(site):
    site.writer = Writer(site.history, rotations=1)
    site.write([job(1, seconds=MARCH)])
    site.run_once()
    for hour in (1, 2, 3):
        site.writer.append(job(hour * 10, seconds=MARCH + hour * 3600))
        site.writer.rotate()
    site.writer.append(job(40, seconds=MARCH + 4 * 3600))

    said = site.run_once(expect=1).stderr
    assert f"Gap in {site.history} from 2026-03-01 00:00:00 to 2026-03-01 03:00:00 UTC" in said
    assert set(site.by_number()) == {1, 30, 40}
    (gap,) = site.status(expect=1)["gaps"]
    assert (gap["start_seconds"], gap["end_seconds"]) == (MARCH, MARCH + 3 * 3600)
    assert "2026-03-01 03:00:00 UTC" in site.shipper("status", expect=1).stdout
    (indexed,) = site.indexed_gaps()
    assert (indexed["gap_start"], indexed["gap_end"]) == ("2026-03-01T00:00:00Z", "2026-03-01T03:00:00Z")
    site.run_once()  # It is told once.


def test_an_event_log_that_is_rotated_just_after_its_header_was_read_is_no_gap(site):
    log = EventLog(site.shipper.directory / "EventLog", max_bytes=400, release=None)
    log.submit(1)
    site.run_once("--event-log", log.path)
    log.submit(2)
    log.submit(3)
    assert log.path.with_suffix(".old").exists()
    site.run_once("--event-log", log.path)
    assert sorted(event["ClusterId"] for event in site.cluster.documents("events")) == [1, 2, 3]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("checkpoints/*.position.json", flip),
        ("checkpoints/*.position.json", Path.unlink),
        ("checkpoints/spool.json", halve),
        ("checkpoints", shutil.rmtree),
    ],
)
def test_a_harmed_checkpoint_is_told_and_costs_no_record(site, pattern, harm):
    site.write(jobs(1, 50))
    site.spool_and_kill()
    harm(*site.state_dir.glob(pattern))
    assert "Gap in" in site.run_once(expect=1).stderr
    site.assert_complete()
    assert len(site.indexed_gaps()) == site.status(expect=1)["gaps_total"] > 0
    site.run_once()


@pytest.mark.parametrize(
    ("pattern", "harm"), [("spool/jobs-*/*", flip), ("spool/jobs-*/*", halve), ("spool", shutil.rmtree)]
)
def test_a_harmed_spool_is_a_gap_that_verify_repairs(site, pattern, harm):
    site.write(jobs(1, 50))
    site.spool_and_kill()
    harm(*site.state_dir.glob(pattern))
    site.write(jobs(51, 60))
    assert "are damaged or missing" in site.run_once(expect=1).stderr
    assert set(site.by_number()) == set(range(51, 61))
    assert any("jobs-2027.01" in gap["text"] and gap["value"] > 0 for gap in site.indexed_gaps())
    assert site.verify("--repair")["repaired"] == 50
    site.assert_complete()


def test_a_spool_that_is_deleted_under_a_running_agent_is_a_gap_and_the_agent_goes_on(site):
    site.write(jobs(1, 5))
    site.proxy.stop()
    agent = site.start()
    site.wait_until_read(agent)
    shutil.rmtree(site.state_dir / "spool")
    site.proxy.start()
    agent.wait_for_log("jobs-2027.01 are damaged or missing")
    site.write(jobs(6, 7))
    agent.wait_for(lambda: set(site.by_number()) == {6, 7})


def test_the_spool_leaves_free_space_on_its_disk(site, small_disk):
    site.state_dir = small_disk / "state"
    site.configure(state_dir=site.state_dir, spool_keep_free_megabytes=2)
    site.write(heavy_jobs(1, 4000))
    site.proxy.stop()
    agent = site.start()
    agent.wait_for(lambda: site.saved("status").get("paused"))
    assert shutil.disk_usage(small_disk).free > 1_400_000  # The reserve, less one block.
    site.proxy.start()
    site.wait_until_complete(agent)


def test_on_a_full_disk_the_agent_stops_reading_keeps_what_it_has_and_tells_of_the_gap(site, small_disk):
    site.state_dir = small_disk / "state"
    site.configure(state_dir=site.state_dir, spool_keep_free_megabytes=0)
    site.writer = Writer(site.history, rotations=1)
    site.write(jobs(1, 50))
    site.spool_and_kill()
    filler = fill(small_disk)

    agent = site.start()
    agent.wait_for_log("Reading stops until the state directory can be written again")
    agent.wait_for(lambda: site.cluster.count("jobs") == 50)
    agent.kill()
    site.write(jobs(51, 60))
    for first in (61, 71):
        site.writer.rotate()
        site.write(jobs(first, first + 9))
    fill(small_disk)
    agent = site.start()
    agent.wait_for_log("Reading stops")
    agent.wait_for(lambda: fill(small_disk) and "is full" in site.shipper("status", expect=None).stdout)

    filler.unlink()
    agent.wait_for(lambda: site.cluster.count("jobs") == 70)
    agent.wait_for(lambda: any("rotated away" in gap["text"] for gap in site.indexed_gaps()))
    assert global_ids(site.cluster) == sorted(site.written[:50] + site.written[60:])
