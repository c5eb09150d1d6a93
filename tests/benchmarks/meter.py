"""What a command costs, over all its processes."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SAMPLE_SECONDS = 0.1


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mb: int


def run(options, expect=(0,)):
    """`options` are keywords for `subprocess.Popen`. Its output is thrown away."""
    started, peak, sampled_at = time.perf_counter(), 0, 0
    with subprocess.Popen(**options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            if time.perf_counter() - sampled_at > _SAMPLE_SECONDS:
                peak, sampled_at = max(peak, megabytes(process.pid)), time.perf_counter()
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
    assert process.returncode in expect, f"exit code {process.returncode}: {options['args']}"
    return Cost(time.perf_counter() - started, ended[2].ru_utime + ended[2].ru_stime, peak)


def command(shipper, *arguments, env=None, cores=None):
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))] if cores else []
    return {
        "args": [*pinned, sys.executable, "-m", "shipper", *map(str, arguments)],
        "env": {name: str(value) for name, value in (shipper.env | (env or {})).items()},
        "cwd": shipper.directory,
    }


def megabytes(pid):
    """Resident memory, with the pages that processes share counted once."""
    return sum(_numbers(pid, "smaps_rollup", lambda text: int(text.split("Pss:")[1].split()[0]))) // 1024


def cpu_seconds(pid):
    """Of the process and its children, those that have ended too."""
    ticks = _numbers(pid, "stat", lambda text: sum(map(int, text.rpartition(")")[2].split()[11:15])))
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def _numbers(pid, file, number_in):
    with suppress(OSError, IndexError):  # it has just ended
        yield number_in(Path(f"/proc/{pid}/{file}").read_text())
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _numbers(child, file, number_in)
