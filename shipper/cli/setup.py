"""`condor-shipper setup`"""

import click

from shipper.cli.options import json_option, print_json, with_settings
from shipper.errors import OutputError
from shipper.outputs import templates
from shipper.outputs.patience import PatientConnection
from shipper.outputs.upgrade import upgrade_indices
from shipper.settings import Settings
from shipper.settings.urls import parse_url


@click.command()
@click.option("--dashboards-url", help="OpenSearch Dashboards or Kibana, to install the dashboards in.")
@json_option
@with_settings
def command(settings: Settings, dashboards_url: str | None, as_json: bool) -> None:
    """Install the index templates, and add new fields and pins to existing indices. Safe to repeat."""
    if dashboards_url:
        parse_url(dashboards_url, "--dashboards-url")
    connection = PatientConnection(settings)
    templates.ensure(connection, settings)
    in_force = templates.in_force(connection, settings)
    names = {kind: template.name(settings.prefix) for kind, template in in_force.items()}
    upgrades = list(upgrade_indices(connection, settings))
    added = {upgrade.name: upgrade.fields for upgrade in upgrades if upgrade.fields}
    failed = {upgrade.name: upgrade.error for upgrade in upgrades if upgrade.error}
    if not as_json:
        click.echo(f"Templates in force: {', '.join(sorted(set(names.values())))}")
        for index, fields in added.items():
            click.echo(f"Added to {index}: {', '.join(fields)}")

    objects = None
    if dashboards_url:
        from shipper.views import dashboards

        objects = dashboards.install(dashboards_url, settings)
    if as_json:
        print_json({"templates": names, "added": added, "failed": failed, "dashboard_objects": objects})
    elif objects is not None:
        click.echo(f"Imported {objects} dashboard objects.")
    if failed:
        raise OutputError("\n".join(f"Could not add fields to {name}: {why}" for name, why in failed.items()))
