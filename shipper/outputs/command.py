"""Metrics to a site's own program, as JSON lines on its standard input."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta

from shipper.errors import ConfigError, OutputError
from shipper.outputs.output import Output, Receipt
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.table import Table

_WITHHELD_VARIABLES = ("CONDOR_SHIPPER_", "AWS_", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "WATCHDOG_")


class Options(Table):
    command: Annotated[
        tuple[str, ...], Meta(description="The program and its arguments. No shell reads them.", min_length=1)
    ]
    each: Annotated[
        Literal["batch", "metric"], Meta(description="Run it for each `batch`, or for each `metric`.")
    ] = "batch"
    timeout_seconds: Annotated[
        float, Meta(description="After this long, it is killed with its children.", gt=0, le=86400)
    ] = 30


class Command(Output):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._program = options, options.command[0]
        if any("\0" in word for word in options.command):
            raise ConfigError("outputs.command.command must hold no NUL character.")
        if not shutil.which(self._program):
            raise ConfigError(
                f"{self._program.partition(' ')[0]!r} cannot be run as outputs.command.command gives it. "
                'Name an executable file, with each argument apart: ["/usr/bin/tool", "--flag"].'
            )
        self._running: subprocess.Popen[bytes] | None = None

    def send(self, documents: Sequence[Document]) -> Receipt:
        size = 1 if self._options.each == "metric" else max(len(documents), 1)
        deadline_seconds = time.monotonic() + self._options.timeout_seconds
        refused: list[tuple[Document, str]] = []
        for start in range(0, len(documents), size):
            batch, unsent = documents[start : start + size], range(start, len(documents))
            if start and time.monotonic() > deadline_seconds:
                return Receipt(unsent, f"{self._program} is slow: run it for each batch instead.", refused)
            try:
                if not self._accepts(batch):
                    refused += [(document, f"{self._program} refused it (exit 65).") for document in batch]
            except OutputError as error:
                return Receipt(unsent, str(error), refused)
        return Receipt(refused=refused)

    def close(self) -> None:
        if process := self._running:
            _kill_group(process)

    def _accepts(self, documents: Sequence[Document]) -> bool:
        lines = [document.body + b"\n" for document in documents if "absent" not in document.fields()]
        code = self._run(b"".join(lines)) if lines else os.EX_OK
        if code < 0:
            raise OutputError(f"{self._program} was ended by signal {-code}.")
        if code not in (os.EX_OK, os.EX_DATAERR):
            raise OutputError(
                f"{self._program} failed with exit code {code}. Its own messages are in the log."
            )
        return code == os.EX_OK

    def _run(self, lines: bytes) -> int:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD_VARIABLES)}
        try:
            process = self._running = subprocess.Popen(
                self._options.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise OutputError(f"Cannot run {self._program} (outputs.command): {error.strerror}.") from None
        with process:
            try:
                process.communicate(lines, self._options.timeout_seconds)
            except subprocess.TimeoutExpired:
                _kill_group(process)
                raise OutputError(
                    f"{self._program} was killed after {self._options.timeout_seconds:g} s. "
                    "Make it quicker, or raise outputs.command.timeout_seconds."
                ) from None
        return process.returncode


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:  # once it is reaped, its id may be another's
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


OUTPUT = Command
