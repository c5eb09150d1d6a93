import os
import pty
import subprocess
import sys

import pytest

from tests.formats.event_reader import companion, event
from tests.formats.reader import record
from tests.lab.machine import CHECKOUT
from tests.lab.pool import Pool

SCHEDD = ("--schedd", "ap1.example.org")


def whats(story, source):
    return [step["what"] for step in story["timeline"] if step["source"] == source]


def details(story, what):
    return [step["detail"] for step in story["timeline"] if step["what"] == what]


def test_the_story_joins_every_source_and_repeats_no_event(shipper, cluster, samples):
    files = [*samples.glob("log/*"), *samples.glob("spool/*")]
    shipper("ship", *files, *SCHEDD, *cluster.flags)
    cluster.refresh()

    story = shipper("job", "14.1", "--json", *cluster.flags).json()
    assert (story["global_job_id"], story["owner"]) == ("ap1.example.org#14.1#1798899668", "bob")
    assert whats(story, "event log") == [
        *("submitted", "transfer", "transfer", "started", "evicted", "held", "released"),
        *("transfer", "transfer", "started", "transfer", "transfer", "terminated"),
    ]
    assert whats(story, "audit log") == ["submit", "hold", "release"]
    assert details(story, "hold") == ["by bob from 127.0.0.1:41817"]
    assert details(story, "rejected") == ["no match found"]
    assert details(story, "run ended")[0] == "evicted on slot1_2@ap1.example.org after 13 s"
    times = [step["time"] for step in story["timeline"]]
    assert times == sorted(times)
    assert (story["outcome"], story["queue"]) == ("succeeded", None)
    assert story["usage"]["core_hours"] == pytest.approx(0.011, abs=0.001)

    printed = shipper(
        "job", "ap1.example.org#3.0#1798899589", "--timezone", "Asia/Tokyo", *cluster.flags
    ).stdout
    (edit,) = [" ".join(line.split()) for line in printed.splitlines() if " edit " in line]
    assert (
        edit == "2027-01-02 23:21:26 JST audit log edit by bob from 127.0.0.1:34441 set RequestMemory = 128"
    )
    assert "Outcome:         succeeded, exit code 0\n" in printed

    missing = shipper("job", "999.0", *cluster.flags, expect=1)
    assert f"Job 999.0 is not in {cluster.prefix}-* or the queue." in missing.stderr


def test_it_asks_which_job_is_meant_and_keeps_namesakes_apart(shipper, cluster):
    for schedd, day, seconds in [("ap1", 2, 1798898400), ("ap1", 9, 1799503200), ("ap2", 2, 1798898400)]:
        time = f"2027-01-{day:02} 14:00:00"
        log = event(0, "Job submitted from host: <192.0.2.1:9618>", time)
        log += companion(0, f'GlobalJobId = "{schedd}#7.0#{seconds}"', time=time)
        log += event(12, f"Job was held.\n\t\x1b[2J[bold]{schedd} on day {day}", time)
        shipper("ship", "-", "--schedd", schedd, *cluster.flags, input=log)
    cluster.refresh()

    asked = shipper("job", "7.0", *cluster.flags, expect=2).stderr
    assert "3 jobs have the id 7.0. Which is meant?" in asked
    assert asked.split()[-3:] == ["ap1#7.0#1798898400", "ap1#7.0#1799503200", "ap2#7.0#1798898400"]
    for arguments, reason in [
        (["7", "--schedd", "ap2"], "ap2 on day 2"),
        (["ap1#7.0#1798898400"], "ap1 on day 2"),
    ]:
        story = shipper("job", *arguments, "--json", *cluster.flags).json()
        assert details(story, "held") == [f"\x1b[2J[bold]{reason}"]

    ours, terminal = pty.openpty()
    os.write(ours, b"2\n")
    command = [sys.executable, "-m", "shipper", "job", "7.0", *cluster.flags]
    printed = subprocess.check_output(command, stdin=terminal, env=shipper.env, text=True)
    os.close(ours)
    os.close(terminal)
    assert "[2J[bold]ap1 on day 9" in printed
    assert "day 2" not in printed
    assert "\x1b" not in printed


