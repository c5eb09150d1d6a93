"""Reads how the agent is doing from its state directory, whether or not it is running."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shipper.delivery import dead_letters, lock
from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.errors import ShipperError

_TOO_LONG_SECONDS = 300
_GAP_ALARM_SECONDS = 86400


def read_status(state_dir: Path) -> dict[str, Any]:
    checkpoints, now = Checkpoints(state_dir), time.time()
    status: dict[str, Any] = {"mode": "", "paused": "", "sources": [], "outputs": [], "verification": None}
    try:
        with suppress(DamagedError):  # it is not synced, so a power cut may leave it empty
            status |= checkpoints.load("status") or {}
        pid, gaps = lock.holder(state_dir), load_gaps(checkpoints)
        status |= {"running": pid is not None, "pid": pid, "dead_letters": dead_letters.count(state_dir)}
    except OSError as error:
        raise ShipperError(
            f"The agent's state cannot be read ({error}). Run this as the agent's user or root."
        ) from None
    if pid is None:
        for source in status["sources"]:
            _add_growth(source, status["updated_seconds"])
    status |= {"gaps": gaps["recent"], "gaps_total": gaps["total"], "given_up": gaps["given_up"]}
    status["lag_seconds"] = lag_seconds(status, now)
    status["problems"] = list(_problems(status, state_dir, now))
    return status


def lag_seconds(status: Mapping[str, Any], now: float) -> float:
    """How long the oldest live record has waited, in its file or for the main output."""
    waits = [part.get("waiting_since_seconds") for part in status["sources"] + status["outputs"][:1]]
    return max((now - since for since in waits if since), default=0)


def load_gaps(checkpoints: Checkpoints) -> dict[str, Any]:
    gaps = {"total": 0, "given_up": 0, "recent": []}
    with suppress(DamagedError):  # the index has them too
        gaps |= checkpoints.load("gaps") or {}
    return gaps


def _add_growth(source: dict[str, Any], stopped_seconds: float) -> None:
    """What the live file has gained since the agent stopped."""
    if source.get("offset") is not None:
        with suppress(OSError):
            size = Path(source["path"]).stat().st_size
            if unread := size - source["offset"] if size >= source["offset"] else size:
                source["unread_bytes"] = max(source["unread_bytes"], unread)
                source["waiting_since_seconds"] = source["waiting_since_seconds"] or stopped_seconds


def _problems(status: dict[str, Any], state_dir: Path, now: float) -> Iterator[str]:
    if not status["mode"] and not status["running"]:
        yield f"No agent has run with the state directory {state_dir}."
    elif not status["running"] and status["mode"] != "once":
        yield "The agent is not running."
    elif status["running"] and now - status.get("updated_seconds", now) > _TOO_LONG_SECONDS:
        yield "The agent has not saved its state for minutes: it is stuck, or its disk is full."
    if status["running"] and not shutil.disk_usage(state_dir).free:  # the agent cannot write that down
        yield f"The disk of {state_dir} is full, so reading has stopped."
    if status["paused"]:
        yield f"Reading has stopped: {status['paused']}."
    yield from (part["error"] for part in status["sources"] + status["outputs"] if part["error"])
    if status["lag_seconds"] > _TOO_LONG_SECONDS:
        yield f"Records have been waiting for {status['lag_seconds'] / 60:.0f} minutes."
    if count := status["dead_letters"]:
        where = dead_letters.directory(state_dir)
        yield f"Dead letters in {where}: {count:,}. Move the files elsewhere, and replay them with `ship`."
    if count := sum(now - gap["found_seconds"] < _GAP_ALARM_SECONDS for gap in status["gaps"]):
        yield f"Gaps found in the last day: {count}."
    if (check := status["verification"]) and check["missing"]:
        yield f"The last verification found {check['missing']:,} jobs missing."
