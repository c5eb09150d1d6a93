from collections import Counter
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper import formats
from shipper.formats.format import Origin
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.settings.attributes import Attributes

LONG = (
    b'MyType = "Scheduler"\nName = "ap1"\nLastHeardFrom = 1800000030\n\nMyType = "Scheduler"\nName = "ap2"\n'
)
JSON = b'[\n{\n  "MyType": "Scheduler", "Name": "a}\\"{", "X": {"y": 1}\n}\n,\n'
JSON += b'{\n  "MyType": "Scheduler", "Name": "b"\n}\n]\n'


def convert(content, name=None, cuts=(), settings=None):
    format = formats.named(name or formats.recognise(content))
    converter = format.converter(Origin("ap1.example.org", UTC, "file", 0, "id"), settings or Settings())
    converted, start = [], 0
    for cut in sorted(cuts):
        end = start + format.boundary(content[start:cut])
        converted += converter.convert(content[start:end], start)
        start = end
    return converted + converter.convert(content[start:], start)


@pytest.mark.parametrize("option", ["-long", "-json", "-jsonl"])
def test_a_dump_of_history_gives_the_documents_of_the_history_file(pool, samples, option):
    history = (samples / "spool/history").read_bytes()
    (copy := pool.directory / "history-to-dump").write_bytes(history)
    dump = pool.run("condor_history", "-file", copy, option).encode()
    expected = {(job.index, job.id): job.fields() for job in convert(history)}
    assert len(expected) > 30
    assert {(job.index, job.id): job.fields() for job in convert(dump)} == expected


@pytest.mark.parametrize("option", ["-long", "-json"])
@pytest.mark.parametrize("name, source", [("spool/epoch_history", ["-epochs"]), ("log/startd_history", [])])
def test_a_dump_of_runs_is_filed_as_runs(pool, samples, name, source, option):
    def told(content):
        runs = [(run.index, run.fields()) for run in convert(content)]
        return Counter((index, run["GlobalJobId"], run["Outcome"], str(run["usage"])) for index, run in runs)

    (copy := pool.directory / "runs-to-dump").write_bytes((samples / name).read_bytes())
    assert told(pool.run("condor_history", *source, "-file", copy, option).encode()) == told(
        copy.read_bytes()
    )


TRANSFER = """ClusterID = 5
InputPluginResultList = { [ TransferUrl = "https://web/a"; TransferSuccess = true; TransferTotalBytes = 3 ] }
ProcID = 0
EpochWriteDate = 1700000000
"""


@pytest.mark.parametrize("option", ["-long", "-json"])
def test_a_dump_of_transfers_is_filed_as_transfers(pool, option):
    epochs = TRANSFER + "*** INPUT ClusterId=5 ProcId=0 CurrentTime=1700000000\n"
    (file := pool.directory / "transfers-to-dump").write_text(epochs)
    (dumped,) = convert(pool.run("condor_history", "-epochs", "-type", "all", "-file", file, option).encode())
    assert (dumped.index, dumped.fields()["Bytes"]) == ("transfers-2023.11", 3)
    assert dumped.fields() == convert(epochs.encode())[0].fields()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('EpochAdType = "COMMON"', ("transfers", "COMMON", None)),
        ("OutputPluginResultList = { }\nJobStatus = 2", ("transfers", None, None)),
        ('EpochAdType = "SPAWN"', ("runs", "SPAWN", None)),
        ('Name = "slot1@ep1"\nMachine = "ep1"', ("runs", "UNKNOWN", None)),
        ('EpochAdType = "SPAWN"\nJobStatus = 2\nQDate = 1', ("runs", "EPOCH", "succeeded")),
        ('EpochAdType = "SPAWN"\nJobStatus = 2\nQDate = 1\nShadowBday = 1700000000', ("runs", "SPAWN", None)),
        ("InputPluginResultList = { }\nJobStatus = 2\nQDate = 1", ("runs", "EPOCH", "succeeded")),
    ],
)
def test_an_epoch_record_is_told_without_its_banner_and_a_run_cannot_pass_for_another(lines, expected):
    (found,) = convert(f"ClusterId = 5\nProcId = 0\n{lines}\nEpochWriteDate = 1700000000\n".encode())
    assert (found.kind, found.fields().get("EpochAdType"), found.fields().get("Outcome")) == expected


def test_part_of_an_ad_is_no_snapshot():
    assert convert(LONG + b'\nCpus = 4\nEnv = "A=hunter2"\n')[2:] == [
        Rejected("not the ad of a job or a daemon", "Cpus = 4")
    ]


def test_a_job_cannot_pass_for_a_run(samples):
    job = (samples / "spool/history").read_bytes().partition(b"***")[0]
    assert [found.kind for found in convert(b"StarterExitStatus = 0\nEpochWriteDate = 1\n" + job)] == ["jobs"]


