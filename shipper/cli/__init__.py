"""The `condor-shipper` command."""

import sys
from importlib import import_module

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


def main() -> None:
    try:
        _shipper(prog_name="condor-shipper")
    except ShipperError as error:
        click.echo(f"condor-shipper: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        click.echo(f"condor-shipper: {error}", err=True)
        sys.exit(ShipperError.exit_code)
