import os
import pwd
import signal
from pathlib import Path

import pytest

from shipper.sources import htcondor_config
from shipper.sources.log_files import log_files
from tests.formats.log_reader import pick, read
from tests.lab.pool import Pool


def test_only_the_logs_of_daemons_that_run_here_are_named():
    condor = {
        "DAEMON_LIST": "master, Schedd",
        "MASTER_LOG": "/log/MasterLog",
        "SCHEDD_AUDIT_LOG": "/log/Audit",
        "COLLECTOR_LOG": "/log/CollectorLog",
    }
    assert log_files(condor) == [("daemon-log", Path("/log/MasterLog")), ("audit-log", Path("/log/Audit"))]
    assert log_files({}) == []


@pytest.mark.parametrize("value", ["SYSLOG", "/dev/null", "/dev/stderr", "1>", "NUL", ""])
def test_a_log_that_is_no_file_is_left_out(value):
    assert log_files({"DAEMON_LIST": "MASTER", "MASTER_LOG": value}) == []


@pytest.mark.parametrize("ending", ["", f".{pwd.getpwuid(os.getuid()).pw_name}"])
def test_each_users_and_slots_log_is_named_once_and_no_backup_is(tmp_path, ending):
    live = ["Grid.1001", "Grid.a.b", "Grid.al", "Grid.jo.2", "StarterLog", "StarterLog.slot1_1"]
    other = ["Grid.al.old", "Grid.al.1", "Grid.al.2.gz", "Grid.a.b.20270102T140000", "StarterLog.old"]
    for name in (*live, *other, "StarterLog.testing", "Gridlock", "Grid.rotating.old"):
        (tmp_path / name).touch()
    condor = {
        "DAEMON_LIST": "SCHEDD STARTD",
        "GRIDMANAGER_LOG": f"{tmp_path}/Grid{ending}",
        "STARTER_LOG": f"{tmp_path}/StarterLog",
    }
    assert sorted(path.name for _, path in log_files(condor)) == sorted([*live, "Grid.rotating"])


def test_a_real_daemons_crash_and_fatal_error_are_found_and_read(monkeypatch, wait_for):
    config = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR\nALL_DEBUG = D_CAT D_SUB_SECOND"
    with Pool(f"{config}\nMASTER_BACKOFF_CONSTANT = 1\nCREATE_CORE_FILES = false") as pool:
        monkeypatch.setenv("CONDOR_CONFIG", str(pool.config_file))
        paths = {path.name: path for _, path in log_files(htcondor_config.read())}
        assert paths.keys() == {"MasterLog", "CollectorLog", "NegotiatorLog", "MatchLog"}
        wait_for(lambda: "Negotiator" in pool.run("condor_status", "-any", "-af", "MyType"), "the negotiator")
        with pool.config_file.open("a") as file:
            file.write("PREEMPTION_REQUIREMENTS = ((\n")
        (negotiator,) = (pid for pid, name in descendants(pool._master.pid) if name == "condor_negotiat")
        os.kill(negotiator, signal.SIGSEGV)
        wait_for(lambda: "exited with status 4" in paths["MasterLog"].read_text(), "the fatal error")
        own, master = (read(paths[name].read_bytes(), name) for name in ("NegotiatorLog", "MasterLog"))

    (crash,) = (fields for fields in own if fields["Event"] == "crash")
    assert crash["Signal"] == 11
    assert "unix_sig_coredump" in crash["Message"]
    assert ("start", crash["Pid"], crash["CondorVersion"]) in pick(own, "Event", "Pid", "CondorVersion")
    assert ("fatal", "Error parsing PREEMPTION_REQUIREMENTS expression: ((") in pick(own, "Event", "Reason")
    ends = pick(master, "Child", "Signal", "ExitStatus")
    assert {("negotiator", 11, None), ("negotiator", None, 4)} <= set(ends)


def descendants(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield int(child), Path(f"/proc/{child}/comm").read_text().strip()
        yield from descendants(child)
