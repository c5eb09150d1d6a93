"""What the lab needs of the machine it runs on: a cache, ports, programs and patience."""

import fcntl
import itertools
import os
import random
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SAMPLES = CHECKOUT / "tests/samples"
IS_ROOT = os.geteuid() == 0
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# Root's servers run as other users, who cannot enter root's home.
_CACHE_HOME = "/var/cache" if IS_ROOT else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
CACHE = Path(os.environ.get("SHIPPER_TEST_CACHE") or Path(_CACHE_HOME, "condor-shipper-lab")).absolute()

# Processes that test at the same time each go through the ports in an order of their own.
_ports = itertools.cycle(random.SystemRandom().sample(range(10_000, 32_000), 22_000))


class Unavailable(Exception):
    """This machine cannot provide a server or a program. The message says why."""


def cached(name, build):
    """The folder `name` in the cache, filled by `build(folder)` once, however many processes ask."""
    folder, ready = CACHE / name, CACHE / f"{name}.ready"
    CACHE.mkdir(parents=True, exist_ok=True)
    CACHE.chmod(0o755)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (ready.exists() and folder.exists()):
            ready.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            ready.touch()
    return folder


def scratch(name):
    """A new folder that other users can enter, which one under pytest's `tmp_path` or $TMPDIR may not be."""
    folder = Path(tempfile.mkdtemp(prefix=f"shipper-{name}-", dir="/tmp"))
    folder.chmod(0o755)
    return folder


def free_port():
    """A loopback port that nothing listens on. It is below those that the kernel hands out by itself."""
    while True:
        port = next(_ports)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def program(name):
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}")
    if path is None:
        raise Unavailable(f"{name} is not installed; .ci/run lists the Debian packages that the tests use")
    return path


def wait_for(condition, what=None, timeout_seconds=60):
    """Call `condition` until its result is true, and return that result."""
    deadline, pause_seconds = time.monotonic() + timeout_seconds, 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_seconds} s for {what or 'a condition'}; last got {result!r}")
        time.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 1.5, 0.25)
    return result
