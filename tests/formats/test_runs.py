from collections import Counter

import pytest

from shipper import formats
from tests.formats.reader import convert, record


def fields_of(samples, pattern, kind):
    data = b"".join(path.read_bytes() for path in sorted(samples.glob(pattern)))
    assert formats.recognise(data) == kind
    documents, rejected = convert(data, kind)
    assert rejected == []
    assert len({document.id for document in documents}) == len(documents)
    return [document.fields() for document in documents]


def core_hours(documents):
    return sum(fields["usage"].get("core_hours", 0) for fields in documents)


def test_the_sample_runs_add_up_to_about_the_sample_jobs(samples):
    jobs = fields_of(samples, "spool/history*", "history")
    runs = fields_of(samples, "spool/epoch_history", "epoch-history")
    slot_runs = fields_of(samples, "log/startd_history*", "startd-history")
    assert (len(jobs), len(runs), len(slot_runs)) == (127, 125, 123)
    # These runs last seconds, and each of the three clocks rounds to one.
    assert core_hours(runs) == pytest.approx(core_hours(jobs), rel=0.1)
    assert core_hours(slot_runs) == pytest.approx(core_hours(jobs), rel=0.15)


@pytest.mark.parametrize(
    ("pattern", "kind"), [("spool/epoch_history", "epoch-history"), ("log/startd_history*", "startd-history")]
)
def test_an_evicted_run_does_not_look_completed(samples, pattern, kind):
    runs = [run for run in fields_of(samples, pattern, kind) if run["ClusterId"] == 14]
    assert Counter(run["Outcome"] for run in runs) == {"evicted": 3, "succeeded": 3}
    for run in (run for run in runs if run["Outcome"] == "evicted"):
        assert run["Status"] != "Completed"
        assert run["usage"]["evicted_core_hours"] == run["usage"]["core_hours"] == 13 / 3600


def epoch(kind="EPOCH", **attributes):
    banner = f'*** {kind} ClusterId=7 ProcId=1 RunInstanceId=2 Owner="alice" CurrentTime=1700003600\n'
    documents, rejected = convert(record(banner=banner, CompletionDate=None, **attributes), "epoch-history")
    assert rejected == []
    return documents


def test_a_run_keeps_the_work_that_a_checkpoint_saved():
    (run,) = epoch(
        RequestCpus=1,
        ShadowBday=1700000000,
        JobCurrentStartDate=1700000000,
        JobLastCheckpointTime=1700002700,
        LastVacateTime=1700003600,
    )
    usage = run.fields()["usage"]
    assert (run.index, usage["good_core_hours"], usage["evicted_core_hours"]) == ("runs-2023.11", 0.75, 0.25)


def test_a_duration_left_from_an_earlier_run_is_not_counted_again():
    (run,) = epoch(RequestCpus=1, ShadowBday=1700003564, ActivationDuration=9000, HoldReasonCode=13)
    assert (run.fields()["Outcome"], run.fields()["usage"]["core_hours"]) == ("held", 0.01)


@pytest.mark.parametrize(("reason", "outcome"), [(None, "succeeded"), ('""', "evicted")])
def test_an_eviction_in_the_second_that_a_run_began_is_this_runs_only_with_a_reason(reason, outcome):
    (run,) = epoch(ShadowBday=1700003600, LastVacateTime=1700003600, VacateReason=reason, ExitCode=0)
    assert run.fields()["Outcome"] == outcome


def test_a_spawn_record_has_no_usage():
    (spawn,) = epoch("SPAWN", GlobalJobId=None, JobStatus=None, ShadowBday=1700003600)
    fields = spawn.fields()
    assert (fields["EpochAdType"], fields["ScheddName"], fields["ClusterId"]) == (
        "SPAWN",
        "schedd.example.org",
        7,
    )
    assert not {"usage", "Outcome"} & set(fields)


