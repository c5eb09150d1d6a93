"""Writes and rotates a history file and an event log while faults arrive in an order that a seed decides.

Time is compressed: a schedd keeps a backup for minutes, which is ample for an agent to restart. Here a
backup is deleted as soon as the agent's saved checkpoint has passed it, which is the earliest that is fair.
"""

import json
import random
import re
import signal
import time
import zlib
from collections import Counter
from itertools import cycle
from typing import NamedTuple

from tests.faults.site import global_ids, real_jobs
from tests.lab import history
from tests.lab import proxy as faults

PROXY_FAULTS = [
    faults.status(429, "rejected_execution_exception"),
    faults.status(500),
    faults.status(403, "security_exception"),
    faults.page(401),
    faults.page(502),
    faults.page(200),
    faults.page(200, b'{"errors":false,"items":[]}'),
    faults.cut_off,
    faults.reset,
    faults.silence,
    faults.after_writing(faults.reset),
    faults.after_writing(faults.page(504)),
    faults.items(429, "rejected_execution_exception"),
    faults.items(503, "unavailable_shards_exception"),
    faults.items(403, "cluster_block_exception"),
    faults.size_limit(500_000),
]
_JOBS_PER_EVENT = 10
_LONGEST_STEP_SECONDS = 2.5  # A little more than the time between two checkpoints.


class Plan(NamedTuple):
    records: int
    file_bytes: int
    kills: int
    stops: int = 0
    reloads: int = 0
    server_restarts: int = 0
    proxy_faults: int = 0
    outage: float = 0  # The share of the run for which the cluster cannot be reached.


class Outcome(NamedTuple):
    """What is wrong at the end."""

    lost: int = 0
    extra: int = 0
    gaps: int = 0
    dead_letters: int = 0
    tracebacks: int = 0


def has_passed(state_dir, backup):
    """Whether a saved checkpoint says that all of this rotated file is safe."""
    stat, live_name = backup.stat(), backup.name.partition(".")[0]
    with backup.open("rb") as file:
        file.seek(max(stat.st_size - 256, 0))
        end = (stat.st_ino, stat.st_size, zlib.crc32(file.read()))
    for path in state_dir.glob("checkpoints/*.position.json"):
        for file in json.loads(path.read_bytes())["state"].get("files", ()):
            if (file["inode"], file["offset"], file["witness"]) == end and file["name"] != live_name:
                return True
    finished = f'"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}"'
    return any(finished in path.read_text() for path in state_dir.glob("checkpoints/*.finished.json"))


class EventLog:
    """With one backup. Rotation rewrites the header in place, and the next file's sequence is one higher."""

    def __init__(self, path, max_bytes, release):
        self.path, self._max_bytes, self._release = path, max_bytes, release
        self._sequence = 1
        path.write_text(self._header(0))

    def submit(self, number):
        if (size := self.path.stat().st_size) > self._max_bytes:
            if (backup := self.path.with_suffix(".old")).exists():
                self._release(backup)
            with self.path.open("r+") as file:
                file.write(self._header(size))
            self.path.replace(backup)
            self._sequence += 1
            self.path.write_text(self._header(0))
        with self.path.open("a") as file:
            file.write(f"000 ({number:03}.000.000) {_now()} Job submitted from host: <127.0.0.1:9618>\n...\n")

    def _header(self, size):
        text = (
            f"Global JobLog: ctime={history.START} id=0.1.{history.START}.{self._sequence} "
            f"sequence={self._sequence} size={size} "
            "events=0 offset=0 event_off=0 max_rotation=1 creator_name=<>"
        )
        return f"008 (-01.-01.-01) {_now()} {text:256}\n...\n"


