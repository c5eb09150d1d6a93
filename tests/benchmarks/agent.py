"""The running agent with every source on: a real pool's daemons, and files written at a given rate."""

import itertools
import statistics
import time
from contextlib import contextmanager

from tests.benchmarks import files, meter
from tests.lab import events, history
from tests.lab.client import Cluster
from tests.lab.machine import SAMPLES, wait_for
from tests.lab.pool import Pool

_JOBS_PER_SECOND = 1_000_000 / 86400
# As in the sample pool.
_LOG_LINES_PER_JOB = {"SchedLog": 30, "ShadowLog": 15, "MatchLog": 5, "AuditLog": 2}


class Schedd:
    """Appends all that a schedd writes for each job."""

    def __init__(self, directory, jobs, seed):
        self.directory = directory
        self._records = history.records(jobs, seed=seed, start=int(time.time()))
        events.write(directory / "all-events", jobs, companions=True)
        self._parts = {"EventLog": (_events(directory / "all-events"), 2 * events.EVENTS_PER_JOB)}
        for name, lines in _LOG_LINES_PER_JOB.items():
            files.grow_log(SAMPLES / "log" / name, directory / f"all-{name}", jobs * lines, seed)
            self._parts[name] = (directory / f"all-{name}").open("rb"), lines
        names = ["history", "epoch_history", *self._parts]
        self._writers = {name: history.Writer(directory / name, rotations=10) for name in names}

    def settings(self):
        logs = ", ".join(f'"{self.directory / name}"' for name in ("SchedLog", "ShadowLog", "MatchLog"))
        one = {
            "history": "history",
            "epoch_history": "epoch_history",
            "event_log": "EventLog",
            "audit_log": "AuditLog",
        }
        return f"[sources]\ndaemon_log = [{logs}]\n" + "".join(
            f'{key} = "{self.directory / name}"\n' for key, name in one.items()
        )

    def finish_job(self):
        """Returns the job's id in the index."""
        for name, (source, count) in self._parts.items():
            self._writers[name].append(b"".join(itertools.islice(source, count)))
        ad, _, banner = next(self._records).partition(b"***")
        seconds = banner.split()[-1]
        self._writers["epoch_history"].append(
            ad + b"*** EPOCH ClusterId=1 ProcId=0 CurrentTime=%b\n" % seconds
        )
        self._writers["history"].append(ad + b"***" + banner)
        return f"{history.global_job_id(ad)}#{seconds.decode()}"


def steady(bench):
    seconds = bench.scaled(180)
    with _running(bench, int(seconds * _JOBS_PER_SECOND) + 200) as (agent, schedd, cluster):
        time.sleep(5)
        used = meter.cpu_seconds(agent.pid)
        time.sleep(idle_seconds := bench.scaled(120))
        idle = (meter.cpu_seconds(agent.pid) - used) / idle_seconds
        yield "idle", {"percent_of_a_core": round(idle * 100, 2), "mb": meter.megabytes(agent.pid)}

        index, waiting, delays, written = cluster.indices("jobs")[-1], {}, [], 0
        used, started = meter.cpu_seconds(agent.pid), time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds or waiting:
            if written < min(elapsed, seconds) * _JOBS_PER_SECOND:
                waiting[schedd.finish_job()], written = time.monotonic(), written + 1
            if waiting:
                reply = cluster.request("POST", f"{index}/_mget", {"ids": list(waiting)}, _source=False)
                delays += [
                    time.monotonic() - waiting.pop(job["_id"]) for job in reply["docs"] if job["found"]
                ]
            time.sleep(0.02)
        yield (
            "1,000,000 jobs a day",
            {
                "percent_of_a_core": round((meter.cpu_seconds(agent.pid) - used) / elapsed * 100, 2),
                "mb": meter.megabytes(agent.pid),
                "median_delay_seconds": round(statistics.median(delays), 2),
                "p99_delay_seconds": round(statistics.quantiles(delays, n=100)[-1], 2),
            },
        )


def accelerated(bench):
    jobs, memory = bench.scaled(1_000_000), []
    with _running(bench, jobs + 100) as (agent, schedd, cluster):
        used, started = meter.cpu_seconds(agent.pid), time.monotonic()
        for written in range(1, jobs + 1):
            schedd.finish_job()
            if written % 2000 == 0:  # as fast as the server takes them, and no faster
                agent.wait_for(
                    lambda least=written - 2000: cluster.count("runs") >= least, timeout_seconds=300
                )
                memory.append(meter.megabytes(agent.pid))
        tenth = max(len(memory) // 10, 1)
        yield (
            f"{jobs:,} jobs",
            {
                "minutes": round((time.monotonic() - started) / 60, 1),
                "cpu_ms_a_job": round((meter.cpu_seconds(agent.pid) - used) / jobs * 1000, 2),
                "peak_mb_by_tenth": [max(memory[at : at + tenth]) for at in range(0, len(memory), tenth)],
            },
        )


@contextmanager
def _running(bench, jobs):
    (directory := bench.directory / f"schedd-{jobs}").mkdir()
    schedd, cluster = Schedd(directory, jobs, bench.seed), Cluster(bench.url)
    (directory / "config.toml").write_text(schedd.settings())
    with Pool() as pool:
        flags = (*cluster.flags, "--config", directory / "config.toml", "--state-dir", directory / "state")
        agent = bench.shipper.start("run", *flags, env=pool.env)
        try:
            for _ in range(100):  # so that every index and field exists
                schedd.finish_job()
            wait_for(
                lambda: cluster.count("jobs") == 100 and cluster.count("pool") and cluster.count("events")
            )
            yield agent, schedd, cluster
        finally:
            agent.kill()
            cluster.clean()


def _events(path):
    with path.open("rb") as log:
        lines = []
        for line in log:
            lines.append(line)
            if line == b"...\n":
                yield b"".join(lines)
                lines = []
