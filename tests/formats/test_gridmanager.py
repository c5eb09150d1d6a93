from tests.formats.log_reader import log, pick, read

NAME = "GridmanagerLog.alice"


def test_changes_of_state_are_found_where_only_states_are_logged():
    looks = [
        (1, "GM_INIT", 0),
        (2, "GM_INIT", 0),
        (1, "GM_INIT", 0),
        (1, "GM_SUBMITTED", 1),
        (1, "GM_SUBMITTED", 2),
    ]
    text = log(
        *("[9] ({}.0) doEvaluateState called: gmState {}, remoteState {}".format(*look) for look in looks)
    )
    assert pick(read(text, NAME), "ClusterId", "PreviousGridState", "GridState", "RemoteState") == [
        (1, None, "GM_INIT", 0),
        (2, None, "GM_INIT", 0),
        (1, "GM_INIT", "GM_SUBMITTED", 1),
        (1, None, "GM_SUBMITTED", 2),
    ]


def test_a_logged_change_is_not_found_a_second_time():
    text = log(
        "[9] (1.0) doEvaluateState called: gmState GM_INIT, remoteState 0",
        "[9] (1.0) gm state change: GM_INIT -> GM_START",
        "[9] (1.0) doEvaluateState called: gmState GM_START, remoteState 0",
    )
    assert pick(read(text, NAME), "GridState") == [("GM_INIT",), ("GM_START",)]


def test_replies_join_the_requests_of_their_own_process():
    text = log(
        "[1] GAHP[11] <- 'CONDOR_JOB_SUBMIT 4 ce.example.org [\\ Cmd\\ =\\ \"x\"]'",
        "[2] GAHP[22] <- 'BLAH_JOB_STATUS 4 slurm/77'",
        "[1] GAHP[11] -> 'S'",
        "[2] GAHP[22] -> '4' '0' 'No error'",
        "[1] GAHP[11] -> '4' 'F' 'Connection refused'",
        "[2] GAHP[22] (stderr) -> ssh: broken pipe",
        "[2] GAHP[22] -> EOF",
    )
    names = ("Pid", "GahpDirection", "GahpCommand", "GahpRequestId", "GahpResult", "Level")
    expected = [
        (1, "sent", "CONDOR_JOB_SUBMIT", 4, None, "debug"),
        (2, "sent", "BLAH_JOB_STATUS", 4, None, "debug"),
        (1, "received", "CONDOR_JOB_SUBMIT", 4, "S", "debug"),
        (2, "received", "BLAH_JOB_STATUS", 4, "0", "debug"),
        (1, "received", "CONDOR_JOB_SUBMIT", 4, "F", "error"),
        (2, "stderr", None, None, None, "warning"),
        (2, "received", None, None, "EOF", "error"),
    ]
    assert pick(read(text, NAME, every_line=True), *names) == expected
    assert pick(read(text, NAME), *names) == expected[4:]


def test_job_ads_and_user_data_stay_on_the_host():
    text = log(
        "[1] GAHP[11] <- 'EC2_VM_START 4 https://ec2.example.org /key /secret ami-1 hunter2'",
        "[1] GAHP[11] <- 'BLAH_JOB_SUBMIT 5 [\\ Args\\ =\\ \"hunter2\"]'",
        "[1] GAHP[11] -> '6' 'S' 'NULL' '1' '[ Args = \"hunter2\" ]'",
    )
    assert [fields["Message"] for fields in read(text, NAME, every_line=True)] == [
        "GAHP[11] <- 'EC2_VM_START 4 https://ec2.example.org ***'",
        "GAHP[11] <- 'BLAH_JOB_SUBMIT 5 ***'",
        "GAHP[11] -> '6' 'S' 'NULL' '1' '***'",
    ]


def test_a_gahps_repeated_complaint_is_folded():
    assert pick(read(log(*["[1] GAHP[11] (stderr) -> ssh: broken pipe"] * 3), NAME), "Count") == [(3,)]