class Storm:
    def __init__(self, site, plan, seed, node=None):
        """`node` is the server that it may restart."""
        self._site, self._plan, self._node, self._random = site, plan, node, random.Random(seed)
        self.counts = Counter()
        self._in_outage = False
        self._history = history.Writer(site.history, rotations=2)
        event_bytes = plan.file_bytes // 200
        self._events = EventLog(site.shipper.directory / "EventLog", event_bytes, self._release)
        self._flags = "--event-log", self._events.path
        self._records = _numbered_records()
        site.proxy.records = False
        # The agent's own verification would repair a loss, and so hide it.
        site.configure(sources_verify_every_seconds=0, cluster_timeout_seconds=5)

    def run(self):
        plan, site = self._plan, self._site
        steps = [self._kill] * plan.kills + [self._stop] * plan.stops + [self._reload] * plan.reloads
        steps += [self._restart_server] * plan.server_restarts
        self._random.shuffle(steps)
        spoilt = Counter(self._random.choices(range(len(steps)), k=plan.proxy_faults))
        outage_steps = round(plan.outage * len(steps))
        outage_start = self._random.randint(0, len(steps) - outage_steps)
        self._agent = site.start(*self._flags)
        for position, step in enumerate(steps):
            self._in_outage = 0 <= position - outage_start < outage_steps
            site.proxy.stop() if self._in_outage else site.proxy.start()
            count = plan.records * (position + 1) // len(steps) - len(site.written)
            self._write(count, spoilt[position])
            step()
        self._calm()
        return self._outcome()

    def _write(self, count, proxy_faults):
        if self._random.random() < 0.8:  # Else the next fault may hit while the agent starts.
            self._agent.wait_for_log("shipping to")
        seconds = self._random.uniform(0, _LONGEST_STEP_SECONDS)
        spoil_at = self._random.sample(range(count), proxy_faults)
        started = time.monotonic()
        for position in range(count):
            if position in spoil_at:
                fault, times = self._random.choice(PROXY_FAULTS), self._random.randint(1, 3)
                self._site.proxy.inject(fault, times=times, path=self._random.choice(["", "jobs-20"]))
            started += self._append(*next(self._records))
            time.sleep(max(started + seconds * position / count - time.monotonic(), 0))

    def _append(self, number, record):
        """In two writes, as through a schedd's buffer. Returns the seconds spent waiting for the agent."""
        started, live = time.monotonic(), self._site.history
        if live.stat().st_size + len(record) > self._plan.file_bytes:
            for backup in self._history.backups()[:-1]:
                self._release(backup)
            self._history.rotate()
        if number % _JOBS_PER_EVENT == 0:
            self._events.submit(number)
        waited_seconds = time.monotonic() - started
        with live.open("ab", buffering=0) as file:
            file.write(record[:4096])
            file.write(record[4096:])
        self._site.written.append(f"ap1#{number}.0#1")
        return waited_seconds

    def _release(self, backup):
        self._agent.wait_for(lambda: has_passed(self._site.state_dir, backup), f"{backup} to be read", 300)
        name = backup.name.partition(".")[0]
        self.counts[f"{name} backups deleted"] += 1
        self.counts[f"{name} backups deleted in the outage"] += self._in_outage

    def _kill(self):
        assert self._agent.poll() is None, self._agent.log
        self._agent.kill()
        self._agent = self._site.start(*self._flags)
        self.counts["kills"] += 1

    def _stop(self):
        self._agent.wait_for_log("shipping to")
        assert self._agent.stop() == 0, self._agent.log
        self._agent = self._site.start(*self._flags)
        self.counts["stops"] += 1

    def _reload(self):
        self._agent.wait_for_log("shipping to")
        self._agent.send_signal(signal.SIGHUP)
        self.counts["reloads"] += 1

    def _restart_server(self):
        self._random.choice([self._node.kill, self._node.stop])()
        self._node.start(wait=False)
        self.counts["server restarts"] += 1

    def _calm(self):
        self._site.proxy.start()
        if self._plan.proxy_faults:
            self._site.proxy.heal()
        self.counts["spoilt requests"] = self._site.proxy.spoilt
        if self._node:
            self._node.wait()
        self._agent.kill()
        self._site.configure(cluster_timeout_seconds=60)
        last = self._site.start("--once", *self._flags)
        last.wait()
        assert not any(output["spool_bytes"] for output in self._site.status()["outputs"]), last.log

    def _outcome(self):
        site = self._site
        submits = site.cluster.hits("events", source=["ClusterId"])
        found = Counter(global_ids(site.cluster)) + Counter(hit["_source"]["ClusterId"] for hit in submits)
        written = Counter(site.written) + Counter(range(0, len(site.written), _JOBS_PER_EVENT))
        self.counts["records"] = written.total()
        return Outcome(
            lost=(written - found).total(),
            extra=(found - written).total(),
            gaps=site.status()["gaps_total"],
            dead_letters=len(site.dead_letters()),
            tracebacks=sum("Traceback" in agent.log for agent in site.shipper.agents),
        )


def _numbered_records():
    """Real ads over and over, each with an id of its own: growing new ones would take most of the time."""
    rests = [
        re.sub(rb"(?m)^(ClusterId|ProcId|GlobalJobId) = .*\n", b"", record) for record in real_jobs(2000)
    ]
    for number, rest in enumerate(cycle(rests)):
        yield number, b'ClusterId = %d\nProcId = 0\nGlobalJobId = "ap1#%d.0#1"\n%b' % (number, number, rest)


def _now():
    return time.strftime("%m/%d %H:%M:%S", time.gmtime())
