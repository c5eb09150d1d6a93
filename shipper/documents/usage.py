"""What a job or a run used. docs/usage.md gives the formulas and the reasons for them."""

from collections.abc import Mapping
from typing import Any

_ABSURD = 1e9  # a little more would not fit a field of hours
_ABSURD_MB_HOURS = 1e12
_PARALLEL_UNIVERSE = 11
_UNIVERSES_WITHOUT_A_SLOT = (7, 12)

Fields = Mapping[str, Any]


def job_usage(job: Fields, outcome: str) -> dict[str, float]:
    wall = job.get("RemoteWallClockTime")
    last, committed = job.get("LastRemoteWallClockTime"), job.get("CommittedTime") or 0
    if last is None:
        last = wall if job.get("NumJobStarts", 1) <= 1 or not committed else committed
    # CommittedTime holds what checkpoints saved, and the last run too unless the job was removed.
    kept = committed + (last or 0) if outcome == "removed" else max(committed, last or 0)
    lifetime_cpu = _cpu_seconds(job, "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu")
    usage = _usage(job, nodes(job), wall, kept, outcome == "succeeded", last, lifetime_cpu)
    started, queued = job.get("JobStartDate"), job.get("QDate")
    if started and queued and started >= queued:
        usage["wait_seconds"] = started - queued
    return usage


def run_usage(run: Fields, outcome: str, nodes: int, wall: float | None) -> dict[str, float]:
    if outcome in ("succeeded", "failed"):
        return _usage(run, nodes, wall, wall or 0, outcome == "succeeded", wall, None)
    started = run.get("JobCurrentStartDate")
    saved = max(run.get("JobLastCheckpointTime", 0) - started, 0) if started else 0
    return _usage(run, nodes, wall, saved, True, wall, None)


def nodes(job: Fields) -> int:
    if job.get("JobUniverse") != _PARALLEL_UNIVERSE:
        return 1
    hosts = job.get("AllRemoteHosts")
    return hosts.count(",") + 1 if isinstance(hosts, str) else max(int(job.get("MaxHosts", 1)), 1)


def _usage(
    ad: Fields,
    nodes: int,
    wall: float | None,
    kept: float,
    kept_is_good: bool,
    last_run: float | None,
    lifetime_cpu: float | None,
) -> dict[str, float]:
    """Times are in seconds: `wall` over all runs, of which eviction did not undo `kept`."""
    if ad.get("JobUniverse") in _UNIVERSES_WITHOUT_A_SLOT:
        nodes, cores = 0, 0.0
    elif (cores := ad.get("CpusProvisioned") or ad.get("RequestCpus", -1)) >= 0:
        cores *= nodes
    gpus = ad.get("GpusProvisioned", ad.get("RequestGpus", 0))
    gpus = gpus * nodes if gpus > 0 else 0
    usage = {"cores": cores, "gpus": gpus} if cores >= 0 else {"gpus": gpus}

    if wall is not None and wall >= 0:
        usage["gpu_hours"] = gpus * wall / 3600
        if cores >= 0:
            kept = wall if kept > wall else kept if kept > 0 else 0
            kept_hours, evicted_hours = cores * kept / 3600, cores * (wall - kept) / 3600
            usage["core_hours"] = kept_hours + evicted_hours
            usage["good_core_hours"] = kept_hours if kept_is_good else 0.0
            usage["evicted_core_hours"] = evicted_hours
            usage["failed_core_hours"] = 0.0 if kept_is_good else kept_hours

    cpu = _cpu_seconds(ad, "RemoteUserCpu", "RemoteSysCpu")
    if cpu is not None or lifetime_cpu is not None:
        usage["cpu_hours"] = max(cpu or 0, lifetime_cpu or 0) / 3600
    if last_run and last_run > 0 and cores > 0 and cpu is not None:
        usage["cpu_efficiency"] = cpu / cores / last_run
        usage["last_run_cpu_hours"] = cpu / 3600
        usage["last_run_core_hours"] = cores * last_run / 3600
    used, given = ad.get("MemoryUsage", -1), ad.get("MemoryProvisioned") or ad.get("RequestMemory", 0)
    if nodes and used >= 0 and given > 0:
        usage["memory_efficiency"] = used / given
        if last_run and last_run > 0:
            usage["memory_used_mb_hours"] = nodes * used * last_run / 3600
            usage["memory_provisioned_mb_hours"] = nodes * given * last_run / 3600
    return usage if sum(usage.values()) < _ABSURD else _plausible(usage)


def _plausible(usage: dict[str, float]) -> dict[str, float]:
    """One job that claims 1e300 cores must not wipe out every sum that it is part of."""
    limits = {"memory_used_mb_hours": _ABSURD_MB_HOURS, "memory_provisioned_mb_hours": _ABSURD_MB_HOURS}
    absurd = {name for name, value in usage.items() if not value < limits.get(name, _ABSURD)}
    if "core_hours" in absurd:
        absurd |= {"good_core_hours", "evicted_core_hours", "failed_core_hours"}
    return {name: value for name, value in usage.items() if name not in absurd}


def _cpu_seconds(ad: Fields, user: str, system: str) -> float | None:
    seconds: float | None = ad[user] + ad.get(system, 0) if user in ad else None
    return seconds if seconds is None or seconds >= 0 else None
