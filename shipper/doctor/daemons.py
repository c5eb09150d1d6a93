"""Asks the schedd and the collectors as the agent would, and tries the metric definitions on their ads."""

import socket
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from shipper.doctor.finding import Finding
from shipper.errors import ShipperError
from shipper.metrics.definitions import STOCK
from shipper.settings import Settings
from shipper.sources import polls
from shipper.sources.worker import Worker

_COLLECTOR_PORT = 9618
_CONNECT_SECONDS = 3
_REMARKS_LISTED = 10
_LET_IN = (
    "It takes connections, so it refuses this user or is overloaded. Give the agent's user a token with READ "
    "rights (docs/install.md), and check ALLOW_READ. The daemon's log has the reason."
)


def check(settings: Settings, condor: Mapping[str, str], schedd: str) -> Iterator[Finding]:
    try:
        found = polls.find(settings, condor, schedd)
    except ShipperError as error:
        fix = "Correct it, and try it with `condor-shipper metrics`. Until then the agent cannot start."
        yield Finding("metrics", "problem", str(error), fix)
        return
    count = sum(len(poll.orders.definitions) for poll in found if not poll.off)
    yield Finding("metrics", "ok", f"{count} definitions are in force.")
    with Worker() as worker:
        for poll in found:
            if not poll.off and not isinstance(poll, polls.ActivityPoll):
                yield from _try(poll, worker)


def _try(poll: polls.Poll, worker: Worker) -> Iterator[Finding]:
    check = "schedd" if poll.orders.schedd else "collector"
    try:
        documents, remarks = poll.trial(worker)
    except ShipperError as error:
        yield Finding(check, "problem", f"No metrics from {poll.name}: {error}.", _fix(poll, str(error)))
        return
    yield Finding(check, "ok", f"{len(documents):,} metrics from {poll.name}.")
    # Some stock definitions are for features that a pool need not use.
    remarks = [remark for remark in remarks if not remark.startswith(str(STOCK))]
    fix = "Check the spelling and the TargetType. If ads have it only at times, all is well."
    for remark in remarks[:_REMARKS_LISTED]:
        yield Finding("metrics", "warning", f"{remark}, so it gives no value.", fix)
    if more := remarks[_REMARKS_LISTED:]:
        text = f"{len(more)} more definitions need an attribute that no ad has."
        yield Finding("metrics", "warning", text, "`condor-shipper metrics` names them all.")


def _fix(poll: polls.Poll, error: str) -> str:
    if "too costly" in error:
        return "Simplify the newest definitions, or raise pool.timeout_seconds."
    if "FS:1004" in error and "network address" in error:
        return "This daemon's FS authentication is too old for the bindings. Use a token (docs/install.md)."
    if poll.orders.schedd:
        if "refuses" not in error:
            return "Check that the schedd is running and answers condor_q."
        return "If condor_q works, give the agent's user a token (docs/install.md), and check ALLOW_READ."
    if any(map(_takes_connections, poll.orders.addresses)):
        return _LET_IN
    return "Nothing answers at that address. Start the collector, or check its name and the firewalls."


def _takes_connections(collector: str) -> bool:
    try:
        address = urlsplit(f"//{collector.strip('<>')}")
        socket.create_connection(
            (address.hostname, address.port or _COLLECTOR_PORT), _CONNECT_SECONDS
        ).close()
    except (OSError, ValueError):
        return False
    return True
