"""What each panel should show, worked out from plain documents with no code of the product's.

A chart is (kind, filter, {label: figure}) or (kind, filter, field, figure, rank); a table is
(kind, filter, fields, figures); a listing is (kind, filter). A figure takes the documents of one cell.
"""

from collections import defaultdict
from statistics import mean
from typing import NamedTuple


class Lines(NamedTuple):
    kind: str
    keep: object
    figures: dict


class Split(NamedTuple):
    kind: str
    keep: object
    field: str
    figure: object
    rank: object


class Table(NamedTuple):
    kind: str
    keep: object
    fields: list
    figures: list


class Documents(NamedTuple):
    kind: str
    keep: object


class Cell(list):
    """Documents, and how often each pool was read in their time bucket."""

    readings = None


def grouped(documents, key):
    groups = defaultdict(Cell)
    for each in documents:
        groups[key(each)].append(each)
    return groups


def everything(_):
    return True


def having(**wanted):
    return lambda each: all(each.get(name) == value for name, value in wanted.items())


def add(field):
    return lambda cell: sum(each.get(field, 0) for each in cell)


def average(field):
    return lambda cell: mean(each[field] for each in cell)


def most(field):
    return lambda cell: max(each[field] for each in cell)


def number(keep):
    return lambda cell: sum(map(keep, cell))


def share(part, whole):
    return lambda cell: add(part)(cell) / add(whole)(cell)


def level(cell):
    return sum(each["value"] / cell.readings[each["pool"]] for each in cell)


def gauge(name):
    return lambda cell: sum(e["value"] / cell.readings[e["pool"]] for e in cell if e["name"] == name)


def latest(cell):
    return most("@timestamp")(cell) * 1000


def bands(field):
    limits = {
        "Under 1 min": (0, 60),
        "To 10 min": (60, 600),
        "To 1 h": (600, 3600),
        "To 8 h": (3600, 28800),
        "Longer": (28800, 1e9),
    }
    return {label: number(lambda each, a=a, b=b: a <= each[field] < b) for label, (a, b) in limits.items()}


def capacity(resource):
    figures = {"In use": gauge(f"{resource}InUse"), "Unused": gauge(f"{resource}NotInUse")}
    return Lines("metrics", lambda each: each["name"].startswith(resource), figures)


def passing(label, **wanted):
    return Split("metrics", having(**wanted), f"labels.{label}", level, add("value"))


def highest(name, field="labels.schedd"):
    return Split("metrics", having(name=name), field, most("value"), most("value"))


def hours_by(field):
    fields = ["core_hours", "gpu_hours", "evicted_core_hours", "failed_core_hours"]
    return Table("jobs", everything, [field], [*(add(f"usage.{name}") for name in fields), len])


def wasters(efficiency, used, held):
    figures = [add(held), lambda cell: add(held)(cell) - add(used)(cell), share(used, held), len]
    return Table("jobs", lambda job: job[efficiency] < 0.5, ["Owner"], figures)


def event(type):
    return having(EventTypeNumber=type, GlobalLog=True)


def short(job):
    return job["JobStatus"] == 4 and job["RemoteWallClockTime"] < 60


def error(line):
    return line["Level"] in ("error", "fatal")


CORE, GPU, WAIT = add("usage.core_hours"), add("usage.gpu_hours"), "usage.wait_seconds"
CPU = ("usage.last_run_cpu_hours", "usage.last_run_core_hours")
MEMORY = ("usage.memory_used_mb_hours", "usage.memory_provisioned_mb_hours")

