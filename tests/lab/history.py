"""History files of any size, grown from the real ads in tests/samples. A seed always gives the same bytes.

    python -m tests.lab.history 100000 --wide --seed 7 > history

Jobs of one cluster share their submit-time attributes; times, usage and hosts differ for every job.
"""

import argparse
import random
import re
import sys
import time
from pathlib import Path

from tests.lab.machine import SAMPLES

START = 1798761600  # 2027-01-01T00:00:00Z
_SAMPLE_TIME = re.compile(r"\b1798\d{6}\b")
_DEFAULT_MEMORY = "ifThenElse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)"
_LITERAL = re.compile(r'["\[{].*|-?[\d.][\d.eE+-]*|true|false|undefined|error')


def records(
    count, *, seed=1, wide=False, unique=False, start=START, per_day=1_000_000, schedd="ap1.example.org"
):
    """Yield the bytes of `count` records, each an ad and its banner. Job ids differ between seeds.

    An ad has 135 attributes, or 286 if `wide`, as in grid pools. `unique` is the worst case for a cache:
    every job is its own cluster, no expression comes twice, and attributes come in any order.
    """
    rng, templates = random.Random(seed), _finished_ads()
    running = []  # Cluster ad, submit time, jobs left.
    number, offset, previous = seed * 10**6, 0, 0
    for index in range(count):
        end = start + index * 86400 // per_day
        while len(running) < 40:
            number += 1
            size = 1 if unique else rng.choice([1, 1, 1, 5, 20, 100, 500])
            cluster = _new_cluster(rng, number, rng.choice(templates), wide)
            running.append([cluster, end - rng.randrange(600, 86400), size])
        slot = rng.randrange(len(running))
        cluster, queued, left = running[slot]
        running[slot][2] -= 1
        if left == 1:
            del running[slot]
        ad = _new_job(rng, cluster, left - 1, queued, end, wide, schedd)
        names = sorted(ad)
        if unique:
            ad = {name: _reworded(value, ad["ClusterId"]) for name, value in ad.items()}
            rng.shuffle(names)
        body = "".join(f"{name} = {ad[name]}\n" for name in names)
        banner = (
            f"*** Offset = {previous} ClusterId = {ad['ClusterId']} ProcId = {ad['ProcId']} "
            f"Owner = {ad['Owner']} CompletionDate = {end}\n"
        )
        previous = offset + len(body)
        offset = previous + len(banner)
        yield (body + banner).encode("latin-1")


def write(path, count, **options):
    """Write a file of `records(count, **options)`, and return its path."""
    with path.open("wb") as file:
        file.writelines(records(count, **options))
    return path


def global_job_id(record):
    return re.search(rb'^GlobalJobId = "(.*)"$', record, re.M)[1].decode()


class Writer:
    """Appends as a schedd does. Before a record that would pass `max_bytes`, it deletes the oldest backups
    beyond `rotations` (None keeps all), renames the file to `<name>.YYYYMMDDTHHMMSS` and starts a new one.
    """

    def __init__(self, path, max_bytes=20 * 2**20, rotations=None):
        self.path = Path(path)
        self._max_bytes = max_bytes
        self._rotations = rotations
        self._rotated_at = 0

    def append(self, record):
        if self.path.exists() and 0 < self.path.stat().st_size > self._max_bytes - len(record):
            self.rotate()
        with self.path.open("ab") as file:
            file.write(record)

    def extend(self, records):
        for record in records:
            self.append(record)

    def rotate(self):
        """The live name is missing until the next append. Returns the backup's path."""
        if self._rotations is not None:
            backups = self.backups()
            for oldest in backups[: max(0, len(backups) - self._rotations + 1)]:
                oldest.unlink()
        # HTCondor would overwrite a backup made in the same second. Tests rotate faster than schedds do.
        self._rotated_at = max(self._rotated_at + 1, int(time.time()))
        suffix = time.strftime("%Y%m%dT%H%M%S", time.gmtime(self._rotated_at))
        return self.path.rename(f"{self.path}.{suffix}")

    def backups(self):
        return sorted(self.path.parent.glob(f"{self.path.name}.????????T??????"))


def _reworded(value, number):
    """An expression with the same value and a text of its own."""
    return value if _LITERAL.fullmatch(value) else f"ifThenElse({number} > 0,{value},{number})"


def _finished_ads():
    text = "".join(path.read_text("latin-1") for path in sorted(SAMPLES.glob("spool/history*")))
    records = re.split(r"^\*\*\* .*\n", text, flags=re.M)
    ads = [dict(line.split(" = ", 1) for line in record.splitlines()) for record in records if record]
    return [ad for ad in ads if ad.get("Cmd", "").endswith('work.sh"') and ad["JobStatus"] == "4"]


