"""`condor-shipper verify`."""

import sys
from dataclasses import asdict

import click

from shipper.agent.verification import Verifier
from shipper.cli.options import (
    history_option,
    json_option,
    print_json,
    printable,
    since_option,
    with_settings,
)
from shipper.delivery.dead_letters import DeadLetters
from shipper.delivery.direct import Direct
from shipper.errors import ConfigError
from shipper.outputs.cluster import Cluster
from shipper.outputs.patience import PatientConnection
from shipper.settings import Settings
from shipper.sources import discovery, rotation
from shipper.sources.files import local_schedd


@click.command()
@with_settings
@history_option
@since_option
@click.option("--repair", is_flag=True, help="Ship the jobs that are missing.")
@json_option
def command(settings: Settings, repair: bool, as_json: bool) -> None:
    """Compare the history files, with their backups, to the index. Exits 1 if a job is missing."""
    locations = discovery.history_locations(settings)
    if not locations:
        raise ConfigError("No history file was found in HTCondor's configuration. Name one with --history.")
    for location in locations:
        if not rotation.family(location.path):
            raise ConfigError(f"{location.path}: there is no such file.")

    missing_ids = []
    verifier = Verifier(settings, settings.schedd or local_schedd(), PatientConnection(settings))
    with Direct(Cluster(None, settings), DeadLetters(settings.state_dir, "verify")) as direct:
        for location in locations:
            for job in verifier.missing(location):
                if as_json:
                    missing_ids.append(job.id)
                else:
                    click.echo(f"missing {printable(job.id)}")
                if repair:
                    direct.add([job])

    tally = verifier.tally
    if as_json:
        print_json(asdict(tally) | {"repaired": direct.delivered, "missing_ids": missing_ids})
    else:
        counts = {
            "repaired": direct.delivered,
            "on their way": tally.in_flight,
            "too old to be kept": tally.out_of_range,
            "unreadable": tally.unreadable,
        }
        rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        click.echo(
            f"Checked {tally.checked:,} jobs in {len(tally.files):,} files: {tally.missing:,} missing{rest}."
        )
    if tally.missing > direct.delivered:
        sys.exit(1)