def test_a_dump_of_no_ads_is_no_error():
    assert convert(b"[\n]\n") == []


def test_a_per_job_history_file_is_one_job(samples):
    history = (samples / "spool/history").read_bytes()
    assert convert(history.partition(b"***")[0]) == convert(history)[:1]


def test_of_an_attribute_that_is_written_twice_the_last_counts():
    cluster = b'Owner = "alice"\nClusterId = 1\nJobStatus = 1\nRemoteWallClockTime = 0.0\n'
    (job,) = convert(cluster + b"ProcId = 0\nJobStatus = 4\nRemoteWallClockTime = 18.0\n")
    assert (job.kind, job.fields()["Owner"], job.fields()["RemoteWallClockTime"]) == ("jobs", "alice", 18)


def test_jobs_that_run_together_are_refused_and_not_merged():
    (rejected,) = convert(b'GlobalJobId = "a#1.0"\nJobStatus = 4\nGlobalJobId = "a#2.0"\nJobStatus = 4\n')
    assert rejected.reason == "several ads with no blank line between them"


@pytest.mark.parametrize(("name", "count"), [("slots", 7), ("queue", 12), ("submitter", 7), ("schedd", 1)])
def test_other_ads_are_snapshots_of_their_own_time(samples, name, count):
    snapshots = convert((samples / f"collector/{name}.ads").read_bytes())
    assert {snapshot.index for snapshot in snapshots} == {"pool-2026.12.28"}
    assert len({snapshot.id for snapshot in snapshots}) == count


def test_a_job_that_has_ended_but_is_still_queued_is_a_snapshot():
    dump = b"\n\n-- Schedd: ap1 : <127.0.0.1:9618?... @ 01/15/27\n"
    dump += b"ClusterId = 1\nProcId = 0\nJobStatus = 4\nServerTime = 1800000030\n"
    (snapshot,) = convert(dump)
    assert (snapshot.kind, snapshot.fields()["@timestamp"]) == ("pool", "2027-01-15T08:00:00Z")


@pytest.mark.parametrize("content", [LONG, JSON])
def test_crlf_and_a_byte_order_mark_change_nothing(content):
    assert convert(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")) == convert(content)


@given(st.sampled_from([LONG, JSON]), st.lists(st.integers(0, 120)))
def test_documents_do_not_depend_on_where_blocks_are_cut(content, cuts):
    assert [type(record) for record in convert(content)] == [Document, Document]
    assert convert(content, cuts=cuts) == convert(content)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"Dear diary\n\nA = 1\n",
        b"DAEMON_LIST = MASTER\nCONDOR_HOST = cm\n",
        b"executable = a\nname = b\nqueue\n",
        b'{"name": "package", "version": 1}',
        b'{"@timestamp": "2027-01-01T00:00:00Z", "MyType": "Job"}\n',
        b"[1, 2]",
    ],
)
def test_what_is_not_ads_is_not_recognised(content):
    assert not formats.named("dump").recognises(content)
    assert not formats.named("json-dump").recognises(content)


def test_a_torn_json_record_costs_only_itself_and_leaks_nothing():
    good = b'{"MyType": "Scheduler", "Name": "a"}\n'
    converted = convert(good + b'{"MyType": "Job", "Environment": "hunter2\n' + good + b'{"Env": "hunter2"')
    assert [type(record) for record in converted] == [Document, Rejected, Document, Rejected]
    assert "hunter2" not in str(converted)


def test_a_json_record_that_lost_its_start_is_reported():
    good = b'{"MyType": "Scheduler", "Name": "a"}\n'
    converted = convert(good + b'"Name": "b"}\n' + good)
    assert [type(record) for record in converted] == [Document, Rejected, Document]
    assert converted[1].reason.startswith("the record at byte 37 is not JSON")


def test_a_json_dump_that_was_cut_short_says_so():
    _, rejected = convert(JSON[:-8])
    assert rejected.reason == f"the record at byte {JSON.rindex(b'{')} is not JSON: unexpected end of data"


def test_snapshots_hold_no_secret_and_no_user_whom_the_site_hides(samples):
    dump = b"\n".join(
        (samples / f"collector/{name}.ads").read_bytes() for name in ("slots", "submitter", "queue")
    )
    dump += b'\nMyType = "Scheduler"\nName = "ap1"\nClaimId = "hunter2"\nOwner_alice_JobsStarted = 1\n'
    snapshots = convert(dump, settings=Settings(attributes=Attributes(drop=("Owner",))))
    assert not [
        ad for ad in snapshots if b"hunter2" in ad.body or b"alice@" in ad.body or b"_alice" in ad.body
    ]
    assert len({ad.id for ad in snapshots}) == 7 + 7 + 12 + 1
