"""Findings about files, daemons, definitions and other agents."""

import os
import socket
import subprocess
import sys

from tests.faults.site import job
from tests.lab.machine import IS_ROOT, Unavailable
from tests.lab.pool import Pool


def test_a_sound_setup_has_no_problem_and_a_misspelt_attribute_is_named(doctor, pool, cluster):
    doctor.shipper("setup", *cluster.flags)
    (doctor.directory / "site.conf").write_text(
        '[ Name = "Good"; TargetType = "Machine"; Aggregate = "sum"; Value = Cpus ]\n'
        '[ Name = "Typo"; TargetType = "Machine"; Aggregate = "sum"; Value = Cpuz ]\n'
    )
    found = doctor(*cluster.flags, settings='pool.definitions = "site.conf"', env=pool.env)
    assert found["problem"] == {}
    assert {"history", "event_log", "schedd", "collector", "clock", "templates", "rights"} <= set(found["ok"])
    assert found["warning"]["metrics"].startswith("site.conf, line 2: no ad has cpuz")
    assert found["warning"]["metrics"].count("no ad has") == 1
    assert cluster.indices() == []


def test_unset_history_and_event_log_are_problems_unless_turned_off(doctor):
    problems = doctor(condor="HISTORY =")["problem"]
    assert set(problems) == {"history", "event_log"}
    assert problems["history"].startswith("HTCondor's HISTORY is not set")
    assert "Copy deploy/50-condor-shipper.conf" in problems["event_log"]
    assert doctor(condor="", settings="sources.event_log = []")["problem"] == {}


def test_an_unreadable_history_is_printed_with_its_fix(doctor):
    doctor.history.chmod(0)
    as_anyone = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if IS_ROOT else []
    command = [*as_anyone, sys.executable, "-m", "shipper", "doctor"]
    named = {"CONDOR_SHIPPER_SOURCES_HISTORY": doctor.history, "CONDOR_SHIPPER_SOURCES_DISCOVER": "false"}
    done = subprocess.run(command, env=doctor.shipper.env | named, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"PROBLEM  history: {doctor.history} cannot be read by uid {os.geteuid()}" in done.stdout
    assert "Fix: Let the agent's user read the file" in done.stdout
    assert done.stdout.endswith("\n1 problem.\n")


def test_files_that_are_missing_of_another_kind_or_pipes_are_named(doctor, samples):
    os.mkfifo(doctor.directory / "pipe")
    settings = f'[sources]\ndiscover = false\nhistory = ["gone", "pipe", "{samples}/log/EventLog"]'
    said = doctor(settings=settings, env={})["problem"]["history"]
    assert "gone does not exist" in said
    assert "pipe is not a plain file" in said
    assert "was named as history, but is of the kind events" in said


def test_retention_is_judged_by_the_rate_at_which_the_files_fill(doctor):
    record, backup = job(1), doctor.history.with_name("history.20270101T000000")
    for path, seconds in ((backup, 1_700_000_000), (doctor.history, 1_700_000_600)):
        path.write_bytes(record * (100_000 // len(record)))
        os.utime(path, (seconds, seconds))
    said = doctor(condor="MAX_HISTORY_LOG = 100 * 1000")["problem"]["retention"]
    assert said.startswith(f"At 0.6 MB an hour, {doctor.history} and its backups keep 20 minutes.")
    assert "Raise MAX_HISTORY_LOG (now 100000) or MAX_HISTORY_ROTATIONS (now 2)" in said
    assert "keep 70 hours" in doctor(condor="")["ok"]["retention"]
    own = f"HISTORY =\nSCHEDD.HISTORY = {doctor.history}\nSCHEDD.MAX_HISTORY_LOG = 100000"
    assert "keep 20 minutes" in doctor(condor=own)["problem"]["retention"]


def test_a_state_directory_that_cannot_be_made(doctor):
    assert "history/state cannot be written" in doctor("--state-dir", "history/state")["problem"]["state"]


def test_roots_files_in_the_agents_state_are_found_and_run_adds_none(doctor):
    if not IS_ROOT:
        raise Unavailable("only root can give a directory to another user")
    state_dir = doctor.shipper.state_dir
    (state_dir / "dead-letters").mkdir(parents=True)
    os.chown(state_dir, 12345, 12345)
    assert doctor()["problem"]["state"].endswith(f"chown -R 12345:12345 {state_dir}")
    refusal = doctor.shipper("run", "--once", "--history", doctor.history, expect=2).stderr
    assert "belongs to uid 12345" in refusal
    assert [path.name for path in state_dir.iterdir()] == ["dead-letters"]


def test_a_broken_htcondor_configuration_is_a_finding(doctor):
    assert "Configuration Error Line 5" in doctor(condor="what is this")["problem"]["htcondor"]


def test_a_bad_definition_is_named_with_its_line(doctor):
    (doctor.directory / "site.conf").write_text(
        '\n[ Name = "A"; TargetType = "Machine"; Aggregate = "mean" ]'
    )
    said = doctor(settings='pool.definitions = "site.conf"')["problem"]["metrics"]
    assert said.startswith('site.conf, line 2: Aggregate is "mean"')


def test_a_collector_that_is_absent_or_silent(doctor, free_port):
    def said(port):
        return doctor(settings=f'[pool]\ncollectors = "127.0.0.1:{port}"\ntimeout_seconds = 2')["problem"]

    assert "Nothing answers at that address" in said(free_port())["collector"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "is overloaded" in said(silent.getsockname()[1])["collector"]


def test_a_collector_refuses_until_there_is_a_token(doctor, tmp_path):
    tokens_only = "SEC_READ_AUTHENTICATION = REQUIRED\nSEC_READ_AUTHENTICATION_METHODS = IDTOKENS"
    client = "SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS CLAIMTOBE\nTRUST_DOMAIN = example.org"
    with Pool(f"DAEMON_LIST = MASTER COLLECTOR\n{tokens_only}\n{client}") as pool:
        # Root would make a token of its own from the signing key.
        env = pool.env | {"_condor_SEC_TOKEN_DIRECTORY": tmp_path, "_condor_SEC_PASSWORD_DIRECTORY": tmp_path}
        assert "Give the agent's user a token" in doctor(env=env)["problem"]["collector"]

        token = pool.run("condor_token_create", "-identity", "condor-shipper@example.org", "-authz", "READ")
        (tmp_path / "pool").write_text(token)
        (tmp_path / "pool").chmod(0o600)
        assert "metrics from collector" in doctor(env=env)["ok"]["collector"]


def test_a_second_agent_is_found_by_its_open_files_and_its_heartbeat(doctor, cluster, free_port):
    settings = f"outputs.prometheus.port = {free_port()}"
    (doctor.directory / "config.toml").write_text(settings)
    flags = ("--history", doctor.history, "--config", "config.toml", *cluster.flags)
    agent = doctor.shipper.start("run", *flags)
    agent.wait_for(lambda: cluster.count("metrics", {"term": {"name": "AgentHeartbeat"}}))

    own = doctor(*cluster.flags, settings=settings)
    assert own["problem"] == {}
    assert f"running as pid {agent.pid}" in own["ok"]["state"]

    problems = doctor(*cluster.flags, "--state-dir", "other", settings=settings)["problem"]
    assert f"Another agent, pid {agent.pid}, with the state directory" in problems["second agent"]
    assert "has reported as" in problems["second agent"]
    assert "Cannot listen on 127.0.0.1" in problems["settings"]

    agent.stop()
    assert doctor(*cluster.flags, settings=settings)["problem"] == {}
