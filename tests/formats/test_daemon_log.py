import pytest

from shipper import formats
from shipper.documents import catalog
from tests.formats.log_reader import converted, log, pick, read

ADDRESS = "<10.0.0.1:9618?addrs=10.0.0.1-9618&alias=ap1.example.org&noUDP&sock=schedd_1_a>"
BANNER = (
    "******************************************************",
    "** condor_schedd (CONDOR_SCHEDD) STARTING UP",
    "** $CondorVersion: 25.0.1 2025-09-28 BuildID: 1 $",
    "** PID = 4242 RealUID = 0",
)
CRASH = (
    "Caught signal 11: si_code=1, si_pid=0, si_uid=0, si_addr=0x0\n"
    "Stack dump for process 4242 at timestamp {} (2 frames)\n"
    "/lib/libcondor_utils.so(_Z18dprintf_dump_stackv+0x28) [0x7fc83d6bd208]\n"
    "condor_schedd(_start+0x21) [0x55d0]"
)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", (None, None, None, "schedd")),
        ("(pid:7) ", (7, None, None, "schedd")),
        ("(fd:4) (pid:7) (tid:2) (cid:9) (bt:a3f1:12) (D_ALWAYS) ", (7, "D_ALWAYS", None, "schedd")),
        ("(D_SECURITY:2|D_FAILURE) ", (None, "D_SECURITY:2|D_FAILURE", None, "schedd")),
        ("(D_ALWAYS) [81] ", (81, "D_ALWAYS", None, "gridmanager")),
        ("(12.3) (55): ", (55, None, ["12.3"], "shadow")),
        ("(pid:55) (12.3) (55>56): ", (55, None, ["12.3"], "shadow")),
        ("(?.?) (55): ", (55, None, None, "shadow")),
    ],
)
def test_each_header_is_taken_off_the_message(header, expected):
    documents = read(log("Failed to do it", header=header))
    assert pick(documents, "Pid", "Category", "JobIds", "Daemon") == [expected]
    assert documents[0]["Message"] == "Failed to do it"


@pytest.mark.parametrize(
    ("message", "level"),
    [
        ("Failed to write ToE tag to .job.ad file (13): Permission denied", "info"),
        ("ERROR: no disk", "error"),
        ("Can't open directory", "error"),
        ("PERMISSION DENIED to bob from host 10.0.0.1", "error"),
        ("Warning: failed to get attribute", "warning"),
        ("(D_ERROR) The disk is gone", "error"),
        ("Loaded 3 job factories, 0 were paused, 2 failed to load", "error"),
        ("Loaded 3 job factories, 0 were paused, 0 failed to load", "info"),
        ("Daemon Log is logging: D_ALWAYS D_ERROR D_STATUS", "info"),
        ("Opened /home/bob/error.txt", "info"),
        ("Error file: /dev/null", "info"),
        ('   HoldReason = "it failed"', "info"),
        ("(D_ALWAYS:2) Failed to find an optional thing", "debug"),
    ],
)
def test_errors_and_warnings_ship_by_default_and_the_rest_on_request(message, level):
    assert pick(read(log(message), every_line=True), "Level") == [(level,)]
    assert len(read(log(message))) == (level in ("error", "warning"))


def test_a_daemons_life_has_its_version_pid_and_status():
    text = log(
        *BANNER,
        'ERROR "no "spool"\nat all" at line 71 in file ./src/schedd.cpp',
        "**** condor_schedd (condor_SCHEDD) pid 4242 EXITING WITH STATUS 4",
        "**** condor_schedd (condor_SCHEDD) pid 4242 EXITING BY EXECING /sbin/reboot",
    )
    documents = read(text, "any-name")
    assert pick(documents, "Event", "Level", "ExitStatus") == [
        ("start", "info", None),
        ("fatal", "fatal", None),
        ("exit", "error", 4),
        ("exit", "info", None),
    ]
    assert set(pick(documents, "Daemon", "Pid", "CondorVersion")) == {("schedd", 4242, "25.0.1")}
    assert pick(documents[1:2], "Reason", "SourceLine", "SourceFile") == [
        ('no "spool"\nat all', 71, "./src/schedd.cpp")
    ]


@pytest.mark.parametrize(
    ("seconds", "time"), [(1798902413, "2027-01-02T15:06:53Z"), (1799902413, "2027-01-14T04:53:33Z")]
)
def test_a_crash_is_one_document_at_its_own_time(seconds, time):
    crashes = [fields for fields in read(log(*BANNER) + CRASH.format(seconds)) if fields["Event"] == "crash"]
    assert pick(crashes, "Signal", "Pid", "CondorVersion", "@timestamp") == [(11, 4242, "25.0.1", time)]
    assert crashes[0]["Message"].endswith(CRASH.format(seconds).partition("\n")[2])


def test_the_master_tells_how_its_children_ended():
    text = log("The SCHEDD (pid 6) died due to signal 9 (Killed)", "The STARTD (pid 8) exited with status 0")
    assert pick(read(text, "MasterLog"), "Event", "Child", "Signal", "ExitStatus", "Level") == [
        ("child_exit", "schedd", 9, None, "error"),
        ("child_exit", "startd", None, 0, "info"),
    ]


def test_a_header_in_mid_line_starts_a_message_but_a_quoted_time_does_not():
    text = log("** PID = 1587001/02/27 14:00:05 (10.23) (14787): Failed at 01/02/27 13:00:00 already")
    assert pick(read(text, "ShadowLog"), "Pid", "Message") == [
        (15870, "** PID = 15870"),
        (14787, "Failed at 01/02/27 13:00:00 already"),
    ]


