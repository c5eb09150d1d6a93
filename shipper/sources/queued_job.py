"""One job in a live queue, and the slots that could run it. It runs in the child process."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import classad2
import htcondor2

from shipper.classads.secrets import is_secret, mask
from shipper.errors import InputError
from shipper.sources.htcondor_config import schedd_name

_ATTRIBUTES = (
    *("Owner", "Cmd", "JobUniverse", "JobStatus"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGpus", "MinHosts", "NumJobStarts"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "LastRejMatchReason"),
    *("RemoteHost", "GridResource", "GridJobStatus", "DAGManJobId", "DAGNodeName"),
)
_TIMES = ("QDate", "EnteredCurrentStatus", "LastRejMatchTime")
_IDLE, _HELD = 1, 5
_WITHOUT_SLOTS = (7, 9, 12)  # the scheduler, grid and local universes
_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_MOST_CLAUSES = 50
_TOKEN = re.compile(r'"(?:(?>[^"\\]|\\.))*+"|=\?=|&&|\|\||[][(){}?]')


def look_up(schedd: str | None, cluster: int, proc: int) -> Iterator[dict[str, Any]]:
    """Yields the job, if it is queued, and then its slots: the second step may never end."""
    if not (location := _locate(schedd)):
        return
    try:
        ads = htcondor2.Schedd(location).query(f"ClusterId == {cluster} && ProcId == {proc}", limit=1)
    except htcondor2.HTCondorException as error:
        raise InputError(f"the schedd does not answer, or refuses: {error}".rstrip(".")) from None
    for job in ads:
        for name in [name for name in job if is_secret(name)]:
            del job[name]
        found = attributes(job)
        yield found | {"Requirements": mask(_requirements(job))}
        if found.get("JobStatus") in (_IDLE, _HELD) and found.get("JobUniverse") not in _WITHOUT_SLOTS:
            yield {"slots": count_slots(job, _slots())}


def attributes(job: Any) -> dict[str, Any]:
    """Its owner can set most of them to anything, so one that is of no use as a time or an id is left out."""
    found = {name: _scalar(job, name) for name in _ATTRIBUTES}
    found |= {name: at for name in _TIMES if type(at := _scalar(job, name)) is int}
    found["GlobalJobId"] = id if type(id := _scalar(job, "GlobalJobId")) is str else None
    return {name: value for name, value in found.items() if value is not None}


def _locate(schedd: str | None) -> Any:
    """This host's schedd is found by its own file, so that it can be asked while the collector is down."""
    condor = {name: str(htcondor2.param.get(name, "")) for name in ("SCHEDD_ADDRESS_FILE", "COLLECTOR_HOST")}
    naming = ("FULL_HOSTNAME", "HOSTNAME", "SCHEDD_NAME", "SPOOL", "CONDOR_IDS")
    own_name = schedd_name({name: str(htcondor2.param[name]) for name in naming if name in htcondor2.param})
    file = Path(condor["SCHEDD_ADDRESS_FILE"])
    if schedd in (None, own_name) and file.is_file():
        address, version, *_ = [*file.read_text(errors="replace").split("\n"), ""]
        return classad2.ClassAd({"MyAddress": address, "CondorVersion": version})
    if schedd is None or not condor["COLLECTOR_HOST"]:
        return None
    try:
        # The bindings put the name between quotes as it is, and it may come from a job's GlobalJobId.
        return htcondor2.Collector().locate(htcondor2.DaemonType.Schedd, classad2.quote(schedd)[1:-1])
    except htcondor2.HTCondorException as error:
        raise InputError(f"the collector cannot locate {schedd}: {error}".rstrip(".")) from None


def _slots() -> list[Any]:
    try:
        return list(htcondor2.Collector().query(htcondor2.AdType.Startd, "DynamicSlot =!= true"))
    except htcondor2.HTCondorException as error:
        raise InputError(f"the collector does not list its slots: {error}".rstrip(".")) from None


def count_slots(job: Any, slots: list[Any]) -> dict[str, Any]:
    """Each count is part of the one before. All but `free` take a partitionable slot as empty."""
    counts = {"total": len(slots), "satisfy": 0, "accept": 0, "free": 0}
    parts = [(text, classad2.ExprTree(text)) for text in clauses(_requirements(job))[:_MOST_CLAUSES]]
    meeting = [0] * len(parts)
    for slot in slots:
        free = _scalar(slot, "State") == "Unclaimed" and slot.symmetricMatch(job)
        if _scalar(slot, "PartitionableSlot") is True:
            for name in _RESOURCES:
                if (total := _scalar(slot, f"TotalSlot{name}")) is not None:
                    slot[name] = total
        if free or slot.matches(job):
            counts["satisfy"] += 1
            counts["accept"] += free or job.matches(slot)
            counts["free"] += free
        for at, (_, clause) in enumerate(parts):
            value = clause.eval(scope=job, target=slot)
            meeting[at] += type(value) in (bool, int, float) and bool(value)
    each = [{"clause": mask(text), "slots": count} for (text, _), count in zip(parts, meeting, strict=True)]
    return counts | {"clauses": each}


def clauses(text: str) -> list[str]:
    """The operands of the outermost `&&`, at any depth of parentheses."""
    text, depth, cuts, enclosed = text.strip(), 0, [0], text.lstrip().startswith("(")
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0:
            enclosed = enclosed and token.end() == len(text)
            if token[0] in ("||", "?"):
                return [text]
            if token[0] == "&&":
                cuts += token.span()
    if len(cuts) == 1:
        return clauses(text[1:-1]) if enclosed else [text]
    cuts.append(len(text))
    return [
        part for start, end in zip(cuts[::2], cuts[1::2], strict=True) for part in clauses(text[start:end])
    ]


def _requirements(job: Any) -> str:
    return str(job.lookup("Requirements")) if "Requirements" in job else "undefined"


def _scalar(ad: Any, name: str) -> Any:
    try:
        value = ad.eval(name)
    except (KeyError, UnicodeError):
        return None
    return mask(value).strip() if type(value) is str else value if type(value) in (bool, int, float) else None
