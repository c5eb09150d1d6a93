"""How a job ended and what it used, or why it is not running."""

from collections.abc import Callable
from typing import Any

from shipper.views.story.documents import Fields
from shipper.views.story.phrases import duration, phrase
from shipper.views.story.timeline import HOLD_CODES, outcome

_IDLE, _REMOVED, _COMPLETED, _HELD, _SUSPENDED = 1, 3, 4, 5, 7
_STATUSES = dict(
    enumerate(["idle", "running", "removed", "completed", "held", "transferring output", "suspended"], 1)
)
_SCHEDULER, _GRID, _PARALLEL, _LOCAL = 7, 9, 11, 12

Lines = list[tuple[str, str]]


def of_finished(job: Fields) -> Lines:
    usage = job.get("usage", {})
    lost = {
        name: usage.get(name) or None for name in ("evicted_core_hours", "failed_core_hours", "gpu_hours")
    }
    used = phrase(
        usage | lost | {"wait": duration(usage.get("wait_seconds"))},
        "{core_hours:,.3f} core hours",
        "{evicted_core_hours:,.3f} of them evicted",
        "{failed_core_hours:,.3f} of them failed",
        "{cpu_hours:,.3f} CPU hours",
        "{gpu_hours:,.3f} GPU hours",
        "CPU efficiency {cpu_efficiency:.0%}",
        "memory efficiency {memory_efficiency:.0%}",
        "waited {wait}",
        between=", ",
    )
    return [("Outcome", outcome(job)), ("Usage", used)]


def of_queued(job: Fields, clock: Callable[[float], str]) -> Lines:
    times = {name: clock(job[name]) for name in ("EnteredCurrentStatus", "LastRejMatchTime") if name in job}
    known = job | times | {"Status": status(job), "RequestGpus": job.get("RequestGpus") or None}
    known["MinHosts"] = job.get("MinHosts") if job.get("JobUniverse") == _PARALLEL else None
    requests = (
        "{RequestCpus} CPUs",
        "{RequestGpus} GPUs",
        "{RequestMemory} MiB of memory",
        "{RequestDisk} KiB of disk",
    )
    counts = (
        "{satisfy:,} of {total:,} satisfy its requirements",
        "{accept:,} of those accept it",
        "{free:,} are free now",
    )
    return [
        ("Status", phrase(known, "{Status}", "since {EnteredCurrentStatus}", "on {RemoteHost}")),
        ("Requests", phrase(known, *requests, "on each of {MinHosts} nodes", between=", ")),
        ("Last rejection", phrase(known, "{LastRejMatchReason}", "at {LastRejMatchTime}")),
        ("Slots", phrase(job.get("slots", {}), *counts, between=", ")),
        ("Why not running", why_not_running(job) or ""),
    ]


def status(job: Fields) -> str:
    return _STATUSES.get(job.get("JobStatus", 0), "unknown")


def why_not_running(job: Fields) -> str | None:
    state, universe = job.get("JobStatus"), job.get("JobUniverse")
    if state == _HELD:
        return phrase(job, "It is held until condor_release:", "{HoldReason}", HOLD_CODES)
    if state == _SUSPENDED:
        return "It is suspended, by condor_suspend or by its machine's policy."
    if state in (_REMOVED, _COMPLETED):
        return "It has ended, and has yet to leave the queue."
    if state != _IDLE:
        return None
    if universe == _GRID:
        return phrase(
            job, "It waits for its grid resource", "{GridResource}", "(state there: {GridJobStatus})"
        )
    if universe in (_SCHEDULER, _LOCAL):
        return "It runs on the schedd's host, when START_SCHEDULER_UNIVERSE or START_LOCAL_UNIVERSE allows."
    return _lacking(job["slots"], universe == _PARALLEL) if "slots" in job else None


def _lacking(slots: dict[str, Any], parallel: bool) -> str:
    if not slots["total"]:
        return "The pool has no slots."
    if not slots["satisfy"]:
        unmet = [part["clause"] for part in slots["clauses"] if not part["slots"]]
        if unmet:
            return f"No slot satisfies {'; nor '.join(unmet)}"
        return "Each of its requirements is met by some slot, but no slot meets them all."
    if not slots["accept"]:
        return "The slots that it could use refuse it by their START expression."
    if not slots["free"]:
        return "The slots that it could use are busy."
    if parallel:
        return "It waits for the dedicated scheduler to claim a slot for every node."
    return (
        "Slots are free, so it waits for the negotiator, or is kept back by a limit, a quota or its priority."
    )
