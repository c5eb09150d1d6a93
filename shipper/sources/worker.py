"""Calls functions in a child process, because the bindings hold the GIL and some calls never return."""

import ctypes
import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, Self

from shipper.errors import ShipperError
from shipper.sources import heap

_PR_SET_PDEATHSIG = 1
# The bindings never free a part of each ad that they make.
_LIFETIME_SECONDS = 600

# A function of a module, or "module:function", which spares the caller that module's imports.
Function = Callable[..., Any] | str


class WorkerError(ShipperError):
    """The call failed in a way that it did not foresee, ran out of time, or ended its process."""


def call(function: Function, *arguments: Any, timeout_seconds: float) -> Any:
    """One call in a process of its own. Arguments and result are pickled."""
    with Worker() as worker:
        return worker.call(function, *arguments, timeout_seconds=timeout_seconds)


class Worker:
    """A child that starts at the first call, and again after a call that killed it or once it is old.

    Linux ends it when the thread that made that call ends. Only `interrupt` is for other threads.
    """

    def __init__(self) -> None:
        self.interrupted = False
        self._started_at = 0.0
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Function, *arguments: Any, timeout_seconds: float) -> Any:
        """A ShipperError is raised here as it was there; any other failure is a WorkerError."""
        (result,) = self.stream(function, *arguments, timeout_seconds=timeout_seconds)
        return result

    def stream(self, function: Function, *arguments: Any, timeout_seconds: float) -> Iterator[Any]:
        """What a generator function yields, as it comes. The timeout is for all the waiting."""
        deadline = time.monotonic() + timeout_seconds
        if self._child is None or time.monotonic() - self._started_at > _LIFETIME_SECONDS:
            self.close()
            try:
                self._child, self._started_at = _spawn(), time.monotonic()
            except OSError as error:
                raise WorkerError(f"the child process cannot be started: {error.strerror}") from None
        process, pipe = self._child
        last = False
        try:
            if self.interrupted:
                raise WorkerError("interrupted")
            pipe.send((function, arguments))
            while not last:
                if not pipe.poll(max(deadline - time.monotonic(), 0)):
                    raise WorkerError(f"no answer within {timeout_seconds:g} s")
                last, result = pipe.recv()
                if not last:
                    left_seconds = deadline - time.monotonic()
                    yield result
                    deadline = time.monotonic() + left_seconds
        except (EOFError, OSError):
            self.close()
            raise WorkerError(f"the child process ended: {_fate(process.returncode)}") from None
        finally:
            if not last:
                self.close()
        if result:
            raise result

    def interrupt(self) -> None:
        """Make the call that is under way fail now, and every later one."""
        self.interrupted = True
        if child := self._child:
            child[0].kill()

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child[0].kill()
            child[0].wait()
            child[1].close()


def _spawn() -> tuple["subprocess.Popen[bytes]", Connection]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as w; w._serve()", str(os.getpid())],
            stdin=theirs.fileno(),
            stdout=2,  # ours is for results
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # out of the reach of Ctrl-C
        )
        return process, Connection(ours.detach())


def _fate(code: int) -> str:
    return signal.strsignal(-code) or f"signal {-code}" if code < 0 else f"exit status {code}"


def _serve() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        return
    for ignored in (signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    # If memory runs out, it is this process that the kernel should end.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
        score.write("1000")
    pipe = Connection(0)
    with suppress(EOFError, OSError):  # the agent has gone, perhaps in the middle of a message
        while True:
            pipe.send((True, _answer(pipe, pipe.recv_bytes())))
            gc.collect()
            heap.trim()


def _answer(pipe: Connection, request: bytes) -> ShipperError | None:
    try:
        function, arguments = pickle.loads(request)
        if isinstance(function, str):
            module, _, name = function.partition(":")
            function = getattr(import_module(module), name)
        result = function(*arguments)
        for item in result if isinstance(result, Iterator) else [result]:
            pipe.send((False, item))
    except ShipperError as error:
        return error
    except Exception as error:
        return WorkerError(f"{type(error).__name__}: {error}".strip())
    return None