def test_an_action_by_constraint_is_in_the_story_of_the_jobs_that_it_reached(shipper, cluster):
    actions = [
        ("bob", "Hold", 'Owner == "bob"'),
        ("alice", "Hold", "ClusterId >= 0"),  # her own jobs
        ("bob", "Release", "ClusterId == 6 || ClusterId == 7"),
        ("bob", "Remove", "(ClusterId == 7 && ProcId == 1) || (ClusterId == 8 && ProcId == 0)"),
        ("bob", "Remove", 'JobBatchName == "old"'),
        ("bob", "Remove", 'JobBatchName == "new"'),  # while 7.0 is stopping
        ("bob", "Hold", "ClusterId == 7"),  # after it has left
    ]
    audit = ""
    for cid, (user, action, constraint) in enumerate(actions):
        start = f"01/02/27 14:00:0{cid} (pid:9) (cid:{cid})"
        audit += f"{start} Command=ACT_ON_JOBS, peer=<192.0.2.1:4000>\n"
        audit += f"{start} AuthMethod=FS, AuthId={user}, CondorId={user}\n"
        for word in ("", "Finished "):
            audit += f"{start} {word}{action} by constraint {constraint}\n"
    events = event(12, "Job was held.\n\tvia condor_hold (by user bob)", "2027-01-02 14:00:01")
    events += event(9, "Job was aborted.\n\tvia condor_rm (by user bob)", "2027-01-02 14:00:30")
    history = record(
        'RemoveReason = "via condor_rm (by user bob)"',
        GlobalJobId='"ap1#7.0#1798898000"',
        ClusterId=7,
        ProcId=0,
        JobStatus=3,
        CompletionDate=0,
        EnteredCurrentStatus=1798898404,
    )
    for text in (audit, events, history):
        shipper("ship", "-", "--schedd", "ap1", "--timezone", "UTC", *cluster.flags, input=text)
    cluster.refresh()

    story = shipper("job", "7.0", "--json", *cluster.flags).json()
    assert [
        (step["what"], step["detail"]) for step in story["timeline"] if step["source"] == "audit log"
    ] == [
        ("hold", 'by bob from 192.0.2.1:4000 where Owner == "bob"'),
        ("release", "by bob from 192.0.2.1:4000 where ClusterId == 6 || ClusterId == 7"),
        ("remove", 'by bob from 192.0.2.1:4000 where JobBatchName == "old"'),
    ]


def test_a_malformed_id_is_a_usage_error(shipper):
    assert "'12.x' is no job id" in shipper("job", "12.x", expect=2).stderr


def test_an_error_holds_no_terminal_escape(shipper):
    assert "Job  [2J#1.0 is not in" in shipper("job", "\x1b[2J#1.0", expect=1).stderr


def test_a_cluster_that_is_down_is_named_as_the_cause(shipper, free_port):
    url = f"http://127.0.0.1:{free_port()}"
    assert url in shipper("job", "1.0", "--url", url, expect=1).stderr


