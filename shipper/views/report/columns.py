"""The report's columns, and what it can group by. The dashboards use them too."""

from shipper.views.measures import Key, count, one_of, ratio, statistic, total, within

WALL = "RemoteWallClockTime"
SHORT_SECONDS = 60

# A removed job's run time says nothing of its program, and a DAG's says nothing of a slot.
RAN_TO_ITS_END = one_of("Outcome", "succeeded", "failed") + within("usage.cores", 1e-9) + within(WALL, 0, 1e9)
SHORT = RAN_TO_ITS_END + within(WALL, high=SHORT_SECONDS)
REMOVED = one_of("Outcome", "removed")

_RUN_TIMES = {
    "q1": ("1st quartile", "p25"),
    "median": ("Median", "p50"),
    "q3": ("3rd quartile", "p75"),
    "max": ("Longest", "max"),
    "mean": ("Mean", "avg"),
    "deviation": ("Deviation", "deviation"),
}

COLUMNS = {
    "jobs": count("Jobs"),
    "starts": total("Starts", "NumJobStarts", "count"),
    "restarted_jobs": count("Restarted").only(within("NumJobStarts", 2)),
    "short_jobs": count("Short").only(SHORT),
    "core_hours": total("Core hours", "usage.core_hours"),
    "good_core_hours": total("Good", "usage.good_core_hours"),
    "evicted_core_hours": total("Evicted", "usage.evicted_core_hours"),
    "failed_core_hours": total("Failed", "usage.failed_core_hours"),
    "removed_core_hours": total("Removed", "usage.failed_core_hours").only(REMOVED),
    "gpu_hours": total("GPU hours", "usage.gpu_hours"),
    "cpu_efficiency": ratio("CPU efficiency", "usage.last_run_cpu_hours", "usage.last_run_core_hours"),
    "memory_efficiency": ratio(
        "Memory efficiency", "usage.memory_used_mb_hours", "usage.memory_provisioned_mb_hours"
    ),
} | {
    f"run_{name}_seconds": statistic(label, function, WALL, "seconds").only(RAN_TO_ITS_END)
    for name, (label, function) in _RUN_TIMES.items()
}

KEYS: dict[str, Key] = {
    "user": ("Owner",),
    "group": ("AcctGroup", "AccountingGroup"),
    "project": ("ProjectName",),
    "schedd": ("ScheddName",),
    "site": (
        "MachineAttrGLIDEIN_ResourceName0",
        "MATCH_EXP_JOBGLIDEIN_ResourceName",
        "MATCH_EXP_JOB_GLIDEIN_Site",
    ),
    "batch": ("JobBatchName",),
}
CALENDAR_KEYS = ("day", "month")
