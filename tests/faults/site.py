"""A schedd's history file, an agent's commands for it, and a proxy between the agent and the cluster."""

import json
from functools import cache

from tests.lab import history
from tests.lab.history import START

OLD = 1700000500  # 2023-11-14T22:21:40Z


def job(number, *, seconds=START, schedd="ap1", **attributes):
    """A small record. Values are written as they are given, and None leaves an attribute out."""
    ad = {
        "ClusterId": number,
        "ProcId": 0,
        "GlobalJobId": f'"{schedd}#{number}.0#1"',
        "Owner": '"alice"',
        "JobStatus": 4,
        "CompletionDate": seconds,
    } | attributes
    lines = "".join(f"{name} = {value}\n" for name, value in ad.items() if value is not None)
    banner = f'*** Offset = 0 ClusterId = {number} ProcId = 0 Owner = "alice" CompletionDate = {seconds}\n'
    return (lines + banner).encode("latin-1")


def jobs(first, last, **attributes):
    return [job(number, **attributes) for number in range(first, last + 1)]


@cache
def real_jobs(count):
    return tuple(history.records(count))


def global_ids(cluster):
    """Of the jobs in the index, sorted. One that is there twice comes twice."""
    return sorted(id.rpartition("#")[0] for id in cluster.ids("jobs"))


class Site:
    def __init__(self, shipper, cluster, proxy):
        self.shipper, self.cluster, self.proxy = shipper, cluster, proxy
        self.state_dir = shipper.state_dir
        self.history = shipper.directory / "history"
        self.history.touch()
        self.writer = history.Writer(self.history)
        self.written = []
        shipper.env |= {"CONDOR_SHIPPER_URL": proxy.url, "CONDOR_SHIPPER_PREFIX": cluster.prefix}

    def configure(self, **settings):
        """Such as `spool_max_megabytes=1`."""
        self.shipper.env |= {f"CONDOR_SHIPPER_{name.upper()}": value for name, value in settings.items()}

    def write(self, records):
        for record in records:
            self.writer.append(record)
            self.written.append(history.global_job_id(record))

    def start(self, *flags):
        return self.shipper.start("run", "--history", self.history, *flags)

    def run_once(self, *flags, expect=0):
        return self.shipper("run", "--once", "--history", self.history, *flags, expect=expect)

    def verify(self, *flags, expect=0):
        return self.shipper("verify", "--json", "--history", self.history, *flags, expect=expect).json()

    def status(self, expect=None):
        return self.shipper("status", "--json", expect=expect).json()

    def saved(self, pattern):
        """The state in a checkpoint. Quicker to wait on than the `status` command."""
        paths = self.state_dir.glob(f"checkpoints/{pattern}.json")
        return next((json.loads(path.read_bytes())["state"] for path in paths), {})

    def wait_until_read(self, agent):
        """Until the agent has saved a position at the end of the live file."""
        end = (self.history.name, self.history.stat().st_ino, self.history.stat().st_size)

        def is_read():
            files = self.saved("history-*.position").get("files", ())
            return end in [(file["name"], file["inode"], file["offset"]) for file in files]

        agent.wait_for(is_read, "the history to be read")

    def spool_and_kill(self):
        """Leave all that was written in the spool, and none of it in the index."""
        self.proxy.stop()
        agent = self.start()
        self.wait_until_read(agent)
        agent.kill()
        self.proxy.start()

    def wait_until_complete(self, agent):
        agent.wait_for(lambda: self.cluster.count("jobs") >= len(self.written), "every job to arrive")
        self.assert_complete()

    def assert_complete(self):
        assert global_ids(self.cluster) == sorted(self.written)
        assert not self.dead_letters()

    def dead_letters(self):
        paths = sorted(self.state_dir.glob("dead-letters/*"))
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    def indexed_gaps(self):
        return self.cluster.documents("metrics", {"term": {"name": "AgentGap"}})

    def by_number(self):
        return {document["ClusterId"]: document for document in self.cluster.documents("jobs")}
