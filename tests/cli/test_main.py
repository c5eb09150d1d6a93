"""What every command shares."""

import os
import subprocess
import sys

import pytest

from tests.faults.site import OLD, job


def in_shell(shipper, words, stdout=subprocess.PIPE):
    (shipper.directory / "history").write_bytes(job(1))
    command = ["sh", "-c", f'exec "$0" -m shipper {words}', sys.executable]
    return subprocess.run(
        command, env=shipper.env, cwd=shipper.directory, stdout=stdout, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("words", ["--help", "status", "ship history", "report history --csv"])
@pytest.mark.parametrize(
    ("redirection", "cause"),
    [(">&-", "Bad file descriptor"), (">/dev/full", "No space left on device"), ("", "Broken pipe")],
)
def test_output_that_is_closed_full_or_a_broken_pipe_is_told_in_one_line(shipper, words, redirection, cause):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        done = in_shell(shipper, f"{words} {redirection}", pipe)
    assert done.stderr == f"condor-shipper: Standard output cannot be written: {cause}.\n"
    assert done.returncode == 1


def test_the_agent_needs_no_standard_stream(shipper):
    assert in_shell(shipper, "run --once --history history <&- >&- 2>&-").returncode == 0
    [written] = shipper.state_dir.glob("documents/jobs-*")
    assert written.read_bytes().count(b"\n") == 1


def test_the_setting_since_bounds_the_agent_and_not_a_backfill(shipper):
    (shipper.directory / "history").write_bytes(job(1, seconds=OLD))
    (shipper.directory / "config.toml").write_text('sources.since = "2025-01-01"')
    shipper("run", "--once", "--history", "history", "--config", "config.toml")
    assert list(shipper.state_dir.glob("documents/jobs-*")) == []
    assert [
        job["ClusterId"] for job in shipper("ship", "history", "--config", "config.toml").json_lines()
    ] == [1]
