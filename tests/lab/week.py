"""A week in a made-up pool: a small scheduler runs a dozen kinds of user. A seed always gives the same week.

Jobs come as history text, for the product to read. The other kinds come as finished documents.
"""

import json
import math
import random
from collections import Counter, deque
from typing import NamedTuple

from shipper.documents.metrics import metric_document
from shipper.records import digest, document

DAY = 86400
TICK = 300
SCHEDDS = ("ap1.example.org", "ap2.example.org", "ap3.example.org")
BLACK_HOLE = "node07.campus.example.org"
SITES = {"campus": 11, "north-dc": 5, "physics-t2": 3, "cloud": 1}
HOLDS = {
    13: "Transfer input files failure: reading from file inputs.tar: No such file or directory",
    34: "Job has gone over its memory limit",
    46: "The job exceeded allowed job duration",
}


class User(NamedTuple):
    name: str
    group: str
    project: str
    batch: str
    batches_a_day: float
    jobs_a_batch: int
    minutes: float
    cores: int
    memory_mb: int
    cpu_share: float
    memory_share: float
    failures: float
    gpus: int = 0


USERS = (
    User("alice", "physics", "DarkMatter", "detector-sim", 2.2, 110, 170, 8, 16384, 0.94, 0.78, 0.02),
    User("bob", "biology", "Genomes", "align-reads", 2.5, 130, 80, 8, 65536, 0.41, 0.22, 0.05),
    User("carol", "climate", "OceanModel", "ensemble", 1.2, 14, 540, 16, 32768, 0.91, 0.66, 0.04),
    User("dave", "physics", "Neutrinos", "reconstruct", 3, 320, 75, 1, 2048, 0.88, 0.83, 0.03),
    User("erin", "computing", "VisionLab", "train-model", 2.5, 12, 330, 8, 49152, 0.36, 0.55, 0.12, 1),
    User("frank", "chemistry", "Catalysts", "dft-scan", 1.5, 50, 260, 4, 8192, 0.96, 0.42, 0.19),
    User("grace", "biology", "Proteins", "fold", 2.5, 45, 50, 4, 24576, 0.58, 0.71, 0.03, 1),
    User("heidi", "economics", "Markets", "bootstrap", 2, 260, 0.7, 1, 4096, 0.47, 0.08, 0.01),
    User("ivan", "astronomy", "SkySurvey", "stack-images", 2, 120, 28, 2, 16384, 0.63, 0.35, 0.07),
    User("judy", "astronomy", "SkySurvey", "lensing-fit", 1, 60, 210, 2, 4096, 0.92, 0.6, 0.02),
)