def test_each_transfer_attempt_is_a_document():
    retried = (
        '[ TransferUrl = "pelican://bob:hunter2@fed.example.org/a.dat"; TransferProtocol = "pelican"; '
        'TransferSuccess = true; TransferFileName = "a.dat"; DeveloperData = [ Attempts = 2; '
        'Endpoint0 = "cache-a:8443"; TransferTime0 = 0.5; TransferFileBytes0 = 0; '
        'TransferError0 = "timed out"; '
        'Endpoint1 = "cache-b:8443"; TransferTime1 = 2.5; TransferFileBytes1 = 5000 ] ]'
    )
    failed = (
        '[ TransferUrl = "https://web.example.org/b.dat"; TransferSuccess = false; TransferError = "404"; '
        "TransferStartTime = 100; TransferEndTime = 103; TransferTotalBytes = 9; "
        'TransferErrorData = { [ ErrorType = "Specification" ] } ]'
    )
    documents = epoch(
        "INPUT", GlobalJobId=None, JobStatus=None, InputPluginResultList=f"{{ {retried},{failed} }}"
    )
    names = [
        "Direction",
        "Protocol",
        "Endpoint",
        "Bytes",
        "DurationSeconds",
        "Success",
        "Error",
        "Attempt",
        "Final",
    ]
    assert [[document.fields().get(name) for name in names] for document in documents] == [
        ["input", "pelican", "cache-a:8443", 0, 0.5, False, "timed out", 1, False],
        ["input", "pelican", "cache-b:8443", 5000, 2.5, True, None, 2, True],
        ["input", "https", "web.example.org", 9, 3, False, "404", 1, True],
    ]
    assert documents[2].fields()["ErrorType"] == "Specification"
    assert {(d.index, d.fields()["ClusterId"]) for d in documents} == {("transfers-2023.11", 7)}
    assert len({document.id for document in documents}) == 3
    assert not any(b"hunter2" in document.body for document in documents)


@pytest.mark.parametrize("claimed", ['"SPAWN"', '"INPUT"', '{"EPOCH"}', 5, 'toUpper("spawn")'])
def test_the_banner_and_not_the_job_says_what_a_record_is(claimed):
    (run,) = epoch(EpochAdType=claimed, RequestCpus=1, ShadowBday=1700000000)
    assert (run.fields()["EpochAdType"], run.fields()["usage"]["core_hours"]) == ("EPOCH", 1)


def test_a_run_with_an_absurd_date_still_arrives():
    (run,) = epoch(EpochWriteDate="1e308", RequestCpus=10**6, ShadowBday=1700000000)
    assert (run.index, "core_hours" in run.fields()["usage"]) == ("runs-undated", False)


@pytest.mark.parametrize(
    "claims",
    [
        'ClusterId = 9; globaljobid = "other#9.0#1"; EpochWriteDate = 1600000000; Owner = "bob"',
        "ClusterId = 9; clusterid = 9; EpochWriteDate = 1; epochwritedate = 1",
        'DeveloperData = [ GlobalJobId = "other#9.0#1" ]',
    ],
)
def test_a_plugin_cannot_charge_its_transfer_to_another_job(claims):
    (transfer,) = epoch("INPUT", GlobalJobId=None, InputPluginResultList=f"{{ [ {claims} ] }}")
    told = [transfer.fields()[name] for name in ("ClusterId", "Owner", "ScheddName", "RecordTime")]
    assert told == [7, "alice", "schedd.example.org", 1700003600]


def test_what_a_plugin_nests_reaches_the_fields_of_its_attempt():
    result = (
        "{ [ TransferClass = 1; DeveloperData = [ Attempts = 2; TransferHTTPStatusCode = 200; Own = 1; "
        "TimeToFirstByte0 = 9.5; TimeToFirstByte1 = 0.5 ]; "
        'TransferErrorData = { [ FailedServer = "cache-a"; '
        "DeveloperData = [ PelicanErrorCode = 6002 ] ] } ] }"
    )
    documents = epoch("INPUT", InputPluginResultList=result, TransferClass='"INPUT"')
    names = ["TimeToFirstByte", "FailedServer", "PelicanErrorCode", "TransferHttpStatusCode", "TransferClass"]
    assert [[document.fields().get(name) for name in names] for document in documents] == [
        [9.5, "cache-a", 6002, None, None],
        [0.5, None, None, 200, 1],
    ]


@pytest.mark.parametrize("hidden", ["TransferErrorData", "ErrorString"])
def test_what_the_site_hides_of_a_transfer_error_is_nowhere(hidden):
    text = (
        'InputPluginResultList = {[TransferErrorData={[ErrorString="/home/alice"]}]}\n*** INPUT ClusterId=5\n'
    )
    assert b"alice" in convert(text, "epoch-history")[0][0].body
    assert b"alice" not in convert(text, "epoch-history", drop=[hidden])[0][0].body
