import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.reader import convert, job, record

HOUR = 3600
RAN = {
    "RequestCpus": 1,
    "RemoteWallClockTime": 10 * HOUR,
    "LastRemoteWallClockTime": 2 * HOUR,
    "NumJobStarts": 2,
}


@pytest.mark.parametrize(
    ("attributes", "id", "index", "timestamp"),
    [
        ({}, "#1700000000", "jobs-2023.11", "2023-11-14T22:13:20Z"),
        (
            {"JobStatus": 3, "CompletionDate": 0, "EnteredCurrentStatus": 1700000500},
            "#1700000500",
            "jobs-2023.11",
            "2023-11-14T22:21:40Z",
        ),
        (
            {"JobStatus": 3, "CompletionDate": None, "EnteredCurrentStatus": 1700000500},
            "#1700000500",
            "jobs-2023.11",
            "2023-11-14T22:21:40Z",
        ),
        (
            {"CompletionDate": -1, "EnteredCurrentStatus": 1701388800},
            "#1701388800",
            "jobs-2023.12",
            "2023-12-01T00:00:00Z",
        ),
        ({"CompletionDate": 5}, "#5", "jobs-undated", "1970-01-01T00:00:05Z"),
        ({"CompletionDate": 253402300799}, "#253402300799", "jobs-undated", "9999-12-31T23:59:59Z"),
        ({"CompletionDate": 10**17}, f"#{10**17}", "jobs-undated", "1970-01-01T00:00:00Z"),
        ({"CompletionDate": None}, "#0", "jobs-undated", "1970-01-01T00:00:00Z"),
    ],
)
def test_id_and_index_come_from_the_records_own_time(attributes, id, index, timestamp):
    (document,), _ = convert(record(**attributes))
    assert (document.id, document.index) == (f"ap1#1.0#1699990000{id}", index)
    assert document.fields()["@timestamp"] == timestamp


@pytest.mark.parametrize("global_id", [None, 7, f'"{"é" * 300}"'])
def test_a_missing_or_oversized_id_is_hashed(global_id):
    texts = [
        record(GlobalJobId=global_id, CompletionDate=seconds)
        for seconds in (1700000000, 1700000001, 1700000000)
    ]
    first, second, again = (document.id for document in convert("".join(texts))[0])
    assert first == again != second
    assert len(first) == 24


def test_it_derives_what_adstash_derives():
    fields = job(JobUniverse=5, LastRemoteHost='"slot1_2@glidein_7@ep.example.org"')
    derived = [fields[name] for name in ("ScheddName", "StartdSlot", "StartdName", "Status", "Universe")]
    assert derived == ["ap1", "slot1_2", "ep.example.org", "Completed", "Vanilla"]


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ({"ExitCode": 0}, "succeeded"),
        ({"ExitCode": 1}, "failed"),
        ({"ExitCode": 3, "JobSuccessExitCode": 3}, "succeeded"),
        ({"ExitBySignal": "true", "ExitSignal": 9}, "failed"),
        ({"ExitSignal": 9}, "failed"),
        ({"ExitBySignal": "false", "ExitSignal": 15, "ExitCode": 0}, "succeeded"),
        ({"JobStatus": 3, "ExitCode": 0}, "removed"),
    ],
)
def test_outcome(attributes, outcome):
    assert job(**attributes)["Outcome"] == outcome


