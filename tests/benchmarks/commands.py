"""The commands that answer at once, and the metric outputs."""

import statistics
from contextlib import ExitStack

from tests.benchmarks import meter
from tests.lab import slots
from tests.lab.client import Cluster, request
from tests.lab.machine import SAMPLES, free_port
from tests.lab.pool import Pool
from tests.outputs import test_ganglia, test_graphite, test_influxdb
from tests.outputs.receivers import running

_RUNS = 5


def answers(bench):
    cluster = Cluster(bench.url)
    bench.shipper(
        "ship",
        *SAMPLES.glob("spool/*"),
        *SAMPLES.glob("log/*"),
        "--schedd",
        "ap1.example.org",
        *cluster.flags,
    )
    with Pool() as pool:
        bench.shipper("run", "--once", *cluster.flags, env=pool.env)
        cases = {
            "--help": ["--help"],
            "status": ["status"],
            "ship, 36 jobs": ["ship", SAMPLES / "spool/history"],
            "setup": ["setup", *cluster.flags],
            "verify, 127 jobs": ["verify", "--history", SAMPLES / "spool/history", *cluster.flags],
            "doctor": ["doctor", *cluster.flags],
            "job": ["job", "14.0", *cluster.flags],
            "metrics": ["metrics"],
            "report, 127 jobs": ["report", "--since", "2027-01-02", "--until", "2027-01-03", *cluster.flags],
            "prune": ["prune", "--dry-run", *cluster.flags],
        }
        for name, arguments in cases.items():
            runs = [meter.run(bench.command(*arguments, env=pool.env), expect=(0, 1)) for _ in range(_RUNS)]
            yield name, {"seconds": round(statistics.median(run.wall_seconds for run in runs), 2)}
    cluster.clean()


def outputs(bench):
    """One `run --once` over a collector, with one metric for each slot. Files are always written."""
    folder, count = bench.directory, bench.scaled(10_000)
    (folder / "definition").write_text('[ Name = "SlotMemory"; Value = Memory; TargetType = "Machine" ]')
    with Pool(slots.COLLECTOR_ONLY) as pool, ExitStack() as receivers:
        slots.fill(pool, count, bench.seed)
        common = f'[pool]\nstock = false\nslot_interval_seconds = 0\ndefinitions = "{folder}/definition"\n'
        for name, table in _tables(folder, receivers).items():
            (folder / "outputs.toml").write_text(f"{common}[outputs.{name}]\n{table}\n")
            flags = ("--config", folder / "outputs.toml", "--state-dir", folder / f"state-{name}")
            cost = meter.run(bench.command("run", "--once", "--collector", pool.collector, *flags))
            figures = {"cpu_seconds": round(cost.cpu_seconds, 2), "seconds": round(cost.wall_seconds, 2)}
            yield f"{name}, {count:,} metrics", figures


def _tables(folder, receivers):
    gmond, carbon, influx = free_port(), free_port(), free_port()
    (folder / "gmond.conf").write_text(test_ganglia.CONFIG.format(port=gmond))
    (folder / "carbon.conf").write_text(
        test_graphite.CONFIG.format(folder=folder, port=carbon, query_port=free_port())
    )
    (folder / "storage-schemas.conf").write_text("[all]\npattern = .*\nretentions = 60s:1h\n")
    influx_config = test_influxdb.CONFIG.format(folder=folder, port=influx, backup_port=free_port())
    (folder / "influxdb.conf").write_text(
        influx_config.replace("auth-enabled = true", "auth-enabled = false")
    )
    for port, *command in [
        (gmond, "gmond", "-f", "-c", folder / "gmond.conf"),
        (
            carbon,
            "carbon-cache",
            "--nodaemon",
            f"--config={folder}/carbon.conf",
            f"--pidfile={folder}/pid",
            "start",
        ),
        (influx, "influxd", "-config", folder / "influxdb.conf"),
    ]:
        receivers.enter_context(
            running(*command, port=port, folder=folder, env={"PATH": test_graphite.SYSTEM_PATH})
        )
    request(f"http://127.0.0.1:{influx}", "POST", "query", q="CREATE DATABASE htcondor")
    return {
        "files": "",
        "ganglia": f"port = {gmond}",
        "graphite": f"port = {carbon}",
        "influxdb": f'url = "http://127.0.0.1:{influx}"',
        "prometheus": f"port = {free_port()}",
        "command": 'command = ["wc", "-l"]',
    }