ANSWERS = {
    "Cores": capacity("Cpus"),
    "Memory": capacity("Memory"),
    "GPUs": capacity("Gpus"),
    "Why cores were unused": passing("reason", name="CpusNotInUseByReason"),
    "Why memory was unused": passing("reason", name="MemoryNotInUseByReason"),
    "Why GPUs were unused": passing("reason", name="GpusNotInUseByReason"),
    "Running jobs by user": passing("user", name="PoolJobsByUser", **{"labels.state": "running"}),
    "Idle jobs by user": passing("user", name="PoolJobsByUser", **{"labels.state": "idle"}),
    "Held jobs by user": passing("user", name="PoolJobsByUser", **{"labels.state": "held"}),
    "Duty cycle": highest("RecentDaemonCoreDutyCycle", "labels.daemon"),
    "Daemons nearest saturation": Table(
        "metrics",
        having(name="RecentDaemonCoreDutyCycle"),
        ["labels.daemon", "labels.machine"],
        [most("value"), average("value")],
    ),
    "Core hours by outcome": Lines(
        "jobs",
        everything,
        {name: add(f"usage.{name.lower()}_core_hours") for name in ("Good", "Evicted", "Failed")},
    ),
    "Core hours by user": Split("jobs", everything, "Owner", CORE, CORE),
    "GPU hours by user": Split("jobs", having(RequestGpus=1), "Owner", GPU, GPU),
    "Hours by user": hours_by("Owner"),
    "Hours by project": hours_by("ProjectName"),
    "Hours by group": hours_by("AcctGroup"),
    "Hours by schedd": hours_by("ScheddName"),
    "Hours by batch": hours_by("JobBatchName"),
    "Hours by site": hours_by("MachineAttrGLIDEIN_ResourceName0"),
    "Hours by site (matched resource)": hours_by("MATCH_EXP_JOBGLIDEIN_ResourceName"),
    "Hours by site (glidein site)": hours_by("MATCH_EXP_JOB_GLIDEIN_Site"),
    "CPU and memory efficiency": Lines(
        "jobs", everything, {"CPU efficiency": share(*CPU), "Memory efficiency": share(*MEMORY)}
    ),
    "Memory requested and used": Table(
        "jobs",
        everything,
        ["Owner"],
        [CORE, average("RequestMemory"), average("MemoryUsage"), share(*MEMORY)],
    ),
    "Who leaves cores idle": wasters("usage.cpu_efficiency", *CPU),
    "Who leaves memory idle": wasters("usage.memory_efficiency", *MEMORY),
    "Jobs by wait": Lines("jobs", everything, bands(WAIT)),
    "Jobs by run time": Lines("jobs", having(JobStatus=4), bands("RemoteWallClockTime")),
    "Waits by user": Table("jobs", everything, ["Owner"], [len, average(WAIT), most(WAIT)]),
    "Very short jobs": Table("jobs", short, ["Owner"], [len, average("RemoteWallClockTime")]),
    "Evictions, holds and shadow exceptions": Lines(
        "events",
        everything,
        {"Evicted": number(event(4)), "Held": number(event(12)), "Shadow exception": number(event(7))},
    ),
    "Hold reasons": Table("events", event(12), ["HoldReason"], [len]),
    "Holds by code": Table("events", event(12), ["HoldReasonCode"], [len]),
    "Exit codes of failed jobs": Table("jobs", lambda job: job.get("ExitCode"), ["ExitCode"], [len, CORE]),
    "Signals that ended jobs": Table("jobs", everything, ["ExitSignal"], [len, CORE]),
    "Machines that eat jobs": Table(
        "jobs", lambda job: short(job) and job.get("ExitCode") != 0, ["StartdName"], [len]
    ),
    "Evictions by machine": Table("events", event(4), ["StartdName"], [len]),
    "Failed transfer attempts": Split("transfers", having(Success=False), "Direction", len, len),
    "Failing transfers": Table("transfers", having(Success=False), ["Endpoint", "Direction"], [len]),
    "Daemon crashes": Table(
        "logs", having(Level="fatal"), ["Host", "Daemon", "Event"], [add("Count"), latest]
    ),
    "Daemon errors": Split("logs", error, "Daemon", add("Count"), add("Count")),
    "Gridmanager errors": Table(
        "logs", having(Daemon="gridmanager", Level="error"), ["Host"], [add("Count"), latest]
    ),
    "Grid resources that went down": Table("events", event(26), ["GridResource"], [len, latest]),
    "Latest daemon errors": Documents("logs", error),
    "Outcome": Documents("jobs", having(ClusterId=7, ProcId=1)),
    "Events": Documents("events", having(ClusterId=7, ProcId=1)),
    "Runs": Documents("runs", having(ClusterId=7, ProcId=1)),
    "Transfers": Documents("transfers", having(ClusterId=7, ProcId=1)),
    "Log lines": Documents("logs", having(ClusterId=7, ProcId=1)),
    "Coverage": Table(
        "metrics",
        having(name="ScheddListed"),
        ["labels.schedd"],
        [lambda cell: int(cell[0]["labels.schedd"] != "bare.example.org")],
    ),
    "Last heartbeat": Table("metrics", having(name="AgentHeartbeat"), ["labels.schedd", "text"], [latest]),
    "Lag": highest("AgentLagSeconds"),
    "Spool": highest("AgentSpoolBytes"),
    "Missing jobs": highest("AgentVerifyMissing"),
    "Time since verification": highest("AgentVerifyAgeSeconds"),
    "Dead letters": highest("AgentDeadLetters"),
    "Gaps": Table(
        "metrics", having(name="AgentGap"), ["labels.schedd", "labels.source"], [len, add("value")]
    ),
    "Each gap": Documents("metrics", having(name="AgentGap")),
}
