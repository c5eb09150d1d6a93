"""Every other kind of file through `ship`, at one size and at ten times that."""

import random
import re
import sys

from tests.benchmarks import meter
from tests.lab import events, history
from tests.lab.machine import SAMPLES

_JOB_EVENT_LOG = (
    "import sys, htcondor2\nfor event in htcondor2.JobEventLog(sys.argv[1]).events(0): dict(event)"
)
_JOB_ID = re.compile(rb"(?<=[ (])\d+(?=\.\d+[ )\n])|(?<=cid:)\d+")
_LOGS = ("SchedLog", "ShadowLog", "GridmanagerLog.alice", "MatchLog", "AuditLog")


def event_logs(bench):
    for companions in (False, True):
        for jobs in (bench.scaled(5_000), bench.scaled(50_000)):
            events.write(file := bench.directory / "EventLog", jobs, companions)
            count = jobs * events.EVENTS_PER_JOB
            peer = meter.run(bench.command() | {"args": [sys.executable, "-c", _JOB_EVENT_LOG, file]})
            figures = _figures(bench, file, count) | {"JobEventLog": round(count / peer.cpu_seconds)}
            yield f"{count:,} events{', each with a companion' * companions}", figures


def daemon_logs(bench):
    for name in _LOGS:
        for lines in (bench.scaled(100_000), bench.scaled(1_000_000)):
            count = grow_log(SAMPLES / "log" / name, bench.directory / name, lines, bench.seed)
            yield f"{name}, {count:,} lines", _figures(bench, bench.directory / name, count)


def other_ads(bench):
    shapes = {
        "epoch history": lambda text: text.replace(b"*** Offset = ", b"*** EPOCH ClusterId=").replace(
            b" ClusterId = ", b" CurrentTime = "
        ),
        "startd history": lambda text: b"StarterExitStatus = 0\n" + text,
        "condor_history -long": lambda text: text.partition(b"***")[0] + b"\n",
    }
    for name, reshape in shapes.items():
        for count in (bench.scaled(5_000), bench.scaled(50_000)):
            with (file := bench.directory / "ads").open("wb") as ads:
                ads.writelines(map(reshape, history.records(count, seed=bench.seed)))
            yield f"{name}, {count:,} ads", _figures(bench, file, count)


def grow_log(sample, path, lines, seed):
    """The sample again and again, each time an hour later and with other job ids. Counts the lines."""
    text, rng = sample.read_bytes(), random.Random(seed)
    copies = -(-lines // text.count(b"\n"))
    with path.open("wb") as log:
        for copy in range(copies):
            stamp = b"%02d/%02d/27 %02d:" % (copy // 672 + 1, copy // 24 % 28 + 1, copy % 24)
            shift = rng.randrange(10**6)
            log.write(
                _JOB_ID.sub(
                    lambda id, by=shift: b"%d" % (int(id[0]) + by), text.replace(b"01/02/27 14:", stamp)
                )
            )
    return copies * text.count(b"\n")


def _figures(bench, file, count):
    cost = meter.run(bench.command("ship", file))
    return {"per_cpu_second": round(count / cost.cpu_seconds), "peak_mb": cost.peak_mb}