def test_matches_and_rejections_name_the_job_its_schedd_the_slot_and_the_reason():
    elsewhere = ADDRESS.replace("ap1", "ap2")
    text = log(
        f"      Matched 4.0 bob@x {ADDRESS} preempting none <10.0.0.9:9618> slot1@ep1",
        f"      Matched 4.1 bob@x {elsewhere} preempting al@x (user prio=9.1) <[::1]:9> ep2 (offline)",
        f"      Rejected 5.0 physics.al@x {ADDRESS}: concurrency limit db reached: 5 of 5",
    )
    documents = read(text, "-", schedd="big@ap1.example.org")
    assert pick(documents, "Event", "ClusterId", "ProcId", "Submitter", "ScheddName", "Daemon") == [
        ("match", 4, 0, "bob@x", "big@ap1.example.org", "negotiator"),
        ("match", 4, 1, "bob@x", "ap2.example.org", "negotiator"),
        ("rejection", 5, 0, "physics.al@x", "big@ap1.example.org", "negotiator"),
    ]
    assert pick(documents, "RemoteHost", "StartdName", "PreemptedUser", "Offline", "Reason") == [
        ("slot1@ep1", "ep1", None, None, None),
        ("ep2", "ep2", "al@x", True, None),
        (None, None, None, None, "concurrency limit db reached: 5 of 5"),
    ]
    assert read(text, "NegotiatorLog") == []


def test_a_starters_lines_belong_to_its_job_until_the_next_starter():
    start = "** condor_starter (CONDOR_STARTER) STARTING UP"
    text = log(
        start,
        'Submitting machine is "ap9.example.org"',
        "Starting a VANILLA universe job with ID: 7.1",
        "Failed to open x",
        start,
        "Failed to open x",
    )
    assert pick(read(text, "StarterLog.slot1"), "JobIds", "ScheddName") == [
        (["7.1"], "ap9.example.org"),
        (None, None),
    ]


def test_a_line_about_two_jobs_belongs_to_both():
    documents = read(log("Failed to switch job 1.0 to job 2.5 at 10.0.0.1 after 0.5 s"))
    assert pick(documents, "JobIds", "ClusterId") == [(["1.0", "2.5"], None)]


def test_a_flood_is_one_document_for_each_ten_minutes():
    text = log(*(f"Failed to reach <10.0.0.1:{40000 + n}> after {n} seconds" for n in range(700)))
    assert pick(read(text), "Count", "LastTime") == [(600, 1798898999), (100, 1798899099)]
    assert len(read(text, every_line=True)) == 700


@pytest.mark.parametrize(
    "message",
    [
        "Failed to start job 1234{}.0",
        "Failed to start job 1.1234{}",
        "Failed to load cluster 1234{}",
        "(1234{}.0) (55): Failed to start",
        "Failed to reach <10.0.0.{}:9618>",
        "Failed to reach node-1234{}",
        "Failed with errno 11{}",
        "Failed because\nof one thing\nand reason {}",
        f"      Rejected 1234{{}}.0 bob {ADDRESS}: no match found",
    ],
)
def test_other_jobs_hosts_and_causes_are_not_one_flood(message):
    documents = read(log(message.format(1), message.format(1), message.format(2)))
    assert pick(documents, "Count", "LastTime") == [(2, 1798898401), (1, None)]
    assert documents[1]["Message"].endswith(message.format(2).rpartition("): ")[2].strip())


def test_a_long_message_is_cut_and_says_so():
    (fields,) = read(log("Failed:" + "\nframe" * 10_000))
    assert (len(fields["Message"]), fields["truncated"]) == (20_000, ["Message"])


def test_logs_that_start_alike_share_no_ids():
    first = log(*BANNER, "Failed")
    texts = [(first, "a"), (first.replace("4242", "4243"), "a")]
    texts += [(log("Failed"), "SchedLog"), (log("Failed"), "MasterLog")]
    ids = [document.id for text, name in texts for document in converted(text, name)]
    assert len(set(ids)) == len(ids) == 6


def test_the_sample_logs_hold_what_an_administrator_would_look_for(samples):
    def sample(name, event):
        return [
            fields for fields in read((samples / "log" / name).read_bytes(), name) if fields["Event"] == event
        ]

    matches = (samples / "log/MatchLog").read_text()
    assert len(sample("MatchLog", "match")) == matches.count(" Matched ")
    assert sum(fields["Count"] for fields in sample("MatchLog", "rejection")) == matches.count(" Rejected ")
    assert (len(sample("ShadowLog", "start")), len(sample("ShadowLog", "exit"))) == (55, 55)
    no_groups = ("Job requested parallel scheduling groups, but no groups found", 12)
    assert no_groups in pick(sample("SchedLog", "scheduling"), "Message", "Count")


def test_every_field_of_the_samples_is_in_the_catalog(samples):
    known = {field.name for field in catalog.fields("logs")} | {"@timestamp"}
    for name in ("AuditLog", "GridmanagerLog.alice", "MasterLog", "MatchLog", "SchedLog", "ShadowLog"):
        for fields in read((samples / "log" / name).read_bytes(), name, every_line=True):
            assert fields.keys() <= known


def test_logs_are_told_from_other_files(samples):
    found = {}
    for path in samples.glob("*/*"):
        for name in ("daemon-log", "audit-log"):
            if path.is_file() and formats.named(name).recognises(path.read_bytes()):
                found[path.name] = name
    daemon_logs = ("GridmanagerLog.alice", "MasterLog", "MatchLog", "SchedLog", "ShadowLog")
    assert found == dict.fromkeys(daemon_logs, "daemon-log") | {"AuditLog": "audit-log"}
    assert not formats.named("daemon-log").recognises(b"2027-01-02 14:00:00 status installed condor\n")
    assert not formats.named("audit-log").recognises(log("(pid:1) (cid:0) Reloading job factories").encode())
