"""Measures a day's outage: `python -m tests.faults.figures`. It needs 7 GB in /tmp for 1,000,000 ads."""

import argparse
import resource
import shutil
import signal
import time
from itertools import islice

from tests.faults.site import Site
from tests.lab import history
from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.machine import scratch
from tests.lab.opensearch import Node
from tests.lab.proxy import Proxy

_TRICKLE_PER_SECOND = 12
_TRICKLE_SECONDS = 40


def spool_bytes(site, agent):
    site.wait_until_read(agent)
    return sum(path.stat().st_size for path in site.state_dir.glob("spool/jobs-*/*"))


def outage(site, count, wide):
    """The proxy is never started."""
    records, agent = history.records(count, wide=wide), site.start()
    agent.wait_for_log("shipping to")
    for record in islice(records, _TRICKLE_PER_SECOND * _TRICKLE_SECONDS):
        site.write([record])
        time.sleep(1 / _TRICKLE_PER_SECOND)
    each_bytes = spool_bytes(site, agent) // len(site.written)
    print(f"spool, at {_TRICKLE_PER_SECOND} ads a second: {each_bytes} bytes an ad")
    while batch := list(islice(records, 50_000)):
        site.write(batch)
        site.wait_until_read(agent)
    print(f"spool, at full speed: {spool_bytes(site, agent):,} bytes for {count:,} ads", flush=True)
    agent.kill()


def timed(site, *arguments):
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = site.shipper.start(*arguments, "--history", site.history)
    assert command.wait() == 0, command.log
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(
        f"{arguments[0]}: {time.monotonic() - started:.0f} s, {cpu_seconds:.0f} s of its own CPU", flush=True
    )
    return command.log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ads", type=int, default=1_000_000)
    parser.add_argument("--wide", action="store_true")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    shipper = Shipper(scratch("figures"))
    try:
        with Node(heap_mb=2048, production=True) as node:
            site = Site(shipper, Cluster(node.url), Proxy(node.url))
            outage(site, options.ads, options.wide)
            site.configure(url=node.url)
            timed(site, "run", "--once")
            assert site.cluster.count("jobs") == options.ads
            print(timed(site, "verify"))
    finally:
        shipper.close()
        shutil.rmtree(shipper.directory)


if __name__ == "__main__":
    main()
