"""The lines of each type of event in the classic syntax, and the attributes that HTCondor makes of them."""

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from shipper.classads.lines import split_line
from shipper.classads.values import Value, parse_value

Found = Mapping[str, Value]
Rule = Callable[[str], Found | None]


def _rule(pattern: str, **constants: Value) -> Rule:
    """Each named group is an attribute. It is a number if the name ends in an underscore."""
    match = re.compile(pattern.replace("#", r"-?\d{1,18}"), re.ASCII).fullmatch

    def rule(line: str) -> Found | None:
        if not (found := match(line)):
            return None
        attributes = dict(constants)
        for name, text in found.groupdict().items():
            if text:
                attributes[name.rstrip("_")] = int(text) if name[-1] == "_" else text
        return attributes

    return rule


# Of the lines `value  -  label`.
LABELS = {
    **{
        f"{span} {side} Usage": f"{span}{side}Usage"
        for span in ("Run", "Total")
        for side in ("Remote", "Local")
    },
    **{
        f"{span} Bytes {way} By {who}": f"{prefix}{way}Bytes"
        for span, prefix in (("Run", ""), ("Total", "Total"))
        for way in ("Sent", "Received")
        for who in ("Job", "Node", "Job For Checkpoint")
    },
    "MemoryUsage of job (MB)": "MemoryUsage",
    "ResidentSetSize of job (KB)": "ResidentSetSize",
    "ProportionalSetSize of job (KB)": "ProportionalSetSize",
}


def _assignment(line: str) -> Found | None:
    pair = split_line(line)
    return {pair[0]: parse_value(pair[1])} if pair else None


def _slot_property(line: str) -> Found | None:
    found = _assignment(line)
    return {"ExecuteProps": dict(found)} if found else None


def _notes(line: str) -> Found | None:
    if line.startswith("DAG Node: "):
        return {"LogNotes": line, "StructuredNotes": {"DAGNodeName": line[10:].strip()}}
    notes = parse_value(line) if line.startswith("[") else None
    return {"LogNotes": line, "StructuredNotes": notes} if isinstance(notes, dict) else None


def _named(**labels: str) -> tuple[Rule, ...]:
    """Lines of the form `Label: value`."""
    return tuple(
        _rule(f"{label}: ?(?P<{name}>{'#' if name[-1] == '_' else '.*'})") for name, label in labels.items()
    )


class Grammar(NamedTuple):
    name: str
    title: tuple[Rule, ...] = ()  # for the first line. With none, that line is kept as EventHead
    lines: tuple[Rule, ...] = ()
    text: tuple[str, ...] = ("Text",)  # take the other lines: one each, and the last takes the rest
    defaults: Found = MappingProxyType({})
    measured: bool = False  # has lines with LABELS, and may have a table of resources


def _title(pattern: str, **constants: Value) -> tuple[Rule, ...]:
    return (_rule(pattern, **constants),)