def test_four_kinds_of_job_on_a_real_pool(shipper, cluster, wait_for):
    config = [
        "EVENT_LOG =",  # left to the file that sites install
        (CHECKOUT / "deploy/50-condor-shipper.conf").read_text(),
        "CONDOR_JOB_POLL_INTERVAL = 2",
        "GRIDMANAGER_CONTACT_SCHEDD_DELAY = 1",
        "GRIDMANAGER_JOB_PROBE_INTERVAL = 2",
        "DAGMAN_USER_LOG_SCAN_INTERVAL = 1",
        "DAGMAN_USE_STRICT = 0",  # or it refuses to work under /tmp
    ]
    with Pool("\n".join(config)) as pool:
        home, small = pool.home("alice"), "request_memory = 64\nrequest_disk = 1024\n"
        (home / "node.sub").write_text(f"executable = /bin/true\n{small}queue\n")
        (home / "two.dag").write_text("JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B\n")
        (home / "wait.sh").write_text(f"#!/bin/sh\nuntil [ -e {home}/go ]; do sleep 0.2; done\nsleep 2\n")
        (home / "wait.sh").chmod(0o755)
        dag = int(
            pool.run("condor_submit_dag", "two.dag", user="alice").rpartition("cluster ")[2].split(".")[0]
        )
        vanilla = pool.submit(f"executable = wait.sh\nlog = vanilla.log\n{small}queue")
        wait_for_all = '+ParallelShutdownPolicy = "WAIT_FOR_ALL"\n'
        parallel = pool.submit(
            f"universe = parallel\nmachine_count = 2\n{wait_for_all}executable = /bin/true\n{small}queue"
        )
        resource = f"condor {pool.schedd} {pool.collector}"
        grid = pool.submit(
            f"universe = grid\ngrid_resource = {resource}\nexecutable = /bin/true\n{small}queue"
        )
        too_big = pool.submit("executable = /bin/true\nrequest_memory = 999999\nqueue")

        def starts():
            return (home / "vanilla.log").read_text().count("Job executing on host")

        def queue(job):
            return shipper("job", f"{job}.0", "--json", env=pool.env).json()["queue"]

        wait_for(lambda: starts() == 1, "the first run", 120)
        assert (queue(vanilla)["status"], queue(vanilla)["why_not_running"]) == ("running", None)
        pool.run("condor_vacate_job", "-fast", f"{vanilla}.0", user="alice")
        wait_for(lambda: starts() == 2, "the second run", 120)
        pool.run("condor_hold", f"{vanilla}.0", "-reason", "wrong input", user="alice")
        pool.wait_for_status(vanilla, 5)
        held = queue(vanilla)
        assert "wrong input (by user alice) (code 1" in held["why_not_running"]
        assert (held["slots"]["total"], held["slots"]["satisfy"]) == (1, 1)
        (home / "go").touch()
        pool.run("condor_release", vanilla, user="alice")

        wait_for(lambda: "LastRejMatchReason" in queue(too_big), "a rejection", 120)
        printed = shipper("job", f"{too_big}.0", env=pool.env).stdout
        assert "999999 MiB of memory" in printed
        assert "Last rejection:  no match found at 20" in printed
        assert "Slots:           0 of 1 satisfy its requirements" in printed
        assert "Why not running: No slot satisfies TARGET.Memory >= RequestMemory\n" in printed

        every_schedd = 'x" || Name != "'
        look_up = f"look_up({every_schedd!r}, {too_big}, 0)"
        script = f"from shipper.sources.queued_job import look_up; print(list({look_up}))"
        assert subprocess.check_output([sys.executable, "-c", script], env=shipper.env | pool.env) == b"[]\n"

        for job in (vanilla, dag, parallel, grid):
            pool.wait_for_history(job)
        shipper("run", "--once", *cluster.flags, env=pool.env)
        shipper("ship", home / "vanilla.log", home / "two.dag.nodes.log", *cluster.flags, env=pool.env)
        cluster.refresh()
        jobs = (vanilla, dag, parallel, grid, too_big)
        stories = [shipper("job", f"{job}.0", "--json", *cluster.flags, env=pool.env).json() for job in jobs]

    assert [story["outcome"] for story in stories] == [*["succeeded"] * 4, None]
    assert {story["owner"] for story in stories} == {"alice"}
    vanilla, dag, parallel, grid, too_big = stories
    assert [what for what in whats(vanilla, "event log") if what != "transfer"] == [
        *(
            "submitted",
            "started",
            "evicted",
            "started",
            "evicted",
            "held",
            "released",
            "started",
            "terminated",
        )
    ]
    assert whats(vanilla, "audit log") == ["submit", "vacate_fast", "hold", "release"]
    assert [detail.split()[0] for detail in details(vanilla, "run ended")].count("succeeded") == 2
    assert len(whats(vanilla, "runs")) == 3
    assert vanilla["usage"]["evicted_core_hours"] > 0
    assert [detail.split()[0] for detail in details(dag, "DAG node ended")] == ["A", "B"]
    assert sorted(detail[:6] for detail in details(parallel, "node started")) == ["node 0", "node 1"]
    assert details(grid, "sent to the grid")[0].startswith(f"as {resource} ")
    assert "rejected" in whats(too_big, "negotiator log")
    assert too_big["queue"]["slots"]["satisfy"] == 0