@pytest.mark.parametrize(
    ("attributes", "good", "evicted", "failed"),
    [
        ({"CommittedTime": 2 * HOUR}, 2, 8, 0),
        ({"RequestCpus": 4, "ExitCode": 1}, 0, 32, 8),
        ({"RequestCpus": 4, "CpusProvisioned": 8}, 16, 64, 0),
        ({"CommittedTime": 9 * HOUR}, 9, 1, 0),  # checkpoints saved seven hours
        ({"JobStatus": 3, "CommittedTime": 0}, 0, 8, 2),
        ({"JobStatus": 3, "CommittedTime": 7 * HOUR}, 0, 1, 9),
        ({"LastRemoteWallClockTime": None, "CommittedTime": 3 * HOUR}, 3, 7, 0),
        ({"JobUniverse": 11, "MaxHosts": 3}, 6, 24, 0),
        ({"JobUniverse": 11, "MaxHosts": 1, "AllRemoteHosts": '"a,b"'}, 4, 16, 0),
        ({"JobUniverse": 7}, 0, 0, 0),
        ({"JobUniverse": 12}, 0, 0, 0),
    ],
)
def test_core_hours_are_good_evicted_or_failed(attributes, good, evicted, failed):
    usage = job(**RAN | attributes)["usage"]
    parts = [usage[f"{part}core_hours"] for part in ("", "good_", "evicted_", "failed_")]
    assert parts == [good + evicted + failed, good, evicted, failed]


def test_a_restarted_job_is_judged_by_its_last_run():
    usage = job(
        RequestCpus=1,
        RemoteWallClockTime=10000,
        LastRemoteWallClockTime=2000,
        RemoteUserCpu=1800,
        RemoteSysCpu=100,
        CumulativeRemoteUserCpu=7100,
        CumulativeRemoteSysCpu=100,
    )["usage"]
    assert (usage["cpu_efficiency"], usage["cpu_hours"]) == (0.95, 2)


def test_gpus_memory_and_wait():
    attributes = {"RequestGPUs": 1, "GPUsProvisioned": 2, "RequestMemory": 1000, "MemoryProvisioned": 2000}
    usage = job(**RAN, **attributes, MemoryUsage="1000 / 2", QDate=100, JobStartDate=160)["usage"]
    assert (usage["gpu_hours"], usage["memory_efficiency"], usage["wait_seconds"]) == (20, 0.25, 60)


def test_what_cannot_be_computed_is_absent():
    assert job(RequestCpus="TARGET.Cpus", RemoteWallClockTime=HOUR, QDate=100)["usage"] == {
        "gpus": 0,
        "gpu_hours": 0,
    }


_USAGE_NAMES = [
    *RAN,
    "CommittedTime",
    "CpusProvisioned",
    "RemoteUserCpu",
    "MemoryUsage",
    "RequestMemory",
    "MaxHosts",
]
_ODD = st.sampled_from(['"x"', "true", "undefined", "{ 1 }", "1E+308", "1E-308", "-1E+308"])


@given(
    st.dictionaries(st.sampled_from(_USAGE_NAMES), st.integers(-5, 10**6) | _ODD, min_size=6),
    st.sampled_from([3, 4]),
    st.sampled_from([5, 7, 11]),
)
def test_usage_adds_up_whatever_the_job_says(attributes, status, universe):
    usage = job(**attributes, JobStatus=status, JobUniverse=universe)["usage"]
    assert all(0 <= value < 1e12 for value in usage.values())
    parts = [usage.get(f"{part}_core_hours", 0) for part in ("good", "evicted", "failed")]
    assert usage.get("core_hours", 0) == sum(parts)


def test_a_job_that_takes_anothers_global_id_does_not_overwrite_it():
    ids = [(1, 0), (2, 0), (1, 1), (11, 0)]
    documents, _ = convert("".join(record(ClusterId=cluster, ProcId=proc) for cluster, proc in ids))
    assert [document.id for document in documents] == [
        "ap1#1.0#1699990000#1700000000",
        "ap1#1.0#1699990000#1700000000#2.0",
        "ap1#1.0#1699990000#1700000000#1.1",
        "ap1#1.0#1699990000#1700000000#11.0",
    ]


def test_hours_that_no_field_could_hold_are_left_out():
    usage = job(**RAN | {"RequestCpus": 3 * 10**8}, MemoryUsage=10**9, RequestMemory=10**9)["usage"]
    assert (usage.get("core_hours"), usage["memory_used_mb_hours"]) == (None, 2e9)
