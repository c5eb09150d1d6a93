"""A metrics cycle over a private collector: `python -m tests.benchmarks.metrics [--slots N] [--seed N]`.

CPU time is that of a running agent or condor_gangliad for one cycle, without the collector's.
"""

import argparse
import json
import statistics
import time
from itertools import pairwise
from pathlib import Path

from shipper.settings import Settings
from shipper.settings.pool import Pool as PoolSettings
from shipper.sources import polls
from shipper.sources.worker import Worker
from tests.lab import history
from tests.lab import slots as made_up
from tests.lab.command import Shipper
from tests.lab.machine import SAMPLES, wait_for
from tests.lab.pool import Pool

_MOST_SLOTS_FOR_GANGLIAD = 20_000


def measure(slots=10_000, seed=1, cycles=3):
    """Figures by name. The definitions that both programs get are those of the differential test."""
    with Pool(made_up.COLLECTOR_ONLY) as pool:
        made_up.fill(pool, slots, seed)
        figures = {"slots": slots}
        if slots <= _MOST_SLOTS_FOR_GANGLIAD:
            shared = pool.directory / "ganglia.d"
            shared.mkdir()
            (shared / "slots").write_bytes((SAMPLES / "metrics/slots").read_bytes())
            theirs = figures["condor_gangliad"] = _gangliad(pool, shared, cycles)
            ours = _agent(pool, cycles, definitions=(shared,), stock=False, slot_interval_seconds=0)
            figures |= {
                "same_definitions": ours,
                "cpu_ratio": round(ours["cpu_seconds"] / theirs["cpu_seconds"], 2),
            }
        figures["stock"] = _agent(pool, cycles, slot_interval_seconds=0)
        figures["stock_with_slot_snapshots"] = _agent(pool, cycles, slot_interval_seconds=1)
        figures["history_delay_seconds"] = _history_delay(pool)
        return figures


def _agent(pool, cycles, **options):
    chosen = PoolSettings(collectors=(pool.collector,), timeout_seconds=600, **options)
    poll = polls.find(Settings(state_dir=pool.directory / "state", pool=chosen), {}, "benchmark")[-1]
    cpu, wall, counts = [], [], []
    with Worker() as worker:
        child = worker.call("os:getpid", timeout_seconds=60)
        for cycle in range(cycles + 1):
            counts.clear()
            started, used = time.monotonic(), _cpu_seconds(child) + time.process_time()
            poll.run(worker, lambda documents: counts.append(len(documents)), time.time() + cycle)
            assert not poll.error, poll.error
            worker.call("os:getpid", timeout_seconds=60)  # by now it has given its memory back
            cpu.append(_cpu_seconds(child) + time.process_time() - used)
            wall.append(time.monotonic() - started)
        return {
            "cpu_seconds": round(statistics.median(cpu[1:]), 3),  # the first cycle has the imports
            "wall_seconds": round(statistics.median(wall[1:]), 3),
            "peak_mb": _megabytes(child, "VmHWM"),
            "between_cycles_mb": _megabytes(child, "VmRSS"),
            "documents": sum(counts),
        }


def _history_delay(pool):
    """The longest wait of a job for the agent's files output, during a cycle with slot snapshots."""
    shipper, file = Shipper(pool.directory), pool.directory / "history"
    written, records, delays = shipper.state_dir / "documents", history.records(10_000), []

    def text(kind):
        return b"".join(path.read_bytes() for path in written.glob(f"{kind}-*"))

    def append_and_wait():
        started, before = time.monotonic(), text("jobs").count(b"\n")
        with file.open("ab") as appending:
            appending.write(next(records))
        while text("jobs").count(b"\n") == before:
            assert agent.poll() is None, agent.log
            time.sleep(0.01)
        return time.monotonic() - started

    file.touch()
    agent = shipper.start("run", "--collector", pool.collector, "--history", file)
    try:
        append_and_wait()  # for the agent to start
        while not delays or b"AgentPollOk" not in text("metrics"):
            delays.append(append_and_wait())
            time.sleep(0.1)
    finally:
        agent.kill()
    return round(max(delays), 3)


def _gangliad(pool, definitions, cycles):
    """Its log names each value only at full debug, which would slow it."""
    log = pool.directory / "gangliad.log"
    knobs = {"GANGLIAD_METRICS_CONFIG_DIR": definitions, "GANGLIAD_INTERVAL": 4, "GANGLIAD_DEBUG": "D_ALWAYS"}
    with pool.gangliad(output=log, **knobs) as namespace:
        used = []
        for cycle in range(1, cycles + 2):
            wait_for(lambda cycle=cycle: log.read_text().count("daemon ads") >= cycle, "condor_gangliad", 120)
            daemon = int(Path(f"/proc/{namespace.pid}/task/{namespace.pid}/children").read_text().split()[0])
            used.append(_when_idle(daemon))
        seconds = statistics.median(after - before for before, after in pairwise(used))
        return {"cpu_seconds": round(seconds, 3), "peak_mb": _megabytes(daemon, "VmHWM")}


def _when_idle(pid):
    """The process's CPU time, once that has stopped growing."""
    before = None
    while (now := _cpu_seconds(pid)) != before:
        before = now
        time.sleep(0.3)
    return now


def _cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _megabytes(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) // 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cycles", type=int, default=3)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
