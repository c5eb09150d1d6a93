"""`condor-shipper ship`."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from shipper import config, formats, outputs
from shipper.cli.options import json_option, print_json, since_option, with_settings
from shipper.delivery.dead_letters import DeadLetters
from shipper.errors import ConfigError, InputError, ShipperError
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.sources.files import read_file

log = logging.getLogger(__name__)


@click.command()
@with_settings
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--kind", type=click.Choice(list(formats.NAMES), case_sensitive=False), help="Default: by content."
)
@click.option("--schedd", help="The schedd that wrote the files. Default: this host's.")
@click.option("--timezone", help="The zone of their times, such as America/Chicago. Default: this host's.")
@since_option
@json_option
def command(settings: Settings, files: Sequence[Path], kind: str | None, as_json: bool) -> None:
    """Backfill or replay FILES, which may be .gz, or - for standard input.

    With no cluster configured, the documents are printed, one on each line.
    """
    for path in files:
        if str(path) != "-" and not path.exists():
            raise ConfigError(f"{path}: there is no such file.")
    since_seconds = config.since_seconds(settings)
    dead_letters = DeadLetters(settings.state_dir, "ship")
    indices: Counter[str] = Counter()
    refused_files = 0
    with _sink(settings, dead_letters) as deliver, _progress(files, settings) as advance:
        for path in files:
            try:
                for converted in read_file(path, settings, kind, advance):
                    documents = [record for record in converted if isinstance(record, Document)]
                    if len(documents) < len(converted):
                        rejected = [record for record in converted if isinstance(record, Rejected)]
                        dead_letters.add(click.format_filename(path), rejected)
                    if since_seconds:
                        documents = [
                            document for document in documents if not document.is_before(since_seconds)
                        ]
                    deliver(documents)
                    indices.update([document.index for document in documents])
            except InputError as error:
                click.echo(f"condor-shipper: {error}", err=True)
                refused_files += 1
    if settings.url:
        _print_summary(indices, dead_letters.count, as_json)
    if dead_letters.given_up:
        raise ShipperError(
            f"{dead_letters.count} records were left out, and {dead_letters.path.parent} is full."
        )
    if dead_letters.count:
        raise ShipperError(f"{dead_letters.count} records were set aside. They are in {dead_letters.path}.")
    if refused_files:
        sys.exit(InputError.exit_code)


@contextmanager
def _sink(settings: Settings, dead_letters: DeadLetters) -> Iterator[Callable[[list[Document]], None]]:
    if settings.url:
        from shipper.delivery.direct import Direct

        with Direct(outputs.named("cluster")(None, settings), dead_letters) as direct:
            yield direct.add
    else:
        yield _print_documents


def _print_documents(documents: list[Document]) -> None:
    sys.stdout.buffer.write(b"\n".join([*(document.body for document in documents), b""]))
    sys.stdout.buffer.flush()  # a full disk or a closed pipe must show now, and not as Python exits


@contextmanager
def _progress(files: Sequence[Path], settings: Settings) -> Iterator[Callable[[int], Any]]:
    if not sys.stderr.isatty() or (sys.stdout.isatty() and not settings.url):
        yield int
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(
            "Shipping", total=sum(path.stat().st_size for path in files if path.is_file()) or None
        )
        yield lambda size: bar.advance(task, size)


def _print_summary(indices: Counter[str], dead_letters: int, as_json: bool) -> None:
    kinds: Counter[str] = Counter()
    for index, count in indices.items():
        kinds[index.partition("-")[0]] += count
    if as_json:
        print_json({"documents": kinds.total(), "kinds": dict(kinds), "dead_letters": dead_letters})
    else:
        parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        click.echo(f"Shipped {kinds.total():,} documents" + (f": {parts}." if parts else "."))
