"""What a daemon's message says, told from its shape."""

import re
from typing import Any, NamedTuple

from shipper.classads.secrets import mask
from shipper.formats.logs.lines import JOB_ID, spans_of


class Meaning(NamedTuple):
    event: str
    level: str
    texts: dict[str, slice]  # where these fields are in the message
    numbers: dict[str, slice]
    names_jobs: bool
    has_secret: bool


_NUMBER = r"-?\d{1,10}"
_JOB = rf"(?P<job>{JOB_ID})"
_SCHEDD = r"(?P<Submitter>[^<]+) <(?P<schedd>[^>]*+)>"
_SCHEDULING = (
    r"Job requested parallel scheduling groups, but no groups found",
    r"Can't satisfy job ",
    r"Request was NOT accepted for claim ",
    r"Request to run on .* was REFUSED",
    r"Reached MAX_JOBS_RUNNING",
    r"Swap space estimate reached",
    r"Match for cluster \d+ has had \d+ shadow exceptions",
    r"Putting job \S+ on hold",
    r"Job \S+ (?:going into Hold state|put on hold)",
    r"resource \S+ is now down",
)
# The event, its level, and what the message starts with. The first three tell about later lines.
_RULES = (
    ("banner", "info", r"\*\* \S+ \([A-Za-z]++_(?P<daemon>\w+)\) STARTING UP"),
    ("version", "info", r"\*\* \$CondorVersion: (?P<version>[\d.]+)"),
    ("context", "info", r'Now in new log file (?P<path>.*)|Submitting machine is "(?P<schedd>[^"]*)"'
                        rf"|Starting a \w+ universe job with ID: {_JOB}"),
    ("start", "info", rf"\*\* PID = (?P<Pid>{_NUMBER})"),
    ("exit", "info", rf"\*\*\*\* \S+ \([A-Za-z]++_(?P<daemon>\w+)\) pid (?P<Pid>{_NUMBER}) EXITING "
                     rf"(?:WITH STATUS (?P<ExitStatus>{_NUMBER})|BY EXECING)"),
    ("fatal", "fatal", r'ERROR "'),
    ("child_exit", "error", rf"The (?P<Child>\w+) \(pid \d+\) (?:exited with status (?P<ExitStatus>{_NUMBER})"
                            rf"|died due to signal (?P<Signal>{_NUMBER})|died|was killed)"),
    ("match", "info", rf" *Matched {_JOB} {_SCHEDD} preempting (?:none |(?P<PreemptedUser>[^<\s]++)[^<]*+)"
                      r"<[^>]*+> (?P<RemoteHost>\S+)(?P<Offline> \(offline\))?"),
    ("rejection", "info", rf" *Rejected {_JOB} {_SCHEDD}: (?P<Reason>.*)"),
    ("grid_state", "info", rf"\({_JOB}\) (?:gm state change: (?P<PreviousGridState>\w+) -> |doEvaluateState "
                           rf"called: gmState )(?P<GridState>\w+)(?:, \w+State (?P<RemoteState>{_NUMBER}))?"),
    ("gahp", "debug", rf"GAHP\[(?P<GahpPid>{_NUMBER})\] "),
    ("scheduling", "warning", "|".join(_SCHEDULING)),
)  # fmt: skip
_PATTERNS = {event: (level, re.compile(pattern, re.ASCII)) for event, level, pattern in _RULES}
_ANY_RULE = re.compile(
    "|".join(f"(?P<{event}>{re.sub(r'[?]P<[A-Za-z]+>', '?:', pattern)})" for event, _, pattern in _RULES),
    re.ASCII,
)
_NUMBERS = frozenset(("Pid", "ExitStatus", "Signal", "RemoteState", "GahpPid"))

_ERROR_WORDS = (
    "error", "fail", "fatal", "cannot", "can't", "could not", "couldn't", "unable to", "denied", "refused",
    "timed out", "giving up", "died", "exception", "invalid", "no space left", "out of file descriptors",
)  # fmt: skip
# A word of its own, and no part of a path or name.
_TROUBLE = re.compile(
    rf"(?<![\w/.-])(?:(warning)|(?<!no )(?:{'|'.join(_ERROR_WORDS)})(?:s|ed|ing|ures?)?)(?![\w/@-]|\.\w)"
)
_ROUTINE = re.compile(
    r"\s*\w+ = |Error file: |About to exec |Using (?:constraint|wrapper) |argv\[|\s*Done +Pre +Queued"
    r"|Node \S+ job completed|\*\* "
)
# Healthy pools log these: for most jobs, or at each start.
_HARMLESS = (
    "Failed to open '.update.ad'",
    "Failed to write ToE tag",
    "You can safely ignore the above error",
    "ioctl(SIOCETHTOOL/GWOL) failed",
    "Cannot determine rotationality",
    "JavaDetect: failed",
    "DockerAPI::detect() failed",
)
_JOBS = re.compile(
    rf"(?:\b[Jj]ob(?: id| ID)?:? \(?|^\(|, (?=\d+\.-?\d+\) deleted))({JOB_ID})(?!\.\d)"
    rf"|\(({JOB_ID})\.\d+\)",  # as DAGMan writes it
    re.ASCII,
)
_FATAL = re.compile(
    r'ERROR "(?P<Reason>.*)" at line (?P<SourceLine>\d{1,10}) in file (?P<SourceFile>\S+)', re.S
)


def meaning_of(shape: str, category: str, routine_too: bool) -> Meaning | None:
    if found := _ANY_RULE.match(shape):
        event = str(found.lastgroup)
        level, pattern = _PATTERNS[event]
        texts = spans_of(pattern.match(shape.lstrip()))
    else:
        event, level, texts = "message", level_of(shape, category), {}
        if level in ("debug", "info") and not routine_too:
            return None
    names_jobs = "job" not in texts and _JOBS.search(shape) is not None
    numbers = {name: texts.pop(name) for name in list(texts) if name in _NUMBERS}
    return Meaning(event, level, texts, numbers, names_jobs, mask(shape) != shape)


def level_of(shape: str, category: str) -> str:
    marked = category.startswith("D_ERROR") or category.endswith("D_FAILURE")
    if ":" in category and not marked:
        return "debug"
    if shape.startswith(_HARMLESS):
        return "info"
    lower = shape.lower()
    for word in ("warning", *_ERROR_WORDS):
        if word in lower:
            if (found := _TROUBLE.search(lower)) and not _ROUTINE.match(shape):
                return "warning" if found[1] else "error"
            break
    return "error" if marked else "info"


def fatal_fields(message: str) -> dict[str, Any]:
    found = _FATAL.match(message)
    return found.groupdict() | {"SourceLine": int(found["SourceLine"])} if found else {}


def jobs_in(message: str) -> list[str]:
    return list(dict.fromkeys(plain or node for plain, node in _JOBS.findall(message)))
