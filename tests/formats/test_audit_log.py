from collections import Counter

import pytest

from shipper.records import Rejected
from tests.formats.log_reader import converted, log, pick, read


def connection(cid, user, pid=7):
    return (
        f"(pid:{pid}) (cid:{cid}) Command=ACT_ON_JOBS, peer=<10.0.0.{cid}:4000>",
        f"(pid:{pid}) (cid:{cid}) AuthMethod=SSL, AuthId=/O=Lab, Inc/CN={user}, CondorId={user}@x",
    )


def audit(*messages):
    return read(log(*messages), "AuditLog")


def test_interleaved_actions_each_join_their_own_connection():
    documents = audit(
        *connection(1, "alice"),
        *connection(2, "bob"),
        "(pid:7) (cid:1) Remove-Force jobs 3.0,3.1",
        '(pid:7) (cid:2) Hold by constraint Owner == "alice"',
        "(pid:7) (cid:1) Finished Remove-Force jobs 3.0,3.1",
        "(pid:7) (cid:2) actOnJobs: didn't do any work, aborting",
    )
    assert pick(documents, "Action", "User", "Owner", "Peer", "AuthId") == [
        ("remove_force", "alice@x", "alice", "10.0.0.1:4000", "/O=Lab, Inc/CN=alice"),
        ("hold", "bob@x", "bob", "10.0.0.2:4000", "/O=Lab, Inc/CN=bob"),
    ]
    assert pick(documents, "JobIds", "Constraint", "Finished", "Level") == [
        (["3.0", "3.1"], None, True, "info"),
        (None, 'Owner == "alice"', False, "error"),
    ]


@pytest.mark.parametrize(
    "guard", ["(ProcId is undefined || (JobStatus!=3))", "((JobStatus==2) && (JobUniverse=!=12))"]
)
@pytest.mark.parametrize(
    ("constraint", "jobs"),
    [
        ("ClusterId == 5", ["5.-1"]),
        ("ClusterId == 5 || (ClusterId == 6 && ProcId == 0)", ["5.-1", "6.0"]),
        ("clusterid=?=5&&procid==2", ["5.2"]),
        ("ClusterId >= 0", None),
        ("!(ClusterId == 5)", None),
        ('ClusterId == 5 || Owner == "bob"', None),
        ("(ClusterId == 5 || ClusterId == 6) && (ProcId == 1)", None),
    ],
)
def test_a_constraint_is_the_users_own_and_gives_ids_if_it_only_lists_them(guard, constraint, jobs):
    documents = audit(f"(cid:1) Remove by constraint {guard} && ({constraint})")
    assert pick(documents, "Constraint", "JobIds") == [(constraint, jobs)]


def test_a_timer_is_an_edit_of_its_attribute():
    documents = audit("(cid:1) Set Timer Attribute for job 3.1, attr_name = TimerRemove, duration = 60")
    assert pick(documents, "Action", "Attribute", "Value") == [("edit", "TimerRemove", "60")]


def test_a_restarted_schedds_action_is_not_blamed_on_an_old_connection():
    assert pick(audit(*connection(1, "alice"), "(pid:8) (cid:1) Remove jobs 3.0"), "User") == [(None,)]


def test_refused_connections_are_actions():
    documents = audit(
        connection(1, "alice")[0],
        "(pid:7) (cid:1) Authentication Failed, MethodsTried=FS,IDTOKENS",
        *connection(2, "bob"),
        "(pid:7) (cid:2) Authorization Denied",
    )
    assert pick(documents, "Action", "Level", "Peer", "AuthMethod", "User") == [
        ("unauthenticated", "error", "10.0.0.1:4000", "FS,IDTOKENS", None),
        ("denied", "error", "10.0.0.2:4000", "SSL", "bob@x"),
    ]


def test_a_proxy_and_its_details_are_one_action():
    documents = audit("(cid:1) Received proxy for job 3.0", "(cid:1) proxy identity: /CN=bob")
    assert pick(documents, "Action", "ClusterId", "Message") == [
        ("proxy", 3, "Received proxy for job 3.0\nproxy identity: /CN=bob")
    ]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("for job 3.1, RequestMemory = 2048", (3, 1, None, "RequestMemory", "2048")),
        ('for job 3.-1, Note = "a, b = c"', (3, None, None, "Note", '"a, b = c"')),
        ("By Constraint member(X, Y), JobPrio = 5", (None, None, "member(X, Y)", "JobPrio", "5")),
        ('for job 3.1, environment = "A=hunter2"\nB=hunter2', (3, 1, None, "environment", "***")),
        ('By Constraint true, MY_TOKEN = strcat("hunter2")', (None, None, "true", "MY_TOKEN", "***")),
        ('for job 3.1, Args = "--password hunter2"', (3, 1, None, "Args", '"--password ***"')),
    ],
)
def test_an_edit_gives_its_attribute_and_value_but_no_secret(edit, expected):
    documents = audit(f"(cid:1) Set Attribute {edit}")
    assert pick(documents, "ClusterId", "ProcId", "Constraint", "Attribute", "Value") == [expected]
    assert "hunter2" not in str(documents)


def test_an_edit_says_that_further_lines_of_its_value_are_left_out():
    documents = audit('(cid:1) Set Attribute for job 3.1, Note = "one\ntwo"')
    assert pick(documents, "Value", "truncated") == [('"one', ["Message", "Value"])]


def test_a_detail_of_several_lines_stays_with_its_action():
    documents = audit("(cid:1) Received proxy for job 3.0", "(cid:1) proxy vofqan: /a\n/b")
    assert pick(documents, "Message") == [("Received proxy for job 3.0\nproxy vofqan: /a\n/b",)]


@pytest.mark.parametrize(
    "before", [connection(1, "bob")[0], "(cid:1) Hold jobs 1.0", "(cid:1) Set Attribute for job 1.0, A = 1"]
)
@pytest.mark.parametrize("start", ["\x1b[32m01/02/27 14:00:01", "2/27 14:00:01", "13/13/27 14:00:01"])
def test_an_action_whose_time_cannot_be_read_is_a_dead_letter(before, start):
    found = converted((log(before) + f"{start} (cid:1) Remove jobs 2.0\n" * 3) * 2, "AuditLog")
    reasons = [letter.reason for letter in found if isinstance(letter, Rejected)]
    assert [reason.partition(" start with")[0] for reason in reasons] == [
        "log lines near line 2",
        "log lines near line 6",
    ]


def test_a_value_cannot_pass_for_another_line():
    value = '"x01/02/27 14:00:00 (pid:7) (cid:1) Remove jobs 1.0"'
    assert pick(audit(f"(cid:2) Set Attribute for job 3.0, A = {value}"), "Action", "Value") == [
        ("edit", value)
    ]


def test_the_sample_has_one_document_for_each_action(samples):
    documents = read((samples / "log/AuditLog").read_bytes(), "AuditLog")
    once = dict.fromkeys(("vacate", "hold", "suspend", "release", "continue"), 1)
    expected = {"submit": 127, "edit": 47, "remove": 3, "transfer": 2, **once}
    assert Counter(fields["Action"] for fields in documents) == expected
    assert all(fields.get("Finished", True) for fields in documents)
    assert (["14.1"], "hold", "bob") in pick(documents, "JobIds", "Action", "User")
