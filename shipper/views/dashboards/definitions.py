"""Every dashboard and panel. After a change, run `python -m tests.generate.dashboards`."""

from shipper.views.dashboards.panels import PALETTE, SHADES, Chart, Dashboard, Listing, Ranking
from shipper.views.measures import (
    TIME,
    Measure,
    Unit,
    Where,
    count,
    difference,
    level,
    one_of,
    statistic,
    total,
    within,
)
from shipper.views.report.columns import COLUMNS, KEYS, RAN_TO_ITS_END, SHORT, WALL

# fmt: off

_JOBS, _CORE_HOURS, _GPU_HOURS = COLUMNS["jobs"], COLUMNS["core_hours"], COLUMNS["gpu_hours"]
_CPU, _MEMORY = COLUMNS["cpu_efficiency"], COLUMNS["memory_efficiency"]
_SHARES = tuple(COLUMNS[f"{share}_core_hours"] for share in ("good", "evicted", "failed"))
_USER, _SCHEDD, _MACHINE = {"User": "Owner"}, {"Schedd": "labels.schedd"}, {"Machine": "StartdName"}
_FAILED = one_of("Outcome", "failed")
_MESSAGES = total("Messages", "Count", "count")
_LATEST = statistic("Latest", "max", TIME, "time")
_ERRORS = one_of("Level", "error", "fatal")
_DUTY = one_of("name", "RecentDaemonCoreDutyCycle")
_BANDS = {"Under 1 min": (None, 60), "To 10 min": (60, 600), "To 1 h": (600, 3600), "To 8 h": (3600, 28800),
          "Longer": (28800, None)}


def _named(*names: str) -> Where:
    return one_of("name", *names)


def _events(number: int) -> Where:
    """Users' logs repeat the global log."""
    return one_of("EventTypeNumber", number) + one_of("GlobalLog", True)


def _highest(label: str, unit: Unit) -> Measure:
    return statistic(label, "max", "value", unit)


def _capacity(title: str, resource: str, unit: Unit = "count") -> Chart:
    used, unused = f"{resource}InUse", f"{resource}NotInUse"
    states = level("In use", unit).only(_named(used)), level("Unused", unit).only(_named(unused))
    return Chart(title, "metrics", "areas", states, _named(used, unused), colours=(PALETTE[0], "#c9d2dd"))


def _unused(title: str, resource: str, unit: Unit = "count") -> Chart:
    return Chart(title, "metrics", "areas", (level("Unused", unit),),
                 _named(f"{resource}NotInUseByReason"), by="labels.reason")


def _queued(state: str) -> Chart:
    return Chart(f"{state.capitalize()} jobs by user", "metrics", "areas", (level("Jobs"),),
                 _named("PoolJobsByUser") + one_of("labels.state", state), "labels.user",
                 note="The top 8.", wide=state == "running")


def _usage_by(heading: str, field: str, title: str = "") -> Ranking:
    return Ranking(title or f"Hours by {heading.lower()}", "jobs", {heading: field},
                   (_CORE_HOURS, _GPU_HOURS, *_SHARES[1:], _JOBS), note="The top 10.")


def _banded(field: str) -> tuple[Measure, ...]:
    return tuple(count(label).only(within(field, *band)) for label, band in _BANDS.items())


def _each_agent(title: str, name: str, unit: Unit, note: str) -> Chart:
    return Chart(title, "metrics", "lines", (_highest(title, unit),), _named(name), "labels.schedd", note)


_POOL = Dashboard("Pool", "How full was the pool, and why was the rest unused?", "24h", (
    _capacity("Cores", "Cpus"),
    _unused("Why cores were unused", "Cpus"),
    _capacity("Memory", "Memory", "mib"),
    _unused("Why memory was unused", "Memory", "mib"),
    _capacity("GPUs", "Gpus"),
    _unused("Why GPUs were unused", "Gpus"),
    *map(_queued, ("running", "idle", "held")),
    Chart("Duty cycle", "metrics", "lines", (_highest("Duty cycle", "fraction"),),
          _DUTY, "labels.daemon", "The busiest of each type. Past 95%, a daemon falls behind."),
    Ranking("Daemons nearest saturation", "metrics", {"Daemon": "labels.daemon", "Host": "labels.machine"},
            (_highest("Highest duty cycle", "fraction"), statistic("Mean", "avg", "value", "fraction")),
            _DUTY),
))

