"""`condor-shipper doctor`."""

import sys

import click

from shipper.cli.options import history_option, json_option, print_json, printable, with_settings
from shipper.doctor import examine
from shipper.doctor.finding import Finding
from shipper.settings import Settings

_MARKS = {"ok": ("ok", "green"), "warning": ("warning", "yellow"), "problem": ("PROBLEM", "red")}


@click.command()
@with_settings
@history_option
@json_option
def command(settings: Settings, as_json: bool) -> None:
    """Check settings, files, daemons and cluster. Changes nothing. Exits 1 if there is a problem."""
    findings = []
    for finding in examine(settings):
        findings.append(finding)
        if not as_json:
            _print(finding)
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        print_json({"problems": problems, "findings": [finding._asdict() for finding in findings]})
    else:
        click.echo(f"\n{problems or 'No'} problem{'' if problems == 1 else 's'}.")
    if problems:
        sys.exit(1)


def _print(finding: Finding) -> None:
    mark, colour = _MARKS[finding.level]
    click.echo(f"{click.style(f'{mark:<8}', fg=colour)} {finding.check}: {printable(finding.text)}")
    if finding.fix:
        click.echo(f"{'':<8} Fix: {printable(finding.fix)}")
