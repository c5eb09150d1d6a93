"""What scripts/demo runs: the agent ships a schedd's files to OpenSearch as they grow and rotate."""

import shlex
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Column, Table

from tests.lab import history
from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.machine import CACHE, SAMPLES, Unavailable
from tests.lab.opensearch import VERSION, Node
from tests.lab.week import Week

SAMPLE_JOBS = 127
ROUNDS = 5
JOBS_PER_ROUND = 1000
DAYS = 7
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

console = Console(markup=False, highlight=False, soft_wrap=True)


class Demo:
    def __init__(self, directory, url):
        self.cluster = Cluster(url, prefix="htcondor")
        self.shipper = Shipper(directory)
        self.shipper.env["CONDOR_SHIPPER_SCHEDD"] = "ap1.example.org"
        for sample in [*SAMPLES.glob("spool/history*"), *SAMPLES.glob("log/EventLog*")]:
            shutil.copy(sample, directory)
        self.history = history.Writer(directory / "history", max_bytes=4 * 2**20)
        self.agent = None

    def play(self):
        self.start_agent()
        self.finish_jobs()
        self.show_what_arrived()
        self.verify()
        self.report()

    def start_agent(self):
        heading("Start the agent on files that a real HTCondor pool wrote")
        files = ["--history", "history", "--event-log", "EventLog", "--state-dir", "state"]
        self.agent = self.shipper.start(*typed("run", "--url", self.cluster.url, *files))
        self.wait_for_jobs(SAMPLE_JOBS)
        console.print(f"{SAMPLE_JOBS} jobs indexed")

    def finish_jobs(self):
        heading("Append a week of made-up jobs, rotating the history as a schedd does")
        total = ROUNDS * JOBS_PER_ROUND
        jobs = history.records(total, start=int(time.time()) - DAYS * 86400, per_day=total // DAYS + 1)
        for appended in range(JOBS_PER_ROUND, total + 1, JOBS_PER_ROUND):
            self.history.extend(next(jobs) for _ in range(JOBS_PER_ROUND))
            indexed = self.wait_for_jobs(SAMPLE_JOBS + appended)
            files = len(self.history.backups()) + 1
            console.print(f"{SAMPLE_JOBS + appended:,} jobs in {files} files, {indexed:,} indexed")

    def show_what_arrived(self):
        heading("Ask OpenSearch what arrived")
        self.agent.wait_for(lambda: self.cluster.count("events"), "events to arrive")
        if code := self.agent.stop():
            sys.exit(f"The agent exited with {code}:\n{self.agent.log}")
        indices = table("Index", "Documents")
        for bucket in self.buckets(None, {"terms": {"field": "_index", "order": {"_key": "asc"}}}):
            indices.add_row(bucket["key"], f"{bucket['doc_count']:,}")

        owners = table("Top owners", "Jobs", "Failed", "Core hours", "CPU efficiency")
        figures = {
            "failed": {"filter": {"term": {"Outcome": "failed"}}},
            "core": {"sum": {"field": "usage.core_hours"}},
            "cpu": {"sum": {"field": "usage.cpu_hours"}},
        }
        by_owner = {"terms": {"field": "Owner", "size": 5, "order": {"core": "desc"}}, "aggs": figures}
        for bucket in self.buckets("jobs", by_owner):
            counts = (bucket["doc_count"], bucket["failed"]["doc_count"], round(bucket["core"]["value"]))
            efficiency = bucket["cpu"]["value"] / bucket["core"]["value"]
            owners.add_row(bucket["key"], *(f"{count:,}" for count in counts), f"{efficiency:.0%}")
        console.print(indices, owners)

    def verify(self):
        heading("Prove that no job is missing")
        self.run("verify", "--url", self.cluster.url, "--history", "history", "--state-dir", "state")

    def report(self):
        heading("Report on last week in a made-up pool of 1,024 cores")
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        monday = today - timedelta(days=today.weekday() + 7)
        week, cluster = Week(int(monday.timestamp())), Cluster(self.cluster.url, prefix="week")
        (self.shipper.directory / "week").write_text(week.history())
        self.run("ship", "week", *cluster.flags)
        week.index_documents(cluster)
        page = Path("build/report.html").absolute()
        page.parent.mkdir(exist_ok=True)
        period = ["--since", monday.date(), "--until", monday.date() + timedelta(days=7)]
        self.run("report", *cluster.flags, *period, "--html", page)
        console.print(f"\nOpen {page.as_uri()}", style="bold")

    def run(self, *arguments):
        result = self.shipper(*typed(*arguments), expect=None)
        if result.returncode:
            sys.exit(result.stdout + result.stderr)
        console.print(result.stdout, end="")

    def wait_for_jobs(self, count):
        self.agent.wait_for(lambda: self.cluster.count("jobs") >= count, f"{count} jobs to arrive")
        return self.cluster.count("jobs")

    def buckets(self, kind, aggregation):
        reply = self.cluster.search(kind, {"size": 0, "aggs": {"all": aggregation}})
        return reply["aggregations"]["all"]["buckets"]


def heading(text):
    console.print(f"\n{text}", style="bold")


def typed(*arguments):
    console.print(f"$ condor-shipper {shlex.join(map(str, arguments))}", style="cyan")
    return arguments


def table(name, *figures):
    return Table(name, *(Column(figure, justify="right") for figure in figures))


def ignore_signals():
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def main():
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    heading(f"Start a private OpenSearch {VERSION}")
    console.print(f"The first run downloads it, with Java, to {CACHE}")
    try:
        with ExitStack() as cleanup:
            node = cleanup.enter_context(Node())
            console.print(f"Listening on {node.url}")
            demo = Demo(Path(cleanup.enter_context(TemporaryDirectory(prefix="shipper-demo-"))), node.url)
            cleanup.callback(demo.shipper.close)
            cleanup.callback(ignore_signals)  # A second Ctrl-C must not cut the cleanup short.
            demo.play()
    except Unavailable as reason:
        sys.exit(str(reason))
    except KeyboardInterrupt:
        console.print("\nInterrupted. The servers are stopped and their data removed.")
        sys.exit(130)
    console.print("\nThe servers are stopped and their data removed.")


if __name__ == "__main__":
    main()
