"""How long `report` takes over a day of jobs in the cluster.

    python -m tests.benchmarks.report [--jobs 1000000] [--users 500] [--url URL]

The jobs hold only what the report reads: its time does not depend on a job's other attributes.
"""

import argparse
import json
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.opensearch import Node
from tests.lab.week import DAY, Week, record

START = 1798761600
PERIOD = ("--since", "2027-01-01", "--until", "2027-01-02")
CASES = {
    "by user": ("--json",),
    "by site": ("--json", "--by", "site"),
    "by user, spread": ("--json", "--spread"),
    "by user, with the page": ("--json", "--html", "report.html"),
}
JOBS_PER_FILE = 250_000


def measure(url, jobs=1_000_000, users=500):
    """Seconds of wall time for each case, the start of the command included, with nothing cached."""
    cluster, models, seconds = Cluster(url), Week(START).ads, {}
    with TemporaryDirectory() as directory, ExitStack() as cleanup:
        cleanup.callback(cluster.clean)
        shipper, file = Shipper(Path(directory)), Path(directory, "history")
        for first in range(0, jobs, JOBS_PER_FILE):
            numbers = range(first, min(first + JOBS_PER_FILE, jobs))
            with file.open("w") as history:
                history.writelines(
                    _job(models[n % len(models)], n, START + n * DAY // jobs, users) for n in numbers
                )
            shipper("ship", file, *cluster.flags)
        cluster.refresh()
        for name, options in CASES.items():
            cluster.request("POST", f"{cluster.pattern()}/_cache/clear")
            started = time.perf_counter()
            report = shipper("report", *cluster.flags, *PERIOD, *options)
            seconds[name] = round(time.perf_counter() - started, 2)
            assert report.json()["total"]["jobs"] == jobs
    return seconds


def _job(model, number, end, users):
    shift = end - model["EnteredCurrentStatus"]
    times = {name: value + shift for name, value in model.items() if name.endswith("Date") and value}
    own = {"GlobalJobId": f"ap1.example.org#{number}.0#1", "Owner": f"user{number % users}"}
    return record(model | times | own | {"EnteredCurrentStatus": end})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=500)
    parser.add_argument("--url", help="Default: a private OpenSearch.")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = arguments.url or stack.enter_context(Node()).url
        print(json.dumps(measure(url, arguments.jobs, arguments.users)))
