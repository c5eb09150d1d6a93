"""What the commands share: options, logging and printing."""

import functools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import orjson

from shipper import config, outputs
from shipper.settings import Settings

Command = Callable[..., Any]

_FILE = click.Path(path_type=Path)
_COMMON = [
    click.option("--config", "config_file", type=_FILE, help=f"Default: {config.DEFAULT_FILE}"),
    click.option("--url", multiple=True, help="The cluster. Give several to fail over."),
    click.option("--prefix", help="Start of every index name. Default: htcondor"),
    click.option("--state-dir", type=_FILE, help="Holds checkpoints, the spool and dead letters."),
]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
history_option = click.option(
    "--history", "sources__history", type=_FILE, multiple=True, help="A history file. Turns discovery off."
)
# Its default overrides the setting, which bounds the agent's first start and must not thin out a backfill.
since_option = click.option(
    "--since",
    "sources__since",
    metavar="TIME",
    default="",
    help="Leave out what is older, such as 2026-01-31 or 30d.",
)


def with_settings(command: Command) -> Command:
    """Add the common options and pass `settings`.

    An option whose name is a setting, such as `timezone` or `sources__history`, sets it and is not passed.
    """

    @functools.wraps(command)
    def configured(**options: Any) -> Any:
        _start_logging()
        for name in [name for name in options if _is_setting(name)] + ["config_file"]:
            del options[name]
        return command(settings=load_settings(click.get_current_context()), **options)

    for option in reversed(_COMMON):
        configured = option(configured)
    return configured


def load_settings(context: click.Context) -> Settings:
    flags = {name: value for name, value in context.params.items() if _is_setting(name)}
    settings = config.load(context.params["config_file"], **flags)
    if settings.outputs:
        outputs.options(settings, str(config.file_in_use(context.params["config_file"])))
    return settings


def _is_setting(name: str) -> bool:
    return "__" in name or name in ("url", "prefix", "state_dir", "schedd", "timezone")


def _start_logging() -> None:
    # The journal adds the time itself.
    time = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(format=f"{time}%(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("shipper").setLevel(logging.INFO)


def print_json(value: Any) -> None:
    click.echo(orjson.dumps(value, default=str, option=orjson.OPT_UTC_Z))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Numbers are set to the right. Text is only ever text: no markup, no terminal escapes."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    rows = list(rows)
    columns = [
        Column(Text(header), overflow="fold", justify="right" if _numeric(rows, at) else "left")
        for at, header in enumerate(headers)
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    if title:
        console.print(Text(printable(title)))
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _numeric(rows: Sequence[Sequence[Any]], column: int) -> bool:
    return any(type(row[column]) in (int, float) for row in rows)


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S %Z}"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if type(value) is int else printable(str(value))
