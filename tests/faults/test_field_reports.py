"""Ways in which other shippers have lost or spoilt records, and input that is awkward for any."""

import os
import threading
import zlib
from datetime import UTC, datetime

import pytest

from shipper.delivery.checkpoints import Checkpoints
from tests.faults.site import OLD, job, jobs
from tests.lab import proxy as faults
from tests.lab.history import Writer


def test_25000_jobs_that_finish_while_the_agent_is_stopped_all_arrive(site):
    site.write([job(0)])
    site.run_once()
    site.write(jobs(1, 12_000))
    site.writer.rotate()
    site.write(jobs(12_001, 25_000))
    site.run_once()
    site.assert_complete()


def test_a_kill_between_the_reply_and_the_checkpoint_makes_no_duplicate(site):
    killed = threading.Event()

    def kill(exchange):
        faults.relay(exchange)
        agent.kill()
        killed.set()

    site.write(jobs(1, 5))
    site.proxy.inject(kill, times=1, path="jobs-2027.01/_bulk")
    agent = site.start()
    assert killed.wait(60)
    site.run_once()
    site.assert_complete()
    assert sum("ap1#1.0#1#1798761600" in ids for ids in site.proxy.bulks) == 2
    assert site.status(expect=0)["gaps"] == []


def test_removed_restarted_and_oddly_typed_jobs_keep_their_times_hours_and_values(site):
    restarted = {"RemoteWallClockTime": 10000.0, "LastRemoteWallClockTime": 2000.0, "RemoteUserCpu": 1900.0}
    restarted |= {"RemoteSysCpu": 0.0, "CommittedTime": 2000, "NumJobStarts": 2, "JobUniverse": 5}
    site.write(
        [
            job(1, JobStatus=3, CompletionDate=0, EnteredCurrentStatus=OLD),
            job(2, JobStatus=3, CompletionDate=None, EnteredCurrentStatus=OLD),
            job(3, RequestCpus=1, ExitCode=0, **restarted),
            job(4, RequestCpus=4, ExitCode=1, **restarted),
            job(5, TaskId=7),
            job(6, TaskId='"0-3"', Rank="Mips"),
            job(7, Args='"caf\xe9"'),
        ]
    )
    site.run_once()
    site.assert_complete()
    found = site.by_number()
    assert found[1]["@timestamp"] == found[2]["@timestamp"] == "2023-11-14T22:21:40Z"
    assert found[3]["usage"]["cpu_efficiency"] == pytest.approx(0.95)
    assert found[4]["usage"]["failed_core_hours"] == pytest.approx(8000 / 3600)
    assert found[4]["usage"]["evicted_core_hours"] == pytest.approx(32000 / 3600)
    assert found[5]["custom"] == {"num": {"taskid": 7}}
    assert (found[6]["custom"], found[6]["expr"]) == ({"str": {"taskid": "0-3"}}, {"rank": "Mips"})
    assert found[7]["Args"] == "caf\ufffd"


def test_a_replay_with_a_corrected_formula_overwrites_the_same_jobs(site):
    config = site.shipper.directory / "config.toml"
    site.write(jobs(1, 3, RequestCpus=2))
    for factor in (1, 10):
        config.write_text(f'[attributes.derive]\nScore = "RequestCpus * {factor}"\n')
        site.shipper("ship", site.history, "--config", config)
    site.assert_complete()
    assert [document["custom"]["num"]["score"] for document in site.by_number().values()] == [20, 20, 20]


def test_an_event_of_new_years_eve_that_is_read_in_january_is_in_the_old_year(site):
    log = site.shipper.directory / "EventLog"
    log.write_text("000 (001.000.000) 12/31 23:59:50 Job submitted from host: <127.0.0.1:9618>\n...\n")
    new_year = datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()
    os.utime(log, (new_year, new_year))
    site.configure(timezone="America/Chicago")
    site.run_once("--event-log", log)
    assert [event["@timestamp"] for event in site.cluster.documents("events")] == ["2026-01-01T05:59:50Z"]


def test_a_longer_file_with_the_inode_of_a_deleted_one_is_read_from_its_start(site):
    site.write(jobs(1, 50))
    site.run_once()
    site.history.write_bytes(b"")  # The same inode for certain.
    site.write(jobs(51, 150))
    assert "1 new gaps" in site.run_once(expect=1).stderr
    site.assert_complete()


def test_a_file_of_more_than_2_gb_is_followed_past_that_offset(site):
    site.write([job(1)])
    site.run_once()
    # A hole stands for gigabytes that have been read, and the checkpoint is moved past it.
    os.truncate(site.history, 2**31 + 2**20)
    (path,) = site.state_dir.glob("checkpoints/*.position.json")
    position = site.saved(path.stem)
    position["files"][0] |= {"offset": 2**31 + 2**20, "witness": zlib.crc32(bytes(256))}
    Checkpoints(site.state_dir).save(path.stem, position)
    site.writer = Writer(site.history, max_bytes=2**32)
    site.write(jobs(2, 3))
    site.run_once()
    site.assert_complete()
    assert site.status(expect=0)["sources"][0]["offset"] == site.history.stat().st_size > 2**31


def test_an_alias_with_a_write_index_takes_the_jobs(site):
    site.shipper("setup")
    alias = f"{site.cluster.prefix}-jobs-2027.01"
    site.cluster.request("PUT", f"{alias}.a", {"aliases": {alias: {}}})
    site.cluster.request("PUT", f"{alias}.b", {"aliases": {alias: {"is_write_index": True}}})
    site.write([job(1, Colour='"red"')])
    site.run_once()
    assert [hit["_index"] for hit in site.cluster.hits("jobs")] == [f"{alias}.b"]


def test_awkward_records_leave_their_neighbours_intact_and_the_agent_running(site):
    doubling = {"S0": '"xxxxxxxx"'} | {f"S{n}": f"strcat(S{n - 1},S{n - 1})" for n in range(1, 60)}
    awkward = {
        "torn": job(101)[:70],
        "NUL bytes": b"\0" * 8192,
        "a line of megabytes": job(102, Args=f'"{"x" * 5_000_000}"'),
        "1970": job(103, seconds=1),
        "9999": job(104, seconds=253402300799),
        "no GlobalJobId": job(105, GlobalJobId=None),
        "a long id": job(106, GlobalJobId=f'"{"x" * 600}"'),
        "circular": job(107, A="B + 1", B="A + 1"),
        "deeply nested": job(108, A="(" * 1900 + "1" + ")" * 1900, B="{" * 5000 + "}" * 5000),
        "doubling": job(109, **doubling),
        "a slow regular expression": job(110, A=f'regexp("(a+)+$","{"a" * 60}!")'),
        "a long sum": job(111, A="+".join("1" * 100_000)),
    }
    site.write([job(0)])
    agent = site.start()
    for number, record in enumerate(awkward.values(), 1):
        site.writer.append(record + job(number))
    expected = {*range(len(awkward) + 1), *range(102, 112)}
    agent.wait_for(lambda: site.cluster.count("jobs") >= len(expected))
    assert agent.stop() == 0
    found = site.by_number()
    assert set(found) == expected
    assert all(found[number]["GlobalJobId"] == f"ap1#{number}.0#1" for number in range(len(awkward) + 1))
    assert found[102]["truncated"] == ["Args"]
    assert [name.rpartition("-")[2] for name in site.cluster.indices("jobs")] == ["2027.01", "undated"]
    (letter,) = site.dead_letters()
    assert "torn" in letter["reason"]
    assert site.verify()["missing"] == 0
