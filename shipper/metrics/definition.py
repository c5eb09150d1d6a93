"""One metric definition, checked, as plain data that can be sent to another process."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import classad2

from shipper.metrics.syntax import STRING, Entry

# Who evaluates a definition: the agent that reports the pool, or each agent for its own schedd.
Scope = Literal["pool", "statistics", "queue", "jobs", "events"]
_LOCAL_TARGETS: dict[str, Scope] = {
    "scheddstatistics": "statistics",
    "ownerstatistics": "statistics",
    "groupstatistics": "statistics",
    "job": "queue",
    "finishedjob": "jobs",
    "event": "events",
}
INTEGER_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
_TYPES = ("string", "float", "double", "boolean", *INTEGER_TYPES)
_AGGREGATES = ("sum", "avg", "min", "max")
_TEXTS = ("name", "aggregategroup", "type", "title", "desc", "units", "group", "cluster", "machine", "ip")
_VARYING_CALL = re.compile(r"\b(time|currenttime|daytime|random|eval)\(", re.IGNORECASE)

# Where condor_gangliad files a value that is not an aggregate.
_HOST = 'MyType == "Submitter" ? ScheddName : MyType == "Accounting" ? NegotiatorName : {} ? Machine : Name'
_ADDRESS = r'regexps("^<\\[?([^]?>]*?)\\]?:\\d+[?>]", MyAddress, "\\1")'
_IP = f'regexp("@", {{}}) ? "" : isString(MyAddress) ? {_ADDRESS} : ""'
_GROUP = (
    'strcat("HTCondor ", MyType == "Scheduler" ? "Schedd" : MyType == "Machine" ? "Startd"'
    ' : MyType == "DaemonMaster" ? "Master" : MyType)'
)
_WHOSE_STATISTICS = {
    "owner": "Owner",
    "by": "StatisticsBy",
    "group": "isString(StatisticsBy) ? Name : undefined",
}
# For a rate: which daemon this is, which of its lives, and when it took the reading.
DAEMON = 'join("/", MyType, Name, ScheddName, NegotiatorName, StatisticsBy, DaemonStartTime)'
READING_TIME = "MyCurrentTime ?: LastHeardFrom ?: time()"


@dataclass(frozen=True)
class Definition:
    """Expressions are in the new ClassAd syntax, and are evaluated in each ad."""

    where: str
    scope: Scope
    targets: frozenset[str]  # in lower case
    requirements: tuple[str, ...]
    value: str | None
    weight: str | None
    texts: dict[str, str]  # the keywords that must give a string, in lower case
    labels: dict[str, str]
    plain_name: bool  # Ganglia gets the name as condor_gangliad sends it, with no labels folded in
    aggregate: str
    regex: str
    derivative: bool
    scale: float
    lifetime_seconds: int | None
    verbosity: int

    @property
    def name(self) -> str | None:
        """None if it depends on the ad."""
        name = constant(self.texts.get("name", "undefined"))
        return name if isinstance(name, str) and not self.regex else None

    @property
    def needs_whole_ads(self) -> bool:
        evals = re.search(r"\beval\(", " ".join(self._expressions()), re.IGNORECASE)
        return bool(self.regex or evals or (self.value is None and self.name is None))

    @property
    def attributes(self) -> set[str]:
        """Those to ask for, in lower case."""
        named = {self.name.lower()} if self.name and self.name.isidentifier() else set()
        slot1 = {"slotid", "dynamicslot"} if "machine_slot1" in self.targets else set()
        return references(self._expressions()) | named | slot1 | {"mytype"}

    def _expressions(self) -> list[str]:
        rate = (DAEMON, READING_TIME) if self.derivative else ()
        given = (
            *self.requirements,
            self.value,
            self.weight,
            self.regex,
            *self.texts.values(),
            *self.labels.values(),
        )
        return [text for text in (*given, *rate) if text]


def projection(definitions: Sequence[Definition]) -> set[str]:
    """The attributes that these need, in lower case. As in a query, none stands for all."""
    if any(definition.needs_whole_ads for definition in definitions):
        return set()
    return {name for definition in definitions for name in definition.attributes}


def references(expressions: Iterable[str]) -> set[str]:
    empty = classad2.ClassAd()
    found = (name for text in expressions for name in empty.externalRefs(classad2.ExprTree(text)))
    return {name.lower().removeprefix("target.").partition(".")[0] for name in found} - {"", "null"}


def constant(expression: str) -> Any:
    """The value of an expression that refers to no attribute and no clock; else None."""
    varies = references([expression]) or _VARYING_CALL.search(re.sub(STRING, "", expression))
    return None if varies else classad2.ExprTree(expression).eval()


def define(entry: Entry) -> list[Definition]:
    """One, unless `Aggregate` depends on the ad: then one for each kind, over the ads that choose it."""
    if not _varies(entry, "Aggregate"):
        return [_define(entry)]
    chosen, definitions = repr(entry.ad.lookup("Aggregate")), []
    for kind in (*_AGGREGATES, ""):
        ad = classad2.ClassAd(repr(entry.ad))
        ad["Aggregate"] = kind
        one = _define(entry._replace(ad=ad))
        definitions.append(replace(one, requirements=(f'({chosen}) == "{kind}"', *one.requirements)))
    return definitions


def _define(entry: Entry) -> Definition:
    given = {keyword.lower(): repr(entry.ad.lookup(keyword)) for keyword in entry.ad}
    targets = frozenset(_constant(entry, "TargetType", str, "").lower().replace(",", " ").split())
    aggregate = _choice(entry, "Aggregate", _AGGREGATES)
    derivative = _constant(entry, "Derivative", bool, _constant(entry, "Counter", bool, False))
    scope = _scope(entry, targets, aggregate, derivative)
    texts = {keyword: given[keyword] for keyword in _TEXTS if keyword in given}
    for keyword, text in texts.items():
        if constant(text) is not None:
            _constant(entry, keyword.title(), str, "")
    if constant(texts.get("type", '""')) is not None:
        _choice(entry, "Type", _TYPES)
    regex = _regex(entry)
    if not regex and constant(texts.get("name", '""')) == "":
        raise entry.error("the definition has no Name")
    labels = _labels(entry)
    if not aggregate and targets & {"ownerstatistics", "groupstatistics"}:
        labels = _WHOSE_STATISTICS | labels
    # Where they split an aggregate, one part would pass for the whole.
    splits = aggregate and references(labels.values()) - references([texts.get("name", '""')])
    plain_name = not labels or ("prometheuslabels" in given and scope == "pool" and not splits)
    if aggregate:
        texts = {"group": '"HTCondor Pool"' if scope == "pool" else '"HTCondor Schedd"'} | texts
    elif scope == "pool":
        texts, labels = _host_texts(targets, texts), _host_labels(targets) | labels
    lifetime_seconds = _constant(entry, "Lifetime", int, -1)
    return Definition(
        where=f"{entry.path}, line {entry.line}",
        scope=scope,
        targets=targets,
        requirements=(given["requirements"],) if "requirements" in given else (),
        value=given.get("value"),
        weight=given.get("weight") if aggregate == "avg" else None,
        texts=texts,
        labels=labels,
        plain_name=plain_name,
        aggregate=aggregate,
        regex=regex,
        derivative=derivative,
        scale=_constant(entry, "Scale", float, 1),
        lifetime_seconds=lifetime_seconds if lifetime_seconds >= 0 else None,
        verbosity=_constant(entry, "Verbosity", int, 0),
    )


def _scope(entry: Entry, targets: frozenset[str], aggregate: str, derivative: bool) -> Scope:
    scopes = {_LOCAL_TARGETS.get(target, "pool") for target in targets}
    if not scopes:
        raise entry.error('the definition has no TargetType, such as "Machine" or "Scheduler"')
    if len(scopes) > 1:
        raise entry.error("these types come from different sources; give each a definition", "TargetType")
    scope = scopes.pop()
    if scope not in ("pool", "statistics") and (derivative or not aggregate):
        raise entry.error("a definition over jobs or events needs Aggregate, and cannot be a Derivative")
    return scope


def _host_texts(targets: frozenset[str], texts: dict[str, str]) -> dict[str, str]:
    by_host = 'MyType == "Collector"' + (' || MyType == "Machine"' if "machine_slot1" in targets else "")
    host = _HOST.format(f"({by_host})")
    host = f'isString({host}) ? ({host}) : ""'
    return (
        {"group": _GROUP, "machine": host} | ({} if "machine" in texts else {"ip": _IP.format(host)}) | texts
    )


def _host_labels(targets: frozenset[str]) -> dict[str, str]:
    """Beside `machine`, what tells the ads of one host apart."""
    labels = {"daemon": "MyType"} if len(targets) > 1 or "any" in targets else {}
    if targets & {"submitter", "accounting", "any"}:
        labels["submitter"] = 'MyType == "Submitter" || MyType == "Accounting" ? Name : undefined'
    return labels


def _constant(entry: Entry, keyword: str, kind: type, default: Any) -> Any:
    if keyword not in entry.ad:
        return default
    value = constant(repr(entry.ad.lookup(keyword)))
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    wanted = {str: "a string in quotes", bool: "true or false", int: "a whole number", float: "a number"}
    raise entry.error(f"{keyword} must be {wanted[kind]}, not {entry.ad.lookup(keyword)!r}", keyword)


def _choice(entry: Entry, keyword: str, choices: tuple[str, ...]) -> str:
    choice: str = _constant(entry, keyword, str, "")
    if choice and choice.lower() not in choices:
        raise entry.error(f'{keyword} is "{choice}", but must be one of {", ".join(choices)}', keyword)
    return choice.lower()


def _regex(entry: Entry) -> str:
    if _varies(entry, "Regex"):
        return repr(entry.ad.lookup("Regex"))
    pattern: str = _constant(entry, "Regex", str, "")
    if constant(f'regexp({classad2.quote(pattern)}, "")') is classad2.Value.Error:
        raise entry.error(f"Regex is not a regular expression: {pattern}", "Regex")
    return pattern and classad2.quote(pattern)


def _varies(entry: Entry, keyword: str) -> bool:
    """A bare word, as in `Aggregate = SUM`, has more likely lost its quotes."""
    text = repr(entry.ad.lookup(keyword)) if keyword in entry.ad else ""
    return '"' in text and constant(text) is None


def _labels(entry: Entry) -> dict[str, str]:
    keyword = "Labels" if "Labels" in entry.ad else "PrometheusLabels"
    labels = entry.ad.get(keyword, classad2.ClassAd())
    if not isinstance(labels, classad2.ClassAd) or not all(label.isidentifier() for label in labels):
        raise entry.error(f"write it as {keyword} = [ user = RemoteUser; state = State ]", keyword)
    return {label.lower(): repr(labels.lookup(label)) for label in labels}
