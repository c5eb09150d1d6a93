"""The long storm: `python -m tests.faults`. It exits 1 unless the index holds exactly what was written."""

import argparse
import shutil
import signal
import sys
import time

from tests.faults.site import Site
from tests.faults.storm import Outcome, Plan, Storm
from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.machine import scratch
from tests.lab.opensearch import Node
from tests.lab.proxy import Proxy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    few = options.kills // 40
    plan = Plan(options.records, 20 * 2**20, options.kills, few, few, few, options.kills, outage=0.1)
    started, shipper = time.monotonic(), Shipper(scratch("storm"))
    print(f"{plan}, seed {options.seed}. The agents' logs are in {shipper.directory}.", flush=True)
    with Node(heap_mb=2048, production=True) as node, Proxy(node.url) as proxy:
        storm = Storm(Site(shipper, Cluster(node.url), proxy), plan, options.seed, node)
        try:
            outcome = storm.run()
        finally:
            shipper.close()
            print(*(f"{what}: {count:,}" for what, count in sorted(storm.counts.items())), sep="\n")
    print(f"{outcome} after {time.monotonic() - started:.0f} s")
    if outcome != Outcome():
        sys.exit(1)
    shutil.rmtree(shipper.directory)


if __name__ == "__main__":
    main()
