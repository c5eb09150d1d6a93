"""`condor-shipper report`."""

import csv
import logging
import re
import sys
from datetime import datetime
from pathlib import Path

import click

from shipper import config
from shipper.cli.options import json_option, print_json, printable, with_settings
from shipper.errors import ConfigError, InputError, OutputError
from shipper.settings import Settings
from shipper.views.measures import Unit
from shipper.views.report import periods, totals
from shipper.views.report.columns import CALENDAR_KEYS, COLUMNS, KEYS
from shipper.views.report.files import FileStore
from shipper.views.report.store import Store
from shipper.views.report.totals import Report
from shipper.views.report.wording import NO_KEY

log = logging.getLogger(__name__)

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_WIDEST_COLUMN = 60


@click.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True, path_type=Path))
@click.option("--since", metavar="TIME", help="Such as 2027-01-31, 2027-01-31T08:00, 7d or last-month.")
@click.option("--until", metavar="TIME", help="The first moment that is left out. Default: now.")
@click.option("--timezone", metavar="ZONE", help="Of the period and its days. Default: this host's.")
@click.option(
    "--by",
    type=click.Choice([*KEYS, *CALENDAR_KEYS], case_sensitive=False),
    multiple=True,
    default=["user"],
    help="What a row is. Give several to combine them. Default: user.",
)
@click.option("--spread", is_flag=True, help="Count hours when they were run, not when their job ended.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@click.option("--html", type=_FILE, help="Also write a page with charts. With -, print only that.")
@with_settings
def command(
    settings: Settings,
    files: tuple[Path, ...],
    since: str | None,
    until: str | None,
    by: tuple[str, ...],
    spread: bool,
    as_csv: bool,
    as_json: bool,
    html: Path | None,
) -> None:
    """Report usage from the history FILES, else from the cluster, else from this host's history.

    With no period given, it covers all of the FILES, or else yesterday.
    """
    if as_csv + as_json + (html == Path("-")) > 1:
        raise click.UsageError("Only one of --csv, --json and --html - can be printed.")
    period = periods.parse(since, until, datetime.now(config.zone(settings)))
    store = _store(files, settings)
    if files and not since and isinstance(store, FileStore) and (span := store.span(with_runs=spread)):
        days = periods.whole_days(*span, period.zone)
        period = period._replace(start=min(days.start, period.start)) if until else days
    report = totals.build(store, period, list(dict.fromkeys(by)), spread)

    if html:
        _write_page(report, store, html)
    if as_json:
        _print_json(report)
    elif as_csv:
        _print_csv(report)
    elif html != Path("-"):
        _print_table(report)


def _store(files: tuple[Path, ...], settings: Settings) -> Store:
    if settings.url and not files:
        from shipper.views.report.cluster import ClusterStore

        return ClusterStore(settings)
    from shipper.sources.discovery import history_files
    from shipper.sources.files import documents_of

    if not (paths := files or history_files(settings)):
        raise ConfigError("There is no cluster, and this host has no history. Give --url, or name files.")
    name = ", ".join(path.name for path in paths) if len(paths) < 4 else f"{len(paths)} history files"
    store = FileStore(
        name.encode(errors="replace").decode(), documents_of(paths, settings), rotated=not files
    )
    if store.other_kinds and not store.span():
        raise InputError(f"No finished jobs are in {store.name}. The report reads a schedd's history.")
    return store


def _write_page(report: Report, store: Store, path: Path) -> None:
    from shipper.views.report import page

    content = page.render(report, store).encode()
    try:
        with click.open_file(path, "wb") as file:
            file.write(content)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from None


def _print_json(report: Report) -> None:
    period = report.period
    stated = {"since": period.local(period.start), "until": period.local(period.end), "timezone": period.zone}
    print_json(stated | {name: value for name, value in report._asdict().items() if name != "period"})


def _print_csv(report: Report) -> None:
    """Every row holds the period, so that a spreadsheet can sum a column and files can be joined."""
    period = report.period
    stated = [period.local(period.start).isoformat(), period.local(period.end).isoformat(), period.zone]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*report.by, *COLUMNS, "since", "until", "timezone"])
    for row in report.rows:
        writer.writerow(
            [*(_inert(row[name]) for name in report.by), *(row[name] for name in COLUMNS), *stated]
        )
    for caveat in report.caveats:
        log.warning("%s", printable(caveat))


def _inert(text: str | None) -> str:
    """Text that a spreadsheet will not run, also where it takes a semicolon for the separator."""
    return re.sub(r"""(^|;)(?=[ "]*+[-=+@])""", r"\1'", printable(text or ""))


def _print_table(report: Report) -> None:
    """Padded by hand: rich would fold 19 columns to the terminal's width, and is slow over 50,000 rows."""
    lines = [[*map(str.capitalize, report.by), *(measure.label for measure in COLUMNS.values())]]
    for row in [*report.rows, report.total | dict.fromkeys(report.by, "") | {report.by[0]: "Total"}]:
        keys = [NO_KEY if row[name] is None else printable(row[name]) for name in report.by]
        lines.append(keys + [_cell(row[name], measure.unit) for name, measure in COLUMNS.items()])
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    layout = "  ".join(
        f"{{:{'<' if at < len(report.by) else '>'}{width}}}" for at, width in enumerate(widths)
    )
    table = "\n".join(layout.format(*line).rstrip() for line in lines)
    notes = "".join(f"\nNote: {printable(caveat)}" for caveat in report.caveats)
    click.echo(f"Usage {report.period}.\n{report.basis}\n\n{table}\n{notes}".rstrip())


def _cell(value: float | None, unit: Unit) -> str:
    if value is None:
        return "-"
    if unit == "seconds":
        return f"{value // 3600:.0f}:{int(value) // 60 % 60:02}:{int(value) % 60:02}"
    return format(value, {"fraction": ".0%", "hours": ",.2f"}.get(unit, ","))
