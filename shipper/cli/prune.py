"""`condor-shipper prune`"""

import logging
from datetime import UTC, datetime

import click

from shipper.cli.options import json_option, print_json, with_settings
from shipper.errors import OutputError
from shipper.outputs.connection import ClusterError, Connection
from shipper.outputs.indices import Index, own_indices
from shipper.outputs.patience import PatientConnection
from shipper.settings import Settings
from shipper.settings.retention import Retention

log = logging.getLogger(__name__)


@click.command()
@click.option("--dry-run", is_flag=True, help="Name the indices, and delete nothing.")
@json_option
@with_settings
def command(settings: Settings, dry_run: bool, as_json: bool) -> None:
    """Delete the indices whose whole period is past the days set in [retention]."""
    expired: list[str] = []
    failed: dict[str, str] = {}
    if settings.retention == Retention():
        log.info("Everything is kept. To change that, set a key such as logs_days in [retention].")
    else:
        connection = PatientConnection(settings)
        # One clock that runs ahead must not be enough to delete anything.
        now = min(datetime.now(UTC), datetime.fromtimestamp(connection.server_seconds(), UTC))
        indices = own_indices(connection, settings)
        expired = [index.name for index in indices if _is_expired(index, settings.retention, now)]
        if not dry_run:
            failed = _delete(connection, expired)
    if as_json:
        deleted = [] if dry_run else [name for name in expired if name not in failed]
        print_json({"dry_run": dry_run, "expired": expired, "deleted": deleted, "failed": failed})
    else:
        verb = "Would delete" if dry_run else "Deleted"
        lines = [f"{verb} {name}" for name in expired if name not in failed]
        if lines or not failed:
            click.echo("\n".join(lines) or "No index is past its retention.")
    if failed:
        raise OutputError("\n".join(f"Could not delete {name}: {why}" for name, why in failed.items()))


def _is_expired(index: Index, retention: Retention, now: datetime) -> bool:
    since = retention.retained_since(index.kind, now)
    return since is not None and index.end is not None and index.end <= since


def _delete(connection: Connection, names: list[str]) -> dict[str, str]:
    """The reason for each index that stays. One that is blocked does not save the others."""
    failed = {}
    for name in names:
        try:
            connection.request("DELETE", f"/{name}")
        except ClusterError as error:
            if error.type != "index_not_found_exception":  # another host's prune came first
                failed[name] = str(error)
    return failed
