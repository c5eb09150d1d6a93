import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from shipper.errors import ConfigError
from shipper.settings.urls import parse_url
from shipper.sources.worker import Worker, WorkerError, call


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.parametrize(
    ("failing", "message"),
    [
        (("time:sleep", 600), "no answer within 0.5 s"),
        (("os:_exit", 3), "the child process ended: exit status 3"),
        (("builtins:int", "x"), "ValueError: invalid literal for int"),
    ],
)
def test_a_call_that_fails_says_how_and_the_next_one_works(failing, message):
    with Worker() as worker:
        assert worker.call(abs, -1, timeout_seconds=60) == 1
        with pytest.raises(WorkerError, match=message):
            worker.call(*failing, timeout_seconds=0.5 if failing[0] == "time:sleep" else 60)
        assert list(worker.stream(iter, [1, 2], timeout_seconds=60)) == [1, 2]


def test_a_child_that_cannot_start_fails_only_that_call(monkeypatch, tmp_path):
    with Worker() as worker:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(tmp_path / "absent"))
            with pytest.raises(WorkerError, match="cannot be started: No such file"):
                worker.call(abs, -1, timeout_seconds=60)
        assert worker.call(abs, -1, timeout_seconds=60) == 1


def test_an_error_for_the_user_arrives_as_it_was_raised():
    with pytest.raises(ConfigError, match="must start with https://"):
        call(parse_url, "nonsense", timeout_seconds=60)


def test_ctrl_c_leaves_the_child_alone_and_interrupt_ends_it():
    with Worker() as worker:
        child = worker.call("os:getpid", timeout_seconds=60)
        os.kill(child, signal.SIGINT)
        assert worker.call("os:getpid", timeout_seconds=60) == child
        threading.Timer(0.1, worker.interrupt).start()
        with pytest.raises(WorkerError):
            worker.call("time:sleep", 600, timeout_seconds=600)
    assert not is_running(child)


def test_a_busy_child_dies_with_its_parent(wait_for):
    script = """if True:
        from shipper.sources.worker import Worker
        work = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
        Worker().call(exec, work, timeout_seconds=600)"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        child = int(parent.stderr.readline())
        parent.kill()
    assert wait_for(lambda: not is_running(child))


def test_an_old_child_is_replaced_so_that_the_bindings_leaks_do_not_add_up(monkeypatch):
    with Worker() as worker:
        first, second = (worker.call("os:getpid", timeout_seconds=60) for _ in range(2))
        monkeypatch.setattr("shipper.sources.worker._LIFETIME_SECONDS", 0)
        assert first == second != worker.call("os:getpid", timeout_seconds=60)
