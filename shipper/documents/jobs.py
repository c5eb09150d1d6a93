"""A job ad as a document: of a finished job, of one run, or of one run as its machine saw it."""

import signal
from typing import Any

from shipper.documents import usage
from shipper.documents.fields import Placer
from shipper.documents.places import END_OF_DATES_SECONDS, NUM, TOP, Ad
from shipper.records import Document, digest, document

_MAX_ID_BYTES = 512
_REMOVED, _COMPLETED, _ERROR = 3, 4, 6

# The names are condor_adstash's.
_STATUSES = dict(enumerate(["Unexpanded", "Idle", "Running", "Removed", "Completed", "Held", "Error"]))
_UNIVERSES = dict(
    enumerate("Standard Pipe Linda PVM Vanilla PVMD Scheduler MPI Grid Java Parallel Local VM".split(), 1)  # noqa: SIM905
)


def is_finished(ad: Ad, *, left_queue: bool) -> bool:
    """condor_q adds ServerTime: a job that has ended in the queue will reach the history later."""
    queued = "ServerTime" in ad[TOP] or "servertime" in ad[NUM]
    return (left_queue or not queued) and ad[TOP].get("JobStatus") in (_REMOVED, _COMPLETED)


def job_document(placer: Placer, ad: Ad, text: str, schedd: str) -> Document:
    job = placer.evaluate(ad)[TOP]
    seconds = _label(ad, schedd)
    job["Outcome"] = outcome = "removed" if job.get("JobStatus") == _REMOVED else _exit_outcome(job)
    job["usage"] = usage.job_usage(job, outcome)
    id = _job_id(job, seconds) or digest(text)
    return document("jobs", id, seconds, placer.finish(ad))


def _job_id(job: dict[str, Any], seconds: int) -> str | None:
    if not isinstance(global_id := job.get("GlobalJobId"), str):
        return None
    id = f"{global_id}#{seconds}"
    # condor_qedit can give a job another's GlobalJobId, but not its ClusterId and ProcId.
    if "ClusterId" in job and "ProcId" in job:
        number = f"#{job['ClusterId']}.{job['ProcId']}"
        if not id.startswith(f"{number}#", id.find("#")):
            id += number
    return digest(id) if len(id) > _MAX_ID_BYTES // 4 and len(id.encode()) > _MAX_ID_BYTES else id


def run_document(placer: Placer, ad: Ad, text: str, schedd: str) -> Document:
    run = placer.evaluate(ad)[TOP]
    seconds = _label(ad, schedd, _time(ad, "EpochWriteDate"))
    if run.get("EpochAdType", "EPOCH") == "EPOCH":  # a SPAWN record only announces a run
        _judge_run(run, run["RecordTime"])
    return document("runs", digest(f"{run['ScheddName']}\n{text}"), seconds, placer.finish(ad))


def _judge_run(run: dict[str, Any], seconds: int) -> None:
    born = run.get("ShadowBday")
    lifetime = seconds - born if born and seconds >= born else None
    wall = run.get("ActivationDuration", lifetime)
    if lifetime is not None and wall > lifetime + 1:  # left from an earlier run
        wall = lifetime
    if "HoldReasonCode" in run:
        outcome = "held"
    elif _was_vacated(run, seconds, born or 0):
        outcome = "evicted"
    else:
        outcome = _exit_outcome(run)
    run["Outcome"] = outcome
    run["usage"] = usage.run_usage(run, outcome, usage.nodes(run), wall)


def _was_vacated(run: dict[str, Any], seconds: int, born: int) -> bool:
    """LastVacateTime outlives its run, and the next may begin in the same second. The reason does not."""
    vacated = run.get("LastVacateTime", -1)
    return bool(vacated >= seconds - 1 and (vacated > born or (vacated == born and "VacateReason" in run)))


def slot_run_document(placer: Placer, ad: Ad, text: str, schedd: str) -> Document:
    run = placer.evaluate(ad)[TOP]
    seconds = _label(ad, schedd)
    if _ended_by_itself(run):
        run["Outcome"] = _exit_outcome(run)
    else:  # the startd writes JobStatus = 4 whatever happened
        run["Outcome"], run["Status"] = "evicted", "Evicted"
    run["usage"] = usage.run_usage(run, run["Outcome"], 1, run.get("RemoteWallClockTime"))
    return document("slotruns", digest(text), seconds, placer.finish(ad))


def label_host(fields: dict[str, Any]) -> None:
    host = fields.get("RemoteHost") or fields.get("LastRemoteHost")
    if not isinstance(host, str):
        host = "UNKNOWN"
    fields["StartdSlot"], fields["StartdName"] = host.partition("@")[0], host.rpartition("@")[2]


def _label(ad: Ad, schedd: str, seconds: int = 0) -> int:
    """Add the fields that condor_adstash derives, and return the record's time."""
    job = ad[TOP]
    status, global_id = job.get("JobStatus", -1), job.get("GlobalJobId")
    if not seconds and status in (_REMOVED, _COMPLETED, _ERROR):
        seconds = _time(ad, "CompletionDate")
    seconds = seconds or _time(ad, "EpochWriteDate") or _time(ad, "EnteredCurrentStatus")
    job["RecordTime"] = seconds if seconds < END_OF_DATES_SECONDS else 0
    job["ScheddName"] = global_id.partition("#")[0] if isinstance(global_id, str) else schedd
    job["Status"] = _STATUSES.get(status, "Unknown")
    job["Universe"] = _UNIVERSES.get(job.get("JobUniverse", 0), "Unknown")
    label_host(job)
    return seconds


def _time(ad: Ad, name: str) -> int:
    return max(int(ad[TOP].get(name) or ad[NUM].get(name.lower(), 0)), 0)


def _exit_outcome(job: dict[str, Any]) -> str:
    # ExitSignal outlives the run that it ended, so it counts only where nothing else tells.
    if job.get("ExitBySignal", "ExitSignal" in job and "ExitCode" not in job):
        return "failed"
    success = job.get("JobSuccessExitCode", 0)
    return "succeeded" if job.get("ExitCode", success) == success else "failed"


def _ended_by_itself(run: dict[str, Any]) -> bool:
    if run.get("JobStatus") != _COMPLETED or "ExitBySignal" not in run:
        return False
    # Older starters say so in a ticket of execution, which may be left from an earlier run.
    ticket = run.get("ToE") or {}
    if (ticket.get("When") or -1) >= run.get("JobStartDate", 0):
        return bool(ticket.get("HowCode") == 0)
    killed = run["ExitBySignal"] and run.get("ExitSignal") in (signal.SIGTERM, signal.SIGKILL)
    preempted = run.get("BadputCausedByDraining") or run.get("BadputCausedByPreemption")
    return not (killed or preempted or "VacateReasonCode" in run)
