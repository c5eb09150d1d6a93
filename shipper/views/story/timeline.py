"""A job's documents as steps in the order of time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from shipper.views.story.documents import Fields, seconds_of
from shipper.views.story.phrases import duration, phrase


class Step(NamedTuple):
    seconds: float
    source: str
    what: str
    detail: str


_EXIT = ("exit code {ReturnValue}", "signal {Signal}")
HOLD_CODES = "(code {HoldReasonCode}, subcode {HoldReasonSubCode})"
_EVENTS = {
    0: ("submitted", "by {Owner}", "as DAG node {DAGNodeName}", "{Warnings}"),
    1: ("started", "on {Place}"),
    2: ("not executable",),
    3: ("checkpointed",),
    4: ("evicted", "from {Place}", "({Reason})"),
    5: ("terminated", *_EXIT),
    7: ("shadow exception", "{Message}"),
    8: ("note", "{Info}"),
    9: ("removed", "{Reason}"),
    10: ("suspended",),
    11: ("resumed",),
    12: ("held", "{HoldReason}", HOLD_CODES),
    13: ("released", "{Reason}"),
    14: ("node started", "node {Node}", "on {Place}"),
    15: ("node terminated", "node {Node},", *_EXIT),
    16: ("POST script ended", *_EXIT),
    21: ("remote error", "{Daemon}", "on {ExecuteHost}:", "{ErrorMsg}"),
    22: ("disconnected", "from {Place}", "({DisconnectReason})"),
    23: ("reconnected", "to {Place}"),
    24: ("reconnection failed", "{Reason}"),
    25: ("grid resource up", "{GridResource}"),
    26: ("grid resource down", "{GridResource}"),
    27: ("sent to the grid", "as {GridJobId}"),
    33: ("attribute changed", "{Attribute}", "= {Value}"),
    40: ("transfer", "{Stage}", "after {QueueingDelay} s in the queue"),
    46: ("skipped", "{Reason}"),
}
_OTHER_EVENT = ("event", "{EventTypeNumber}:", "{EventHead}", "{Text}")
_STAGES = [f"{files} {stage}" for files in ("input", "output") for stage in ("queued", "started", "finished")]
_LOGS = {
    "match": ("matched", "to {RemoteHost}", "preempting {PreemptedUser}"),
    "rejection": ("rejected", "{Reason}"),
    "grid_state": ("grid state", "{PreviousGridState} ->", "{GridState}", "(remote state {RemoteState})"),
    "exit": ("exited", "with status {ExitStatus}"),
}
_ACTION = ("by {User}", "from {Peer}", "set {Attribute} = {Value}", "where {Constraint}")
# Causes come before their effects, where the second is the same.
_ORDER = (
    "audit log",
    "submission",
    "negotiator log",
    "event log",
    "log",
    "transfers",
    "runs",
    "slotruns",
    "jobs",
)


def timeline(found: Mapping[str, list[Fields]], ad: Fields) -> list[Step]:
    """`ad` is the job's own, from the history or the queue. It stands in for events that were not logged."""
    events = _once(found["events"])
    logged = {event["EventTypeNumber"] for event in events}
    steps = [*map(_event, events), *map(_transfer, found["transfers"]), *map(_node, found["nodes"])]
    steps += [_log(line) for line in found["logs"] if line.get("Event") != "start"]
    steps += [_run(run, kind) for kind in ("runs", "slotruns") for run in found[kind] if "Outcome" in run]
    if 0 not in logged and "QDate" in ad:
        steps.append(Step(ad["QDate"], "job ad", "submitted", phrase(ad, *_EVENTS[0][1:])))
    if 1 not in logged:
        steps += _starts(found["runs"], ad)
    for job in found["jobs"][-1:]:  # a schedd that crashes can write a job twice
        ends = [seconds_of(event) for event in events if event["EventTypeNumber"] in (5, 9)]
        steps.append(Step(max([seconds_of(job), *ends]), "jobs", "finished", outcome(job)))
    return sorted(steps, key=lambda step: (int(step.seconds), _rank(step), step.what == "remove"))