_USAGE = Dashboard("Usage", "Who used the pool, and how much of that work was kept?", "90d", (
    Chart("Core hours by outcome", "jobs", "bars", _SHARES, wide=True, note="Failed includes removed jobs."),
    Chart("Core hours by user", "jobs", "bars", (_CORE_HOURS,), by="Owner", note="The top 8."),
    Chart("GPU hours by user", "jobs", "bars", (_GPU_HOURS,), within("usage.gpu_hours", 1e-9), "Owner",
          note="The top 8."),
    *(_usage_by(name.capitalize(), KEYS[name][0])
      for name in ("user", "project", "group", "batch", "schedd")),
    *(_usage_by("Site", field, f"Hours by site{source}")
      for field, source in zip(KEYS["site"], ("", " (matched resource)", " (glidein site)"), strict=True)),
))

_EFFICIENCY = Dashboard("Efficiency", "Did jobs use what they asked for, and how long did they wait?", "7d", (
    Chart("CPU and memory efficiency", "jobs", "lines", (_CPU, _MEMORY),
          note="CPU time over core time, and peak memory over memory held."),
    Ranking("Memory requested and used", "jobs", _USER, (
        _CORE_HOURS, statistic("Mean request", "avg", "RequestMemory", "mib"),
        statistic("Mean peak", "avg", "MemoryUsage", "mib"), _MEMORY), within("MemoryUsage", 0)),
    Ranking("Who leaves cores idle", "jobs", _USER, (
        total("Core hours held", "usage.last_run_core_hours"),
        difference("Idle", "usage.last_run_core_hours", "usage.last_run_cpu_hours", "hours"), _CPU, _JOBS),
        within("usage.cpu_efficiency", high=0.5), note="Jobs that used under half of their cores."),
    Ranking("Who leaves memory idle", "jobs", _USER, (
        total("Held", "usage.memory_provisioned_mb_hours", "mib_hours"),
        difference("Idle", "usage.memory_provisioned_mb_hours", "usage.memory_used_mb_hours", "mib_hours"),
        _MEMORY, _JOBS),
        within("usage.memory_efficiency", high=0.5), note="Jobs that used under half of their memory."),
    Chart("Jobs by wait", "jobs", "bars", _banded("usage.wait_seconds"), colours=SHADES,
          note="From submission to the first start."),
    Chart("Jobs by run time", "jobs", "bars", _banded(WALL), RAN_TO_ITS_END, colours=SHADES),
    Ranking("Waits by user", "jobs", _USER, (
        _JOBS, statistic("Mean wait", "avg", "usage.wait_seconds", "seconds"),
        statistic("Longest", "max", "usage.wait_seconds", "seconds")), within("usage.wait_seconds", 0)),
    Ranking("Very short jobs", "jobs", _USER, (_JOBS, statistic("Mean run time", "avg", WALL, "seconds")),
            SHORT, note="Under a minute: starting them costs more than running them."),
))