_EXIT = (
    _rule(r"\(1\) Normal termination \(return value (?P<ReturnValue_>#)\)", TerminatedNormally=True),
    _rule(r"\(0\) Abnormal termination \(signal (?P<TerminatedBySignal_>#)\)", TerminatedNormally=False),
    _rule(r"\(0\) No core file|\(1\) Corefile in: (?P<CoreFile>.*)"),
)
_TICKET = _rule(r"Job terminated of its own accord at .*|(?P<Text>Job terminated by .* \(using method .*)")
_HOLD_CODES = _rule(r"Code (?P<HoldReasonCode_>#) Subcode (?P<HoldReasonSubCode_>#)")
_SLOT = (*_named(SlotName="SlotName"), _slot_property)
_SUBMIT = (_notes, _rule(r"(?P<Warnings>WARNING: Committed job submission .*)"))
_NOTES = ("LogNotes", "UserNotes", "Text")
_REASON = ("Reason",)
_GRID = _named(GridResource="GridResource", GridJobId="GridJobId")
_FILE = _named(Size_="Bytes", Checksum="Checksum Value", ChecksumType="Checksum Type", Tag="Tag", UUID="UUID")
_SPACE = _named(
    ReservedSpace_="Bytes reserved",
    ExpirationTime_="Reservation Expiration",
    UUID="Reservation UUID",
    Tag="Tag",
)
_TRANSFER_STEPS = [
    f"{step} {files} files"
    for files in ("input", "output")
    for step in ("Entered queue to transfer", "Started transferring", "Finished transferring")
]
_COMPLETIONS = {"Incomplete": 0, "Complete": 1, "Paused": 2}
_MATERIALIZED = r"Materialized (?P<NextProcId_>#) jobs from (?P<NextRow_>#) items\.\s*"
_STARTD_EVENTS = (
    "EPStartup EPReady EPReconfig EPShutdown RequestClaim ReleaseClaim ActivateClaim DeactivateClaim "
    "VacateClaim Drain ResourceBreak ResourceMend"
)

UNKNOWN = Grammar("FutureEvent", lines=(_assignment,))

