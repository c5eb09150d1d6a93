"""One agent for each state directory."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shipper.delivery import dead_letters
from shipper.disk import private
from shipper.errors import ConfigError, ShipperError

_NAME = "agent.pid"
_TRIES = 10


@contextmanager
def hold(state_dir: Path) -> Iterator[None]:
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = private(str(state_dir / _NAME), os.O_RDWR | os.O_CREAT)
    except OSError as error:
        raise ConfigError(
            f"The state directory cannot be used ({error}). Choose one with --state-dir."
        ) from None
    with os.fdopen(descriptor, "r+b", buffering=0) as file:
        owner = os.fstat(descriptor).st_uid
        if owner != os.geteuid():  # root would leave files that the agent cannot read
            raise ConfigError(
                f"{state_dir} belongs to the agent of uid {owner}. Run as that user, or give --state-dir."
            )
        for _ in range(_TRIES):  # `holder` takes the lock for an instant
            if _try_lock(descriptor, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise ShipperError(
                f"Another agent, pid {holder(state_dir)}, is using {state_dir}. Stop it first."
            )
        file.write(b"%-10d\n" % os.getpid())  # in place, so that it works on a full disk
        with suppress(OSError):  # now, or a `ship` that root runs would make it, for root alone
            dead_letters.directory(state_dir).mkdir(mode=0o700, exist_ok=True)
        yield


def holder(state_dir: Path) -> int | None:
    """The pid of the agent that is running, if one is."""
    try:
        with (state_dir / _NAME).open("rb") as file:
            return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else int(file.read().strip() or -1)
    except FileNotFoundError:
        return None


def _try_lock(descriptor: int, how: int) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
