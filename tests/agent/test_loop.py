import json
import subprocess
import sys

from tests.formats.reader import record
from tests.lab import history


def test_with_only_a_url_a_new_job_arrives_with_its_events_beside_the_pools_state(shipper, cluster, pool):
    agent = shipper.start("run", *cluster.flags, env=pool.env)
    agent.wait_for_log("shipping to cluster")
    job = {"term": {"ClusterId": pool.submit("executable = /bin/true\nenvironment = KEY=hunter2\nqueue")}}

    (finished,) = agent.wait_for(lambda: cluster.documents("jobs", job), "the job", 120)
    assert (finished["Owner"], finished["Outcome"], finished["ScheddName"]) == (
        "alice",
        "succeeded",
        pool.schedd,
    )
    agent.wait_for(
        lambda: {0, 1, 5} <= {event["EventTypeNumber"] for event in cluster.documents("events", job)}
    )
    assert {event["ScheddName"] for event in cluster.documents("events", job)} == {pool.schedd}
    for kind in ("runs", "slotruns", "logs"):
        agent.wait_for(lambda kind=kind: cluster.count(kind, job), kind)
    agent.wait_for(lambda: {"Scheduler", "Negotiator"} <= {ad["MyType"] for ad in cluster.documents("pool")})
    cores = {"terms": {"name": ["CpusInUse", "CpusNotInUse"]}}
    agent.wait_for(lambda: len({metric["name"] for metric in cluster.documents("metrics", cores)}) == 2)

    assert shipper("status", "--json").json()["problems"] == []
    assert agent.stop() == 0
    assert "hunter2" not in str(cluster.documents())


def test_sigterm_flushes_what_was_just_written(shipper, cluster, tmp_path):
    agent = shipper.start("run", *cluster.flags, "--history", tmp_path / "history")
    agent.wait_for_log("shipping to cluster")
    history.write(tmp_path / "history", 20)
    assert agent.stop() == 0
    assert cluster.count("jobs") == 20


def test_live_records_do_not_wait_for_a_backfill(shipper, cluster, tmp_path):
    history.write(tmp_path / "history.20260101T000000", 6000)
    (tmp_path / "history").write_text(record(CompletionDate=history.START, Owner='"live"'))
    agent = shipper.start("run", "--history", tmp_path / "history", *cluster.flags)
    agent.wait_for(lambda: cluster.count("jobs") == 6001)
    query = {"query": {"term": {"Owner": "live"}}, "seq_no_primary_term": True}
    assert cluster.search("jobs", query)["hits"]["hits"][0]["_seq_no"] < 3000


def test_a_second_agent_is_refused_and_told_the_first_ones_pid(shipper, tmp_path):
    agent = shipper.start("run", "--history", tmp_path / "history")
    agent.wait_for_log("shipping to files")
    assert f"pid {agent.pid}" in shipper("run", "--history", tmp_path / "history", expect=1).stderr


def test_with_no_cluster_each_job_is_written_to_a_file_once(shipper, tmp_path):
    writer, records = history.Writer(tmp_path / "history", max_bytes=50_000), list(history.records(60))
    for part in (records[:30], [], records[30:]):
        writer.extend(part)
        shipper("run", "--once", "--history", writer.path)
    lines = [
        line for path in shipper.state_dir.glob("documents/jobs-*") for line in path.read_text().splitlines()
    ]
    assert sorted(json.loads(line)["GlobalJobId"] for line in lines) == sorted(
        map(history.global_job_id, records)
    )


def test_it_says_which_sources_are_off_and_why(shipper, tmp_path):
    (tmp_path / "condor_config").write_text(
        f"LOCAL_DIR = {tmp_path}\nDAEMON_LIST = MASTER SCHEDD\nCOLLECTOR_HOST =\n"
    )
    log = shipper("run", "--once", env={"CONDOR_CONFIG": tmp_path / "condor_config"}, expect=None).stderr
    assert "Off: event_log: HTCondor's EVENT_LOG is not set" in log
    off = {
        source["name"]: source["off"] for source in shipper("status", "--json", expect=None).json()["sources"]
    }
    assert (off["history"], off["startd_history"]) == ("", "this host runs no startd")


def test_with_nothing_to_read_it_says_what_to_set(shipper):
    assert (
        "Set CONDOR_CONFIG, or give --history"
        in shipper("run", env={"CONDOR_CONFIG": "/dev/null"}, expect=2).stderr
    )


def test_a_broken_htcondor_configuration_is_quoted(shipper, tmp_path):
    (tmp_path / "condor_config").write_text("this is not a setting\n")
    result = shipper("run", env={"CONDOR_CONFIG": tmp_path / "condor_config"}, expect=2)
    assert "HTCondor's configuration cannot be read" in result.stderr
    assert "Line 1" in result.stderr


def test_once_succeeds_when_a_new_minute_begins_as_it_ends(shipper, cluster, tmp_path):
    history.write(tmp_path / "history", 3)
    # Every commit then falls in a new interval, and so spools a heartbeat.
    code = (
        "from shipper import cli; from shipper.agent import health; "
        "health.interval_start = lambda now, interval: now; cli.main()"
    )
    command = [sys.executable, "-c", code, "run", "--once", "--history", tmp_path / "history", *cluster.flags]
    env = {name: str(value) for name, value in shipper.env.items()}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert cluster.count("jobs") == 3