class Week:
    """`scale` shrinks the pool and its work. Gauges are read every `interval_seconds`."""

    def __init__(self, start, *, seed=1, scale=1.0, interval_seconds=900):
        self.start, self.end = start, start + 7 * DAY
        self.ads, self.documents = [], []
        self._random, self._scale, self._interval = random.Random(seed), scale, interval_seconds
        self._cores, self._gpus = round(1024 * scale), math.ceil(24 * scale)
        self._idle, self._running, self._held = {user: deque() for user in USERS}, [], []
        self._cluster = 4100
        for now in range(start - DAY, self.end + 1, TICK):
            self._finish(now)
            self._submit(now)
            self._match(now)
            if now >= start and (now - start) % interval_seconds == 0:
                self._read_pool(now)
                self._read_agents(now)
        self._add_incidents()

    def history(self):
        return "".join(map(record, self.ads))

    def index_documents(self, cluster):
        """All but the jobs. The templates must be there."""
        for first in range(0, len(self.documents), 10_000):
            lines = []
            for each in self.documents[first : first + 10_000]:
                action = {"index": {"_index": f"{cluster.prefix}-{each.index}", "_id": each.id}}
                lines += [json.dumps(action).encode(), each.body]
            assert not cluster.request("POST", "_bulk", b"\n".join([*lines, b""]))["errors"]
        cluster.refresh()

    def _submit(self, now):
        day, hour = divmod((now - self.start) / 3600, 24)
        activity = (2 if 8 <= hour < 19 else 0.35) * (0.5 if day >= 5 else 1.2)
        for number, user in enumerate(USERS):
            if self._random.random() < activity * user.batches_a_day * TICK / DAY:
                self._cluster += 1
                size = math.ceil(user.jobs_a_batch * self._scale * self._random.uniform(0.4, 1.6))
                self._idle[user].extend(
                    _new_ad(user, SCHEDDS[number % 3], self._cluster, n, now) for n in range(size)
                )

    def _match(self, now):
        """Fair share: whoever holds the fewest cores goes next."""
        held = Counter()
        for _, user, _ in self._running:
            held[user] += user.cores
        cores = self._cores - held.total() - sum(self._unusable(now).values())
        gpus = self._gpus - sum(user.gpus for _, user, _ in self._running)
        while fits := [u for u in USERS if self._idle[u] and u.cores <= cores and u.gpus <= gpus]:
            user = min(fits, key=held.__getitem__)
            held[user] += user.cores
            cores, gpus = cores - user.cores, gpus - user.gpus
            self._start(user, self._idle[user].popleft(), now + self._random.randrange(1, 90))

    def _unusable(self, now):
        day = (now - self.start) / DAY
        shares = {
            "low_memory": 0.04 + 0.02 * math.sin(day * 5),
            "claimed_idle": 0.015,
            "draining": 0.2 * (2.3 < day < 2.7),
        }
        return {reason: round(share * self._cores) for reason, share in shares.items()}

    def _start(self, user, ad, now):
        chance = self._random.random
        (site,) = self._random.choices(list(SITES), SITES.values())
        host = f"node{self._random.randrange(1, 13):02}.{site}.example.org"
        seconds = max(round(user.minutes * 60 * self._random.lognormvariate(-0.1, 0.45)), 2)
        if host == BLACK_HOLE and 3.2 < (now - self.start) / DAY < 4.6:
            fate, seconds = "eaten", self._random.randrange(2, 20)
        else:
            evictions = seconds / 3600 * (0.02 if site == "campus" else 0.09)
            weights = {
                "evicted": evictions,
                "held": 0.012,
                "removed": 0.012,
                "failed": user.failures,
                "done": 1,
            }
            (fate,) = self._random.choices(list(weights), weights.values())
            seconds = seconds if fate == "done" else math.ceil(seconds * chance())
        ad.setdefault("JobStartDate", now)
        ad |= {"JobCurrentStartDate": now, "NumJobStarts": ad["NumJobStarts"] + 1, "fate": fate}
        ad |= {"LastRemoteHost": f"slot1_1@{host}", "MachineAttrGLIDEIN_ResourceName0": site}
        self._running.append((now + seconds, user, ad))
        if chance() < 0.08:
            endpoint = self._random.choice(["cache.north-dc.example.org", "data.example.org"])
            success = chance() > (0.3 if endpoint.startswith("cache") else 0.04)
            direction = self._random.choice(["input", "input", "output"])
            self._add("transfers", now, **_ids(ad), Endpoint=endpoint, Direction=direction, Success=success)

    def _finish(self, now):
        for _, user, ad in (entry for entry in self._held if entry[0] <= now):
            self._idle[user].append(ad)
        ended = sorted((entry for entry in self._running if entry[0] <= now), key=lambda entry: entry[0])
        self._held = [entry for entry in self._held if entry[0] > now]
        self._running = [entry for entry in self._running if entry[0] > now]
        for end, user, ad in ended:
            seconds, fate = end - ad["JobCurrentStartDate"], ad.pop("fate")
            ad["RemoteWallClockTime"] += seconds
            if fate == "evicted":
                self._event(ad, end, 4)
                self._idle[user].appendleft(ad)
            elif fate == "held":
                (code,) = self._random.choices(list(HOLDS), (5, 3, 1))
                self._event(ad, end, 12, HoldReasonCode=code, HoldReason=HOLDS[code])
                self._held.append((end + self._random.randrange(3600, DAY), user, ad))
            else:
                self.ads.append(ad | self._ending(user, fate, end, seconds))

    def _ending(self, user, fate, end, seconds):
        cpu_share = min(user.cpu_share * self._random.uniform(0.88, 1.1), 1)
        ending = {
            "EnteredCurrentStatus": end,
            "LastRemoteWallClockTime": float(seconds),
            "RemoteUserCpu": float(round(seconds * user.cores * cpu_share)),
            "MemoryUsage": round(user.memory_mb * user.memory_share * self._random.uniform(0.75, 1.2)),
        }
        if fate == "removed":
            return ending | {"JobStatus": 3, "CompletionDate": 0, "CommittedTime": 0}
        ending |= {"JobStatus": 4, "CompletionDate": end, "CommittedTime": seconds}
        if fate == "failed" and self._random.random() < 0.2:
            return ending | {"ExitBySignal": True, "ExitSignal": self._random.choice([6, 9, 11, 11])}
        code = {"done": 0, "eaten": 127, "failed": self._random.choice([1, 1, 1, 2, 2, 134, 255])}[fate]
        return ending | {"ExitBySignal": False, "ExitCode": code}

    def _event(self, ad, seconds, number, **fields):
        fields |= _ids(ad) | {"EventTypeNumber": number, "StartdName": ad["LastRemoteHost"].partition("@")[2]}
        self._add("events", seconds, **fields, GlobalLog=True)
        if ad["Owner"] == "alice":  # her own log is shipped too
            self._add("events", seconds, **fields, GlobalLog=False)

    def _read_pool(self, now):
        running = [user for _, user, _ in self._running]
        cores, gpus = sum(user.cores for user in running), sum(user.gpus for user in running)
        memory = sum(user.memory_mb for user in running)
        unused, left = {}, self._cores - cores
        for reason, wanted in (self._unusable(now) | {"no_demand": self._cores}).items():
            unused[reason] = min(wanted, left)
            left -= unused[reason]
        spare_memory = max(self._cores * 8192 - memory, 0)
        for resource, used, reasons in (
            ("Cpus", cores, unused),
            (
                "Memory",
                memory,
                {
                    "no_demand": min(unused["no_demand"] * 8192, spare_memory),
                    "no_cpus": max(spare_memory - unused["no_demand"] * 8192, 0),
                },
            ),
            ("Gpus", gpus, {"no_demand": self._gpus - gpus}),
        ):
            self._metric(f"{resource}InUse", now, used)
            self._metric(f"{resource}NotInUse", now, sum(reasons.values()))
            for reason, value in reasons.items():
                if value:
                    self._metric(f"{resource}NotInUseByReason", now, value, reason=reason)
        idle = Counter({user: len(queue) for user, queue in self._idle.items() if queue})
        held = Counter(user for _, user, _ in self._held)
        for state, jobs in {"running": Counter(running), "idle": idle, "held": held}.items():
            for user, number in jobs.items():
                self._metric("PoolJobsByUser", now, number, state=state, user=f"{user.name}@example.org")
        busy = min(idle.total() / self._scale / 2500, 0.6)
        for machine, daemon, duty in (("cm", "Negotiator", 0.2 + busy), ("ap1", "Scheduler", 0.1 + busy / 2)):
            duty += self._random.uniform(0, 0.08)
            self._metric(
                "RecentDaemonCoreDutyCycle", now, duty, daemon=daemon, machine=f"{machine}.example.org"
            )

    def _read_agents(self, now):
        for schedd in SCHEDDS:
            behind = now - self.start - 4.4 * DAY
            lag = behind if schedd == SCHEDDS[1] and 0 < behind < 3000 else self._random.uniform(0.2, 1)
            self._metric("AgentHeartbeat", now, 1, text="1.0.0", schedd=schedd)
            readings = {"ScheddListed": 1, "AgentLagSeconds": lag, "AgentSpoolBytes": round(lag * 9000)}
            readings |= {"AgentVerifyMissing": 0, "AgentVerifyAgeSeconds": now % 21600, "AgentDeadLetters": 0}
            for name, value in readings.items():
                self._metric(name, now, value, schedd=schedd)

    def _add_incidents(self):
        errors = (
            ("shadow", "Cannot connect to the starter: connection timed out"),
            ("shadow", "File transfer failed"),
            ("schedd", "Cannot write to the user log"),
            ("gridmanager", "Submission failed: the remote queue is full"),
            ("gridmanager", "The proxy has expired"),
        )
        for _ in range(120):
            daemon, message = self._random.choice(errors)
            when, times = self._random.randrange(self.start, self.end), self._random.choice([1, 1, 2, 9])
            self._add(
                "logs",
                when,
                Host=SCHEDDS[0],
                Daemon=daemon,
                Event="message",
                Level="error",
                Message=message,
                Count=times,
            )
        crash = {"Host": SCHEDDS[1], "Daemon": "schedd", "Event": "crash", "Level": "fatal", "Count": 1}
        self._add("logs", self.start + round(4.4 * DAY), **crash, Message="Caught signal 11")
        for day in (1.5, 5.2):
            down = {"EventTypeNumber": 26, "GlobalLog": True, "GridResource": "condor ce.example.org"}
            self._add("events", self.start + round(day * DAY), **down)

    def _metric(self, name, now, value, text=None, **labels):
        about = {"pool": "cm.example.org", "interval_seconds": self._interval, "labels": labels}
        self.documents.append(metric_document(name, now, value=value, text=text, **about))

    def _add(self, kind, seconds, **fields):
        self.documents.append(document(kind, digest(str(len(self.documents))), seconds, fields))


def record(ad):
    """An ad of plain values as a history file holds it."""
    lines = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in ad.items())
    return f"{lines}*** Offset = 0 ClusterId = {ad['ClusterId']} ProcId = {ad['ProcId']}\n"


def _new_ad(user, schedd, cluster, proc, now):
    return {
        "GlobalJobId": f"{schedd}#{cluster}.{proc}#{now}",
        "ClusterId": cluster,
        "ProcId": proc,
        "Owner": user.name,
        "AcctGroup": user.group,
        "ProjectName": user.project,
        "JobBatchName": user.batch,
        "JobUniverse": 5,
        "QDate": now,
        "RequestCpus": user.cores,
        "RequestGpus": user.gpus,
        "RequestMemory": user.memory_mb,
        "NumJobStarts": 0,
        "RemoteWallClockTime": 0.0,
    }


def _ids(ad):
    schedd = ad["GlobalJobId"].partition("#")[0]
    return {"ScheddName": schedd, "ClusterId": ad["ClusterId"], "ProcId": ad["ProcId"], "Owner": ad["Owner"]}
