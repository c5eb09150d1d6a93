"""`condor-shipper status`."""

import sys
from datetime import timedelta
from typing import Any

import click

from shipper.agent.status import read_status
from shipper.cli.options import json_option, print_json, print_table, printable, with_settings
from shipper.records import moment
from shipper.settings import Settings


@click.command()
@with_settings
@json_option
def command(settings: Settings, as_json: bool) -> None:
    """Show how each source and output is doing. Exits 1 if something needs attention."""
    status = read_status(settings.state_dir)
    if as_json:
        print_json(status)
    else:
        _print(status)
    if status["problems"]:
        sys.exit(1)


def _print(status: dict[str, Any]) -> None:
    problems = status["problems"]
    agent = f"running as pid {status['pid']}" if status["running"] else "not running"
    click.echo(f"{'PROBLEM' if problems else 'OK'}: the agent is {agent}; lag {_span(status['lag_seconds'])}")
    for problem in problems:
        click.echo(f"  - {printable(problem)}")
    if not status["sources"]:
        return
    click.echo()
    print_table(
        ["Source", "Position", "Unread bytes", "Last record", "State"],
        [
            [
                source.get("path") or source["name"],
                source.get("offset"),
                source.get("unread_bytes"),
                _time(source.get("last_record_seconds") or source.get("last_success_seconds")),
                f"off: {source['off']}" if source["off"] else source["error"] or "ok",
            ]
            for source in status["sources"]
        ],
    )
    click.echo()
    print_table(
        ["Output", "Delivered", "Overflowed", "Spool bytes", "Waiting since", "State"],
        [
            [
                *(output[column] for column in ("name", "delivered", "overflowed", "spool_bytes")),
                _time(output["waiting_since_seconds"]),
                output["error"] or "ok",
            ]
            for output in status["outputs"]
        ],
    )
    if gaps := status["gaps"]:
        click.echo()
        rows = [
            [gap["source"], _time(gap["start_seconds"]), _time(gap["end_seconds"]), gap["reason"]]
            for gap in gaps
        ]
        print_table(["Gap in", "From", "To", "Reason"], rows[-10:])
    click.echo(
        f"\nDead letters: {status['dead_letters']:,}. Gaps so far: {status['gaps_total']:,}. "
        f"Documents that a full spool gave up: {status['given_up']:,}."
    )
    if check := status["verification"]:
        result = check["error"] or f"{check['checked']:,} jobs, {check['missing']:,} missing"
        click.echo(f"Verified at {moment(check['seconds']):%Y-%m-%d %H:%M:%S} UTC: {printable(result)}.")


def _time(seconds: float | None) -> object:
    return moment(seconds) if seconds else None


def _span(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))