def outcome(job: Fields) -> str:
    if job["Outcome"] == "removed":
        return phrase(job, "removed", "({RemoveReason})")
    return phrase(
        job,
        "{Outcome}",
        "signal {ExitSignal}" if job.get("ExitBySignal") else "exit code {ExitCode}",
        between=", ",
    )


def _rank(step: Step) -> int:
    source = (
        "submission" if step.what == "submitted" else "event log" if step.source == "job ad" else step.source
    )
    return _ORDER.index(source if source in _ORDER else "log")


def _once(events: list[Fields]) -> list[Fields]:
    """The global log, the job's own and its DAG's can each have the same event."""
    alike: dict[tuple[Any, ...], list[Fields]] = defaultdict(list)
    for event in events:
        marks = ("EventTypeNumber", "Type", "Node", "Info", "Attribute")
        alike[int(seconds_of(event)), *(str(event.get(name)) for name in marks)].append(event)
    kept = []
    for copies in alike.values():
        kept += [event for event in copies if event.get("GlobalLog")] or [max(copies, key=len)]
    return sorted(kept, key=lambda event: (seconds_of(event), event.get("Position", 0)))


def _event(event: Fields) -> Step:
    what, *templates = _EVENTS.get(event["EventTypeNumber"], _OTHER_EVENT)
    known = event | {
        "Place": phrase(event, "{StartdSlot}", "{StartdName}", between="@") or event.get("ExecuteHost"),
        "Stage": dict(enumerate(_STAGES, 1)).get(event.get("Type", 0)),
        "Signal": None if event.get("TerminatedNormally") else event.get("TerminatedBySignal"),
        "ReturnValue": event.get("ReturnValue") if event.get("TerminatedNormally") else None,
    }
    return Step(seconds_of(event), "event log", what, phrase(known, *templates))


def _log(line: Fields) -> Step:
    source = f"{line.get('Daemon', 'daemon')} log"
    what, *templates = _LOGS.get(line.get("Event", ""), (line.get("Level", "message"), "{Message}"))
    if line.get("Event") == "audit":
        source, what, templates = "audit log", line.get("Action", "action"), list(_ACTION)
        if line.get("Finished") is False:
            templates.append("(not carried out)")
    if line.get("Count", 1) > 1:
        length = duration(line.get("LastTime", 0) - seconds_of(line)) if "LastTime" in line else "a second"
        templates.append(f"({{Count}} times in {length})")
    return Step(seconds_of(line), source, what, phrase(line, *templates))


def _transfer(attempt: Fields) -> Step:
    detail = phrase(
        attempt,
        "{Direction} {Url}",
        "{Bytes:,} bytes",
        "{DurationSeconds:.1f} s",
        "from {Endpoint}",
        "{Error}",
        between=", ",
    )
    return Step(
        seconds_of(attempt),
        "transfers",
        "transferred" if attempt.get("Success") else "transfer failed",
        detail,
    )


def _run(run: Fields, kind: str) -> Step:
    known = run | {
        "Place": run.get("RemoteHost") or run.get("LastRemoteHost"),
        "Length": duration(run.get("ActivationDuration" if kind == "runs" else "RemoteWallClockTime")),
    }
    return Step(
        seconds_of(run), kind, "run ended", phrase(known, "{Outcome}", "on {Place}", "after {Length}")
    )


def _starts(runs: list[Fields], ad: Fields) -> Iterator[Step]:
    starts = {run["ShadowBday"]: run for run in runs if "ShadowBday" in run}
    if not starts and "JobCurrentStartDate" in ad:
        starts = {ad["JobCurrentStartDate"]: {"RemoteHost": ad.get("LastRemoteHost")}}
    for seconds, run in starts.items():
        yield Step(seconds, "job ad", "started", phrase(run, "on {RemoteHost}"))


def _node(job: Fields) -> Step:
    detail = phrase(job, "{DAGNodeName}", "(job {ClusterId}.{ProcId})")
    return Step(seconds_of(job), "jobs", "DAG node ended", f"{detail}: {outcome(job)}")
