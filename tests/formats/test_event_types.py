"""Each type of event, beside HTCondor's own reader."""

import json
import subprocess
import sys

import pytest

from tests.formats.event_reader import companion, event, read
from tests.lab.command import clean_environment

JOB_EVENT_LOG = """
import json, sys, htcondor2
events = [dict(event) for event in htcondor2.JobEventLog(sys.argv[1]).events(0)]
print(json.dumps(events, default=lambda ad: json.loads(ad.printJson())))
"""


def under_htcondors_names(document):
    named = {name: value for group in document.get("custom", {}).values() for name, value in group.items()}
    named |= {name.lower(): value for name, value in document.items()}
    named |= {"cluster": document.get("ClusterId"), "proc": document.get("ProcId")}
    if "StartdSlot" in document:
        named["startdname"] = f"{document['StartdSlot']}@{document['StartdName']}"
    return named


@pytest.mark.parametrize("name, count", [("events/every-type.log", 52), ("log/user.log", 555)])
def test_names_and_values_agree_with_jobeventlog(samples, name, count):
    command = [sys.executable, "-c", JOB_EVENT_LOG, samples / name]
    theirs = json.loads(subprocess.check_output(command, env=clean_environment()))
    ours = read((samples / name).read_bytes())
    assert len(ours) == len(theirs) == count
    differences = {
        (expected["EventTypeNumber"], name, str(value), str(document.get(name.lower())))
        for document, expected in zip(map(under_htcondors_names, ours), theirs, strict=True)
        for name, value in expected.items()
        if document.get(name.lower()) != value
    }
    assert differences <= {
        (15, "TerminatedBySignal", "-1", "None"),  # not in the file
        (33, "Attribute", "", "JobPrio"),  # JobEventLog reads "Changing ..." but not "Setting ..."
        (33, "Value", "", "7"),
    }


def test_the_events_of_data_reuse_are_read_though_jobeventlog_fails_on_them():
    space = "\n\tBytes reserved: 4096\n\tReservation Expiration: 1798899589\n\tReservation UUID: 1f\n\tTag: a"
    file = "\n\tBytes: 77\n\tChecksum Value: abc\n\tChecksum Type: sha256\n\tUUID: 1f"
    reserved, complete = read(event(41, space) + event(43, file))
    assert {
        "ReservedSpace": 4096,
        "ExpirationTime": 1798899589,
        "UUID": "1f",
        "Tag": "a",
    }.items() <= reserved.items()
    assert {"Size": 77, "Checksum": "abc", "ChecksumType": "sha256", "UUID": "1f"}.items() <= complete.items()


def test_a_resource_table_keeps_blank_cells_blank(samples):
    evicted = read((samples / "events/every-type.log").read_bytes())[5]
    table = {"CpusUsage": 0.98, "RequestCpus": 4, "Cpus": 4, "RequestMemory": 128, "Memory": 256}
    table |= {"GPUsUsage": 0.51, "RequestGpus": 2, "AssignedGPUs": "GPU-1,GPU-2", "GPUsMemoryUsage": 1187}
    assert table.items() <= evicted.items()
    assert "MemoryUsage" not in evicted
    assert evicted["custom"] == {"num": {"ioheavy": 0}}


def test_a_number_wider_than_its_column_moves_the_rest_of_the_row():
    table = (
        "Job terminated.\n"
        "\tPartitionable Resources :    Usage  Request Allocated Assigned\n"
        "\t   Disk (KB)            : 12345678901        1      2048\n"
        "\t   Gpus (Average)       :                 1         1 CUDA0"
    )
    (ended,) = read(event(5, table))
    expected = {"DiskUsage": 12345678901, "RequestDisk": 1, "Disk": 2048, "GPUs": 1, "AssignedGPUs": "CUDA0"}
    assert expected.items() <= ended.items()


def test_an_unknown_event_is_kept_as_text():
    (unknown,) = read(event(77, "Job was teleported.\n\tto the moon\n\tDistance = 384400"))
    assert (unknown["EventTypeNumber"], unknown["MyType"]) == (77, "FutureEvent")
    assert (unknown["EventHead"], unknown["Text"]) == ("Job was teleported.", "to the moon")
    assert unknown["custom"] == {"num": {"distance": 384400}}