_TROUBLE = Dashboard("Trouble", "What went wrong, and where?", "24h", (
    Chart("Evictions, holds and shadow exceptions", "events", "bars", (
        count("Evicted").only(_events(4)), count("Held").only(_events(12)),
        count("Shadow exception").only(_events(7)))),
    Ranking("Holds by code", "events", {"Code": "HoldReasonCode"}, (count("Holds"),), _events(12),
            note="1: by request. 3, 26: policy. 12, 13: file transfer. 34: memory or disk. 46: too long."),
    Ranking("Hold reasons", "events", {"Reason": "HoldReason.keyword"}, (count("Holds"),), _events(12)),
    Ranking("Evictions by machine", "events", _MACHINE, (count("Evictions"),), _events(4)),
    Ranking("Exit codes of failed jobs", "jobs", {"Exit code": "ExitCode"}, (_JOBS, _CORE_HOURS), _FAILED),
    Ranking("Signals that ended jobs", "jobs", {"Signal": "ExitSignal"}, (_JOBS, _CORE_HOURS),
            _FAILED + one_of("ExitBySignal", True)),
    Ranking("Machines that eat jobs", "jobs", _MACHINE, (_JOBS,), _FAILED + SHORT,
            note="Jobs that failed there within a minute."),
    Chart("Failed transfer attempts", "transfers", "bars", (count("Attempts"),), one_of("Success", False),
          "Direction"),
    Ranking("Failing transfers", "transfers", {"Endpoint": "Endpoint", "Direction": "Direction"},
            (count("Failed attempts"),), one_of("Success", False)),
    Ranking("Daemon crashes", "logs", {"Host": "Host", "Daemon": "Daemon", "Event": "Event"},
            (_MESSAGES, _LATEST), one_of("Event", "crash", "fatal")),
    Chart("Daemon errors", "logs", "bars", (_MESSAGES,), _ERRORS, by="Daemon"),
    Ranking("Gridmanager errors", "logs", {"Host": "Host"}, (_MESSAGES, _LATEST),
            _ERRORS + one_of("Daemon", "gridmanager")),
    Ranking("Grid resources that went down", "events", {"Resource": "GridResource"},
            (count("Times"), _LATEST), _events(26)),
    Listing("Latest daemon errors", "logs", ("Host", "Daemon", "Event", "Count", "Message"), _ERRORS),
))

_ID = ("ScheddName", "ClusterId", "ProcId")
_JOB = Dashboard("Job", "What happened to one job?", "30d", one_job=True, panels=(
    Listing("Outcome", "jobs", (*_ID, "Owner", "Outcome", "ExitCode", "NumJobStarts", "usage.core_hours")),
    Listing("Events", "events", (*_ID, "MyType", "StartdName", "HoldReason", "Reason", "GlobalLog")),
    Listing("Runs", "runs", (*_ID, "StartdName", "Outcome", "usage.core_hours", "MemoryUsage")),
    Listing("Transfers", "transfers", (*_ID, "Direction", "Url", "Bytes", "Success", "Error")),
    Listing("Log lines", "logs", (*_ID, "Daemon", "Level", "Message")),
))

_AGENTS = Dashboard("Agents", "Is every schedd's data arriving, and is it complete?", "24h", (
    # Of these two metrics, only the heartbeat has a text.
    Ranking("Coverage", "metrics", _SCHEDD, (statistic("Agent versions", "cardinality", "text", "count"),),
            _named("AgentHeartbeat", "ScheddListed"), least=True, size=500,
            note="A schedd with 0 is listed by the collector and has no agent."),
    Ranking("Last heartbeat", "metrics", _SCHEDD | {"Version": "text"}, (_LATEST,),
            _named("AgentHeartbeat"), least=True, size=500, note="The longest silent first."),
    _each_agent("Lag", "AgentLagSeconds", "seconds", "Age of the oldest record not yet delivered."),
    _each_agent("Spool", "AgentSpoolBytes", "bytes", "Waiting on the schedd's disk."),
    _each_agent("Missing jobs", "AgentVerifyMissing", "count", "Not in the index at the last check."),
    _each_agent("Time since verification", "AgentVerifyAgeSeconds", "seconds", ""),
    _each_agent("Dead letters", "AgentDeadLetters", "count", "Records set aside."),
    Ranking("Gaps", "metrics", _SCHEDD | {"Source": "labels.source"},
            (count("Gaps"), total("Length", "value", "seconds")), _named("AgentGap"), size=500,
            note="Records that were gone before the agent could read them."),
    Listing("Each gap", "metrics", ("labels.schedd", "labels.source", "gap_start", "gap_end", "text"),
            _named("AgentGap")),
))

DASHBOARDS = (_USAGE, _POOL, _EFFICIENCY, _TROUBLE, _JOB, _AGENTS)
KINDS = sorted({panel.kind for board in DASHBOARDS for panel in board.panels})