GRAMMARS = {
    0: Grammar("SubmitEvent", _named(SubmitHost="Job submitted from host"), _SUBMIT, _NOTES),
    1: Grammar("ExecuteEvent", _named(ExecuteHost="Job executing on host"), _SLOT),
    2: Grammar("ExecutableErrorEvent", _title(r"\((?P<ExecuteErrorType_>#)\) .*")),
    3: Grammar("CheckpointedEvent", _title(r"Job was checkpointed\."), measured=True),
    4: Grammar(
        "JobEvictedEvent",
        _title(r"Job was evicted\.(?: Code (?P<ReasonCode_>#) Subcode (?P<ReasonSubCode_>#))?"),
        (
            _rule(r"\(0\) (?:CPU times|Job was not checkpointed\.)"),
            _rule(r"\(1\) Job was checkpointed\.", Checkpointed=True),
            _rule(r"\(0\) Job terminated and was requeued", TerminatedAndRequeued=True),
            *_EXIT,
            *_named(Reason="Reason"),
        ),
        _REASON,
        {"Checkpointed": False, "TerminatedAndRequeued": False, "TerminatedNormally": False},
        measured=True,
    ),
    5: Grammar("JobTerminatedEvent", _title(r"Job terminated\."), (_TICKET, *_EXIT), measured=True),
    6: Grammar("JobImageSizeEvent", _named(Size_="Image size of job updated"), measured=True),
    7: Grammar("ShadowExceptionEvent", _title("Shadow exception!"), text=("Message",), measured=True),
    8: Grammar("GenericEvent", _title("(?P<Info>.*)")),
    9: Grammar("JobAbortedEvent", _title(r"Job was aborted(?: by the user)?\."), (_TICKET,), _REASON),
    10: Grammar(
        "JobSuspendedEvent",
        _title(r"Job was suspended\."),
        _named(NumberOfPIDs_="Number of processes actually suspended"),
    ),
    11: Grammar("JobUnsuspendedEvent", _title(r"Job was unsuspended\.")),
    12: Grammar(
        "JobHeldEvent", _title(r"Job was held\."), (_HOLD_CODES, _rule("Reason unspecified")), ("HoldReason",)
    ),
    13: Grammar("JobReleaseEvent", _title(r"Job was released\."), text=_REASON),
    14: Grammar("NodeExecuteEvent", _named(ExecuteHost="Node (?P<Node_>#) executing on host"), _SLOT),
    15: Grammar("NodeTerminatedEvent", _title(r"Node (?P<Node_>#) terminated\."), _EXIT, measured=True),
    16: Grammar(
        "PostScriptTerminatedEvent",
        _title(r"POST Script terminated\."),
        (*_EXIT, *_named(DAGNodeName="DAG Node")),
    ),
    21: Grammar(
        "RemoteErrorEvent",
        _title(r"Error from (?P<Daemon>\S*) on (?P<ExecuteHost>.*):")
        + _title(r"(?:Message|Warning) from (?P<Daemon>\S*) on (?P<ExecuteHost>.*):", CriticalError=0),
        (_HOLD_CODES,),
        ("ErrorMsg",),
    ),
    22: Grammar(
        "JobDisconnectedEvent",
        _title("(?P<EventDescription>Job disconnected, .*)"),
        (_rule(r"Trying to reconnect to (?P<StartdName>\S+) (?P<StartdAddr>.*)"),),
        ("DisconnectReason",),
    ),
    23: Grammar(
        "JobReconnectedEvent",
        _title("(?P<EventDescription>Job reconnected) to (?P<StartdName>.*)"),
        _named(StartdAddr="startd address", StarterAddr="starter address"),
    ),
    24: Grammar(
        "JobReconnectFailedEvent",
        _title("Job reconnection failed", EventDescription="Job reconnect impossible: rescheduling job"),
        (_rule("Can not reconnect to (?P<StartdName>.*), rescheduling job"),),
        _REASON,
    ),
    25: Grammar("GridResourceUpEvent", _title("Grid Resource Back Up"), _GRID),
    26: Grammar("GridResourceDownEvent", _title("Detected Down Grid Resource"), _GRID),
    27: Grammar("GridSubmitEvent", _title("Job submitted to grid resource"), _GRID),
    28: UNKNOWN._replace(name="JobAdInformationEvent"),
    33: Grammar(
        "AttributeUpdateEvent",
        _title(r"Setting job attribute (?P<Attribute>\S+) to ?(?P<Value>.*)")
        + _title(
            r"Changing job attribute (?P<Attribute>\S+) from "
            r'(?>"(?:(?>[^"\\]|\\.))*+" to |.*? to )(?P<Value>.*)'
        ),
    ),
    34: Grammar("FutureEvent", text=("SkipEventLogNotes",)),
    35: Grammar("ClusterSubmitEvent", _named(SubmitHost="Cluster submitted from host"), _SUBMIT, _NOTES),
    36: Grammar(
        "ClusterRemoveEvent",
        _title("Cluster removed"),
        (
            *(_rule(_MATERIALIZED + word, Completion=number) for word, number in _COMPLETIONS.items()),
            _rule(_MATERIALIZED + "Error (?P<Completion_>#)"),
        ),
        ("Notes",),
    ),
    37: Grammar(
        "FactoryPausedEvent",
        _title("Job Materialization Paused"),
        (_rule("PauseCode (?P<PauseCode_>#)|HoldCode (?P<HoldCode_>#)"),),
        _REASON,
        {"PauseCode": 0, "HoldCode": 0},
    ),
    38: Grammar("FactoryResumedEvent", _title("Job Materialization Resumed"), text=_REASON),
    40: Grammar(
        "FileTransferEvent",
        tuple(_rule(step, Type=number) for number, step in enumerate(_TRANSFER_STEPS, 1)),
        _named(Host="Transferring to host", QueueingDelay_="Seconds spent in queue"),
    ),
    41: Grammar("ReserveSpaceEvent", lines=_SPACE),
    42: Grammar("ReleaseSpaceEvent", lines=_SPACE),
    43: Grammar("FileCompleteEvent", lines=_FILE),
    44: Grammar("FileUsedEvent", lines=_FILE),
    45: Grammar("FileRemovedEvent", lines=_FILE),
    46: Grammar("DataflowJobSkippedEvent", _title(r"Dataflow job was skipped\."), text=_REASON),
    47: Grammar("CommonFilesEvent", _named(Type="Common files event")),
    **{
        number: UNKNOWN._replace(name=f"{name}Event")
        for number, name in enumerate(_STARTD_EVENTS.split(), 100)
    },
}