def test_an_unknown_line_of_a_known_event_is_kept_as_text():
    (resumed,) = read(event(11, "Job was unsuspended.\n\tby the owner"))
    assert resumed["Text"] == "by the owner"


@pytest.mark.parametrize("name, count", [("json-rotated.log", 13), ("xml-rotated.log", 9)])
def test_json_and_xml_give_the_fields_of_the_classic_syntax(samples, name, count):
    events = read((samples / "events" / name).read_bytes())
    assert len(events) == count
    started = next(found for found in events if found["EventTypeNumber"] == 1)
    expected = {"MyType": "ExecuteEvent", "ClusterId": 1, "Owner": "alice", "StartdName": "ap1.example.org"}
    assert expected.items() <= started.items()
    assert started["GlobalLog"] is True
    assert started["ExecuteProps"]["Memory"] == 128
    assert started["custom"] == {"str": {"odd": "é<&>\\\\ \x01x"}}


def test_a_run_names_its_machine_until_it_has_ended():
    log = [
        event(40, "Started transferring input files\n\tTransferring to host: <192.0.2.7:9618?alias=a.org>"),
        event(7, "Shadow exception!\n\tno input"),
        event(1, "Job executing on host: <192.0.2.8:9618>\n\tSlotName: slot1@b.org", "2027-01-02 14:01:00"),
        event(1, "Job executing on host: <192.0.2.9:9618>", "2027-01-02 14:01:00", job="008.000.000"),
        event(4, "Job was evicted.", "2027-01-02 14:02:00"),
        event(12, "Job was held.", "2027-01-02 14:02:00"),
        event(9, "Job was aborted.", "2027-01-02 14:03:00"),
        event(5, "Job terminated.", "2027-01-02 14:03:00", job="008.000.000"),
    ]
    machines = ["a.org", "a.org", "b.org", "192.0.2.9", "b.org", "b.org", None, "192.0.2.9"]
    assert [found.get("StartdName") for found in read("".join(log))] == machines


def test_a_companion_names_the_machine_of_a_run_that_began_in_an_earlier_file():
    (evicted,) = read(event(4, "Job was evicted.") + companion(4, 'RemoteHost = "slot1_3@node7.org"'))
    assert (evicted["StartdSlot"], evicted["StartdName"]) == ("slot1_3", "node7.org")


def test_secrets_stay_out_of_every_part_of_an_event():
    log = [
        event(12, "Job was held.\n\tcannot get https://bob:hunter2@example.org/in\n\tCode 13 Subcode 2"),
        companion(12, 'environment = "A=hunter2\nhunter2"', 'Args = "--token hunter2"'),
        event(1, 'Job executing on host: <192.0.2.8:9618>\n\tClaimId = "hunter2"'),
        event(33, 'Changing job attribute Environment from "A=hunter2" to "B=hunter2"'),
        companion(33, 'Attribute = "Environment"', r'Value = "\"B=hunter2\""'),
        event(0, 'Job submitted from host: <192.0.2.1:9618>\n    [ Env = "A=hunter2" ]'),
        event(77, 'Something new\nTransferKey = "hunter2"'),
    ]
    events = read("".join(log))
    assert len(events) == 5
    assert "hunter2" not in str(events)


def test_the_sites_rules_hide_a_name_wherever_an_event_has_it(tmp_path):
    (key := tmp_path / "key").write_text("0123456789abcdef")
    log = [
        event(0, 'Job submitted from host: <192.0.2.1:9618>\n    [ Owner = "alice"; Project = "moon" ]'),
        event(9, "Job was aborted.\n\tvia condor_rm (by user alice)"),
        companion(9, 'Owner = "alice"', 'Project = "moon"'),
        event(33, 'Setting job attribute Project to "moon"'),
    ]
    events = read("".join(log), pseudonymise=("Owner",), drop=("proj*",), pseudonym_key_file=key)
    assert "alice" not in str(events)
    assert "moon" not in str(events)
    assert len({found["Owner"] for found in events}) == 1


def test_a_companion_does_not_bring_back_hidden_notes():
    log = event(0, "Job submitted from host: <192.0.2.1:9618>\n    DAG Node: patient7")
    (submitted,) = read(log + companion(0, 'LogNotes = "DAG Node: patient7"'), drop=("DAGNodeName",))
    assert "patient7" not in str(submitted)
