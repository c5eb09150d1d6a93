"""`condor-shipper metrics`"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import click
from msgspec.structs import replace

from shipper.cli.options import json_option, print_json, print_table, with_settings
from shipper.errors import ConfigError, ShipperError
from shipper.metrics import definitions
from shipper.metrics.definitions import STOCK
from shipper.settings import Settings
from shipper.sources import htcondor_config, polls, pools
from shipper.sources.cycle import Orders
from shipper.sources.polls import ActivityPoll, Poll
from shipper.sources.worker import Worker

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "--definitions",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A file or directory of definitions, to evaluate instead of the agent's.",
)
@click.option(
    "--ads", type=click.File("rb"), multiple=True, help="Read a `condor_status -long` dump, or - for stdin."
)
@click.option(
    "--collector", "pool__collectors", multiple=True, help="Ask this collector. Default: COLLECTOR_HOST."
)
@click.option("--verbosity", "pool__verbosity", type=int, help="Take definitions up to this Verbosity.")
@json_option
@with_settings
def command(settings: Settings, paths: tuple[Path, ...], ads: tuple[BinaryIO, ...], as_json: bool) -> None:
    """Evaluate metric definitions once and print them. Nothing is shipped."""
    if paths:
        settings = replace(settings, pool=replace(settings.pool, definitions=paths, stock=False))
    chosen = [_dump_poll(settings)] if ads else list(_live_polls(settings))
    arguments = [{Path(getattr(file, "name", "-")): file.read() for file in ads}] if ads else []
    metrics, failures = [], []
    with Worker() as worker:
        for poll in chosen:
            try:
                documents, remarks = poll.trial(worker, *arguments)
            except ShipperError as error:
                failures.append(str(error))
                continue
            metrics += [document.fields() for document in documents]
            remarks += [f"{d.where}: a rate needs the agent" for d in poll.orders.definitions if d.derivative]
            for remark in dict.fromkeys(remarks):
                if not remark.startswith(str(STOCK)):
                    log.warning("%s.", remark)
    if metrics:
        _print(metrics, as_json)
    elif not failures:
        log.warning("No definition gives a value. Those with a Verbosity above --verbosity are left out.")
    if failures:
        raise ShipperError("; ".join(dict.fromkeys(failures)))


def _dump_poll(settings: Settings) -> Poll:
    orders = Orders(settings, definitions.load(settings.pool, {}), settings.pool.name or "", 0)
    return Poll("dump", "shipper.sources.dumped_ads:poll", orders, "")


def _live_polls(settings: Settings) -> Iterator[Poll]:
    condor = htcondor_config.read() if settings.sources.discover else {}
    if pools.are_listed(settings, condor, anywhere=True):
        with Worker() as worker:
            condor = polls.with_listed_pools(settings, condor, worker)
    found = polls.find(
        settings, condor, settings.schedd or htcondor_config.schedd_name(condor), anywhere=True
    )
    if all(poll.off or isinstance(poll, ActivityPoll) for poll in found):
        raise ConfigError("HTCondor is not configured on this host. Give --collector HOST or --ads FILE.")
    for poll in found:
        if not poll.off and not isinstance(poll, ActivityPoll):
            if poll.orders.definitions:
                yield poll
            continue
        for definition in poll.orders.definitions:
            if not definition.where.startswith(str(STOCK)):
                log.warning(
                    "%s: %s.", definition.where, poll.off or "jobs and events are counted by the agent"
                )


def _print(metrics: list[dict[str, Any]], as_json: bool) -> None:
    metrics.sort(key=lambda metric: (metric["pool"], metric["name"], metric["series"]))
    for metric in metrics:
        metric.setdefault("value", metric.get("text"))
    if as_json:
        for metric in metrics:
            print_json(metric)
        return
    several = len({metric["pool"] for metric in metrics}) > 1
    rows = []
    for metric in metrics:
        labels = ({"pool": metric["pool"]} if several else {}) | metric["labels"]
        words = " ".join(f"{label}={value}" for label, value in sorted(labels.items()))
        rows.append((metric["name"], metric["value"], metric["ganglia"].get("units"), words))
    print_table(["Name", "Value", "Units", "Labels"], rows)