def _new_cluster(rng, number, template, wide):
    user = f"user{int(rng.paretovariate(0.6)) % 400:03d}"
    group = f"group{int(user[4:]) % 12}"
    iwd = f"/home/{user}/run{rng.randrange(10**6)}"
    ad = template | {
        "ClusterId": str(number),
        "Owner": f'"{user}"',
        "User": f'"{user}@example.org"',
        "AcctGroup": f'"{group}"',
        "AcctGroupUser": f'"{user}"',
        "AccountingGroup": f'"{group}.{user}"',
        "Iwd": f'"{iwd}"',
        "Cmd": f'"{iwd}/job.sh"',
        "UserLog": f'"{iwd}/job.log"',
        "JobBatchName": f'"batch-{number}"',
        "RequestCpus": str(rng.choice([1, 1, 1, 2, 4, 8])),
        "RequestDisk": rng.choice(["DiskUsage", "1048576", "20971520"]),
        "RequestMemory": rng.choice(["1024", "2048", "8192", _DEFAULT_MEMORY]),
        "PeriodicRemove": rng.choice(
            ["false", f"(JobStatus == 5) && (NumJobStarts > {rng.randrange(2, 9)})"]
        ),
    }
    if wide:
        ad |= {
            f"EXP_Tag{i}": f'"{rng.choice(["prod", "analysis", "test"])}-{rng.randrange(40)}"'
            for i in range(50)
        }
        ad |= {f"EXP_Limit{i}": str(rng.randrange(10**4)) for i in range(25)}
        ad |= {f"EXP_Flag{i}": rng.choice(["true", "false"]) for i in range(15)}
        ad |= {f"JOB_Glidein{i}": f'"$$(GLIDEIN_Attr{i}:Unknown)"' for i in range(12)}
        for i in range(6):
            limit_seconds = rng.randrange(1, 48) * 3600
            ad[f"EXP_Policy{i}"] = f"(RemoteWallClockTime > {limit_seconds}) || (NumShadowStarts > {i + 2})"
        ad["DESIRED_Sites"] = '"' + ",".join(f"T2_Site{s}" for s in sorted(rng.sample(range(90), 40))) + '"'
    return ad


def _new_job(rng, cluster, proc, queued, end, wide, schedd):
    wall = min(int(rng.lognormvariate(7.5, 1.3)) + 5, end - queued)
    start, rss, disk = end - wall, rng.randrange(10**4, 4 * 10**6), rng.randrange(10, 10**7)
    cpus, site, code = int(cluster["RequestCpus"]), rng.randrange(90), rng.choice([0] * 17 + [1, 2, 137])
    ad = dict(cluster)
    for name, value in cluster.items():
        if "1798" in value:
            moment = end if re.search("Out|Finished[H]|Compl|Entered|Lease|ToE", name) else start
            ad[name] = _SAMPLE_TIME.sub(str(moment + rng.randrange(3) * (moment == start)), value)
    user_cpu, sys_cpu = float(int(wall * cpus * rng.betavariate(5, 2))), float(int(wall * rng.random() / 50))
    ad |= {
        "ProcId": str(proc),
        "QDate": str(queued),
        "GlobalJobId": f'"{schedd}#{cluster["ClusterId"]}.{proc}#{queued}"',
        "Args": f'"--seed {rng.randrange(10**9)} --part {proc}"',
        "Out": f'"out.{proc}"',
        "Err": f'"err.{proc}"',
        "ExitCode": str(code),
        "ToE": f'[ How = "OF_ITS_OWN_ACCORD"; Who = "itself"; When = {end}; HowCode = 0; '
        f"ExitCode = {code}; ExitBySignal = false ]",
        "LastRemoteHost": f'"slot1_{rng.randrange(1, 65)}@ep{rng.randrange(3000):04d}.example.org"',
        "LastPublicClaimId": f'"<192.0.2.{rng.randrange(255)}:9618?sock='
        f'startd_{rng.randrange(10**5)}>#{start}#{rng.randrange(10**4)}#..."',
        "CpusProvisioned": str(cpus),
        "CpusUsage": repr(rng.random() * cpus),
        "MemoryProvisioned": str(rng.choice([1024, 2048, 8192])),
        "BytesSent": f"{rng.randrange(10**9)}.0",
        "BytesRecvd": f"{rng.randrange(10**9)}.0",
        "ResidentSetSize_RAW": str(rss),
        "ResidentSetSize": str(-(-rss // 25000) * 25000),
        "ImageSize_RAW": str(rss + 7000),
        "ImageSize": str(-(-(rss + 7000) // 25000) * 25000),
        "DiskUsage_RAW": str(disk),
        "DiskUsage": str(-(-disk // 2500) * 2500),
        "DiskProvisioned": str(disk + rng.randrange(10**6)),
    }
    ad |= dict.fromkeys(["RemoteWallClockTime", "LastRemoteWallClockTime"], f"{wall}.0")
    ad |= dict.fromkeys(["CumulativeSlotTime", "CommittedSlotTime"], f"{wall * cpus}.0")
    ad |= dict.fromkeys(
        ["CommittedTime", "ActivationDuration", "ActivationExecutionDuration", "StatsLifetimeStarter"],
        str(wall),
    )
    ad |= dict.fromkeys(["RemoteUserCpu", "CumulativeRemoteUserCpu"], str(user_cpu))
    ad |= dict.fromkeys(["RemoteSysCpu", "CumulativeRemoteSysCpu"], str(sys_cpu))
    ad |= {
        name: str(rng.randrange(10**6))
        for name in ["BlockReads", "BlockWrites", "BlockReadKbytes", "BlockWriteKbytes"]
    }
    if wide:
        ad |= {f"MATCH_EXP_JOB_Glidein{i}": f'"site{site}-value{i}"' for i in range(12)}
        ad |= {f"MATCH_GLIDEIN_Attr{i}": f'"site{site}-value{i}"' for i in range(12)}
        ad |= {f"ChirpCount{i}": str(rng.randrange(10**7)) for i in range(10)}
        ad |= {f"ChirpRate{i}": repr(rng.random() * 1000) for i in range(8)}
    return ad


def main():
    parser = argparse.ArgumentParser(description=records.__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("--unique", action="store_true")
    parser.add_argument("--start", type=int, default=START, help="time of the first completion")
    parser.add_argument("--per-day", type=int, default=1_000_000)
    sys.stdout.buffer.writelines(records(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
