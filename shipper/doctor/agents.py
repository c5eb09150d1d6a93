"""The agent's own settings and state, and whether it has a rival on this host."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from shipper.agent import preflight
from shipper.delivery import lock
from shipper.doctor.finding import Finding, from_error
from shipper.errors import ShipperError
from shipper.settings import Settings
from shipper.sources import discovery


def _running_pid(state_dir: Path) -> int | None:
    with suppress(OSError):  # `check_state` tells of it
        return lock.holder(state_dir)
    return None


def check_settings(settings: Settings) -> Iterator[Finding]:
    try:
        preflight.check_rules_and_outputs(settings, listen=_running_pid(settings.state_dir) is None)
    except ShipperError as error:
        yield from_error("settings", error)
    else:
        yield Finding("settings", "ok", "The settings are valid.")


def check_state(state_dir: Path) -> Iterator[Finding]:
    nearest = next(path for path in (state_dir, *state_dir.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "Run this as the agent's user, or choose another with --state-dir."
        yield Finding("state", "problem", f"The state directory {state_dir} cannot be written.", fix)
        return
    if nearest != state_dir:
        yield Finding("state", "ok", f"{state_dir} will be made at the first start.")
        return
    stat = state_dir.stat()
    inside = chain(state_dir.glob("*"), state_dir.glob("*/*"))
    if foreign := next((path for path in inside if _is_foreign(path, stat.st_uid)), None):
        text = f"{foreign} belongs to another user than the state directory, so the agent may fail on it."
        yield Finding("state", "problem", text, f"chown -R {stat.st_uid}:{stat.st_gid} {state_dir}")
    elif stat.st_uid != os.geteuid():
        text = f"{state_dir} belongs to uid {stat.st_uid}, who may be able to read less than you."
        yield Finding("state", "warning", text, "Run this as the agent's user.")
    elif pid := _running_pid(state_dir):
        yield Finding("state", "ok", f"The agent is running as pid {pid}. `status` tells how it is doing.")
    else:
        yield Finding("state", "ok", f"No agent is running with {state_dir}.")


def check_processes(settings: Settings, condor: Mapping[str, str]) -> Iterator[Finding]:
    followed = {os.path.realpath(location.path) for location in discovery.discover(settings, condor)[0]}
    for pid, state_dir, opened in _agents():
        if state_dir != settings.state_dir.resolve() and (shared := followed & opened):
            yield Finding(
                "second agent",
                "problem",
                f"Another agent, pid {pid}, with the state directory {state_dir}, follows {min(shared)}.",
                f"Stop it. If it is the one that you meant to check, give --state-dir {state_dir}.",
            )


def _agents() -> Iterator[tuple[int, Path, set[str]]]:
    """The pid, state directory and open files of each agent that this user may look at."""
    for process in Path("/proc").glob("[0-9]*"):
        opened = set()
        with suppress(OSError):
            if b"run" not in (process / "cmdline").read_bytes().split(b"\0"):
                continue
            for descriptor in (process / "fd").iterdir():
                with suppress(FileNotFoundError):
                    opened.add(str(descriptor.readlink()))
        for path in map(Path, opened):
            if path.name == "agent.pid":
                yield int(process.name), path.parent, opened


def _is_foreign(path: Path, uid: int) -> bool:
    with suppress(FileNotFoundError):
        return path.lstat().st_uid != uid and path.name != "lost+found"
    return False
