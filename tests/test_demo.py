import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from tests.lab import opensearch
from tests.lab.machine import CHECKOUT


@pytest.fixture
def demo(tmp_path):
    """What scripts/demo starts once it has an environment, in a process group as at a terminal."""
    opensearch.install()
    (tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "tests.lab.demo"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(CHECKOUT)},
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        yield process
        process.terminate()


def assert_cleaned_up(printed, tmp_path):
    port = int(re.search(r"Listening on http://127.0.0.1:(\d+)", printed)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert list((tmp_path / "tmp").iterdir()) == []


def test_the_demo_ships_every_job_verifies_them_and_cleans_up(demo, tmp_path):
    printed, _ = demo.communicate()
    assert demo.returncode == 0, printed
    assert re.search(r"5,127 jobs in \d+ files, 5,127 indexed", printed)
    assert "htcondor-events-" in printed
    assert "$ condor-shipper verify" in printed
    assert "Why cores were unused" in (tmp_path / "build/report.html").read_text()
    assert_cleaned_up(printed, tmp_path)


def test_ctrl_c_ends_the_demo_and_cleans_up(demo, tmp_path):
    printed = ""
    while "jobs indexed" not in printed and (line := demo.stdout.readline()):
        printed += line
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.wait() == 130
    assert_cleaned_up(printed, tmp_path)


def test_with_no_usable_python_the_scripts_say_what_to_install(tmp_path):
    shutil.copytree(CHECKOUT / "scripts", tmp_path / "scripts")
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    environment = os.environ | {"PYTHON": "false"}
    done = subprocess.run([tmp_path / "scripts/demo"], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Found no Python 3.11 or later. Install one")
