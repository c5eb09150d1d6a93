"""Times every source, command and output through the command line. docs/performance.md has the figures."""

import argparse
import json
import random
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import agent, commands, files, history, meter, metrics, report
from tests.lab.command import Shipper
from tests.lab.machine import free_port
from tests.lab.opensearch import Node

BENCHMARKS = {
    "convert": history.convert,
    "cores": history.cores,
    "index": history.index,
    "backfill": history.backfill,
    "events": files.event_logs,
    "logs": files.daemon_logs,
    "other-ads": files.other_ads,
    "steady": agent.steady,
    "accelerated": agent.accelerated,
    "commands": commands.answers,
    "outputs": commands.outputs,
    "metrics": lambda bench: (
        (f"{n:,} slots", metrics.measure(n, bench.seed)) for n in map(bench.scaled, (10_000, 100_000))
    ),
    "report": lambda bench: report.measure(bench.url, bench.scaled(1_000_000)).items(),
}


class Bench:
    """What a benchmark is given. It yields a name and the figures for each of its cases."""

    def __init__(self, stack, seed, scale):
        self._stack, self.seed, self._scale = stack, seed, scale
        self.directory = Path(stack.enter_context(TemporaryDirectory()))
        self.shipper = Shipper(self.directory)
        self.command = partial(meter.command, self.shipper)
        self.nowhere = f"http://127.0.0.1:{free_port()}"

    @cached_property
    def url(self):
        return self._stack.enter_context(Node(heap_mb=2048, production=True)).url

    def scaled(self, size):
        return max(int(size * self._scale), 1)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--seed", type=int, default=random.randrange(1000, 2000), help="Default: a new one.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the large sizes.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}")
    print(f"seed {arguments.seed}, scale {arguments.scale:g}")
    for name in arguments.names or BENCHMARKS:
        with ExitStack() as stack:
            for case, figures in BENCHMARKS[name](Bench(stack, arguments.seed, arguments.scale)):
                print(f"{name}: {case}: {json.dumps(figures)}", flush=True)


main()
