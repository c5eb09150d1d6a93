"""The `condor-shipper` command."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from shipper import __version__
from shipper.errors import ShipperError

# Each is a module with a `command`, imported only when it runs, so that `--help` answers at once.
COMMANDS = {
    "run": "Follow this host's HTCondor and ship what it writes.",
    "ship": "Backfill or replay files.",
    "setup": "Install index templates and dashboards.",
    "verify": "Compare the history files with the index.",
    "status": "Show position, lag, spool and errors.",
    "doctor": "Check the whole setup, and say how to fix it.",
    "metrics": "Evaluate metric definitions once.",
    "job": "Tell one job's story.",
    "report": "Report usage as a table, CSV or an HTML page.",
    "prune": "Delete indices past their retention.",
    "from-adstash": "Turn condor_adstash's settings into a configuration file.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def _shipper() -> None:
    """Ship HTCondor's history, events, logs and pool metrics to OpenSearch or Elasticsearch."""


class _Stdout(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise ShipperError(f"Standard output cannot be written: {error.strerror}.") from None


def _plug_closed_streams() -> None:
    """Else the next file to be opened would take a stream's number. Input and output still fail when used."""
    for name, mode, flags in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            os.set_inheritable(descriptor := os.open(os.devnull, flags), True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))


def main() -> None:
    _plug_closed_streams()
    buffer = io.BufferedWriter(_Stdout(sys.stdout.fileno(), "w", closefd=False))
    try:
        # Closed here, so that the last write fails as any other does, and not while Python exits.
        with io.TextIOWrapper(buffer, sys.stdout.encoding, "backslashreplace") as sys.stdout:
            _shipper(prog_name="condor-shipper")
    except (ShipperError, OSError) as error:
        click.echo(f"condor-shipper: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
