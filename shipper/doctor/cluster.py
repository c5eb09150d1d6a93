"""Whether the cluster can be reached, is set up, and lets this account do the agent's work."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import orjson

from shipper.agent.status import read_status
from shipper.classads.names import custom_name
from shipper.doctor.finding import Finding, from_error
from shipper.errors import ShipperError
from shipper.outputs import templates
from shipper.outputs.connection import ClusterError, Connection, error_of
from shipper.outputs.indices import index_pattern, own_indices
from shipper.records import index_name
from shipper.settings import Settings

_SKEW_SECONDS = 30
_HEARTBEAT_AGE_SECONDS = 180
_PROBE_ID = "condor-shipper-doctor"
_GRANT = "Give the account the agent's role from deploy/roles/, with this prefix in its index patterns."


def check(settings: Settings, schedd: str) -> Iterator[Finding]:
    if not settings.url:
        text = "No cluster is configured, so the agent writes documents to files."
        yield Finding("cluster", "warning", text, "Set url in the configuration file.")
        return
    reachable = []
    for url in settings.url:
        try:
            with closing(Connection(settings, [url])) as connection:
                yield _greet(connection)
            reachable.append(url)
        except ShipperError as error:
            yield from_error("cluster", error)
    if not settings.cluster.verify_certificate:
        text = "Certificates are not checked, so anyone on the path can pose as the cluster."
        yield Finding("cluster", "warning", text, "Set cluster.ca_file, and remove verify_certificate.")
    if not reachable:
        return
    with closing(Connection(settings, reachable)) as connection:
        yield from _guarded("clock", "read the cluster's time", lambda: _clock(connection))
        yield from _guarded("templates", "read index templates", lambda: _templates(connection, settings))
        yield from _guarded("rights", "read mappings and write", lambda: _writing(connection, settings))
        yield from _guarded("rights", "look up jobs", lambda: _looking_up(connection, settings))
        yield from _guarded("second agent", "read heartbeats", lambda: _rival(connection, settings, schedd))


def _guarded(check: str, deed: str, attempt: Callable[[], Finding | None]) -> Iterator[Finding]:
    try:
        if finding := attempt():
            yield finding
    except ShipperError as error:
        if isinstance(error, ClusterError) and error.status == 403:
            text = f"The account may not {deed}: {error.reason or 'HTTP 403'}."
            yield Finding("rights", "problem", text, _GRANT)
        else:
            yield from_error(check, error)


def _greet(connection: Connection) -> Finding:
    try:
        version = connection.request("GET", "/")["version"]
        engine = "OpenSearch" if version.get("distribution") == "opensearch" else "Elasticsearch"
        return Finding("cluster", "ok", f"{connection.url} is {engine} {version['number']}.")
    except ClusterError as error:
        if error.status != 403:
            raise
        return Finding("cluster", "ok", f"{connection.url} answers.")
    except (LookupError, TypeError, AttributeError):
        raise ClusterError(f"{connection.url} is not OpenSearch or Elasticsearch. Correct url.") from None


def _clock(connection: Connection) -> Finding:
    before = time.time()
    theirs = connection.server_seconds()
    ahead_seconds = min(max(theirs, before), time.time()) - theirs
    if abs(ahead_seconds) <= _SKEW_SECONDS:
        return Finding("clock", "ok", "This host's clock agrees with the cluster's.")
    return Finding(
        "clock",
        "problem",
        f"This host's clock is {abs(ahead_seconds):,.0f} s {'ahead of' if ahead_seconds > 0 else 'behind'} "
        "the cluster's, so records from different hosts will not line up.",
        "Run chronyd or systemd-timesyncd on both. `timedatectl` tells which is not synchronised.",
    )


def _templates(connection: Connection, settings: Settings) -> Finding:
    in_force = templates.in_force(connection, settings)
    pins = {f"{group}.{custom_name(name)}" for name, group in settings.attributes.pin.items()}
    lacking = [
        kind
        for body in templates.shipped().values()
        for kind in body["_meta"]["kinds"]
        if kind not in in_force or in_force[kind].version < body["version"] or not in_force[kind].pins >= pins
    ]
    if not lacking:
        return Finding("templates", "ok", f"The index templates for {settings.prefix} are up to date.")
    return Finding(
        "templates",
        "problem",
        f"The index templates for {', '.join(lacking)} are missing or out of date.",
        "Run `condor-shipper setup` as an administrator. An agent that may not install them ships nothing.",
    )


def _writing(connection: Connection, settings: Settings) -> Finding:
    """Each probe has a condition that cannot hold, so it is refused after the rights have been checked."""
    now = time.time()
    current = [
        index.name
        for index in own_indices(connection, settings, closed=False)
        if index.name == f"{settings.prefix}-{index_name(index.kind, now)}"
    ]
    # A write to an index that is not there would create it, unless it must be an alias.
    probes: dict[str, dict[str, Any]] = {name: {"if_seq_no": 0, "if_primary_term": 1} for name in current}
    for index, condition in (probes or {_jobs_index(settings): {"require_alias": True}}).items():
        body = orjson.dumps({"index": {"_id": _PROBE_ID} | condition}) + b"\n{}\n"
        item = connection.request("POST", f"/{index}/_bulk", body, {"timeout": "5s"})["items"][0]["index"]
        type, reason = error_of(item)
        if type == "security_exception":
            return Finding("rights", "problem", f"The account may not write to {index}: {reason}.", _GRANT)
        if item["status"] not in (404, 409):
            fix = "Check the cluster's health and free disk, and lift any block on the index."
            return Finding("rights", "problem", f"{index} takes no documents: {reason}.", fix)
    if current:
        return Finding("rights", "ok", "The account may write to the current indices.")
    return Finding("rights", "ok", "The account may send documents. There is no index yet to try it on.")


def _looking_up(connection: Connection, settings: Settings) -> None:
    reply = connection.request("POST", f"/{_jobs_index(settings)}/_mget", {"ids": [_PROBE_ID]})
    type, reason = error_of(reply["docs"][0])
    if type == "security_exception":
        raise ClusterError(reason, 403, type, reason)


def _rival(connection: Connection, settings: Settings, schedd: str) -> Finding | None:
    """A heartbeat in this schedd's name that is newer than our agent's last."""
    status: dict[str, Any] = {"running": True}
    with suppress(ShipperError):  # the check of the state directory tells of it
        status = read_status(settings.state_dir)
    if status["running"]:
        return None
    after_seconds = max(status.get("updated_seconds", 0), time.time() - _HEARTBEAT_AGE_SECONDS)
    conditions = [
        {"term": {"name": "AgentHeartbeat"}},
        {"term": {"labels.schedd": schedd}},
        {"range": {"@timestamp": {"gt": int(after_seconds * 1000), "format": "epoch_millis"}}},
    ]
    search = {"size": 0, "query": {"bool": {"filter": conditions}}}
    reply = connection.request("POST", f"/{index_pattern(settings, 'metrics')}/_search", search)
    if not reply["hits"]["total"]["value"]:
        return None
    return Finding(
        "second agent",
        "problem",
        f"An agent that does not use {settings.state_dir} has reported as {schedd} in the last minutes.",
        "Stop it, or give --state-dir to check it. If it is another host's, set schedd apart on each.",
    )


def _jobs_index(settings: Settings) -> str:
    return f"{settings.prefix}-{index_name('jobs', time.time())}"
