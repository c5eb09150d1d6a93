"""`condor-shipper job`."""

import sys
from collections import defaultdict
from datetime import tzinfo
from typing import Any

import click

from shipper import config
from shipper.cli.options import json_option, print_json, print_table, printable, with_settings
from shipper.errors import ConfigError, OutputError, ShipperError
from shipper.records import moment
from shipper.settings import Settings
from shipper.sources.worker import Worker
from shipper.views.story import identity, summary
from shipper.views.story.archive import MOST_DOCUMENTS, Archive
from shipper.views.story.documents import Fields
from shipper.views.story.identity import Job
from shipper.views.story.phrases import phrase
from shipper.views.story.timeline import Step, timeline


@click.command()
@with_settings
@click.argument("job_id", metavar="ID")
@click.option("--schedd", "schedd_name", help="The job's schedd, if several have the id.")
@click.option("--timezone", help="The zone in which to print times. Default: this host's.")
@json_option
def command(settings: Settings, job_id: str, schedd_name: str | None, as_json: bool) -> None:
    """Tell the story of job ID (123.0 or a GlobalJobId). If it is queued, say why it is not running."""
    wanted, zone = identity.parse(job_id, schedd_name), config.zone(settings)
    inquiry = _Inquiry(settings)
    namesakes = inquiry.namesakes(wanted)
    candidates = [job for job in namesakes if job.may_be(wanted)]
    if not candidates:
        searched = (
            f"{settings.prefix}-* or the queue" if settings.url else "the queue, and no cluster is configured"
        )
        raise inquiry.error(f"Job {wanted} is not in {searched}.")
    job = _choose(candidates, may_ask=sys.stdin.isatty() and not as_json)
    found = inquiry.documents(job, namesakes)
    finished = found["jobs"][-1] if found["jobs"] else None
    queued = None if finished else inquiry.queued(job)
    ad = finished or queued or next((event for event in found["events"] if "Owner" in event), {})
    steps = timeline(found, ad)
    if as_json:
        print_json(_as_json(job, ad, steps, finished, queued))
    else:
        _print(job, ad, steps, finished, queued, zone)
    if any(len(documents) == MOST_DOCUMENTS for documents in found.values()):
        inquiry.cluster_problems.append(f"Only the newest {MOST_DOCUMENTS:,} records of each kind are shown.")
    if inquiry.cluster_problems or (inquiry.pool_problems and not finished):
        raise inquiry.error("The story is incomplete.")


class _Inquiry:
    """Asks the cluster and the queue. If one fails, the other still tells what it knows."""

    def __init__(self, settings: Settings) -> None:
        self.cluster_problems: list[str] = []
        self.pool_problems: list[str] = []
        self._archive = Archive(settings) if settings.url else None
        self._timeout_seconds = settings.pool.timeout_seconds
        self._queues: dict[str | None, Fields] = {}

    def error(self, start: str) -> ShipperError:
        return ShipperError(printable(" ".join([start, *self.cluster_problems, *self.pool_problems])))

    def namesakes(self, wanted: Job) -> list[Job]:
        jobs = []
        try:
            jobs += self._archive.namesakes(wanted) if self._archive else []
        except OutputError as error:
            self.cluster_problems.append(str(error))
            self._archive = None
        if live := identity.from_global_id(self._ask(wanted).get("GlobalJobId", "")):
            self._queues[live.schedd] = self._ask(wanted)
            jobs.append(live)
        return identity.distinct(jobs)

    def documents(self, job: Job, namesakes: list[Job]) -> dict[str, list[Fields]]:
        if self._archive is None:
            return defaultdict(list)
        alone = all(other.schedd == job.schedd for other in namesakes)
        return self._archive.documents(job, identity.period(job, namesakes), alone)

    def queued(self, job: Job) -> Fields | None:
        ad = self._ask(job)
        live = identity.from_global_id(ad.get("GlobalJobId", ""))
        return ad if live and live.may_be(job) else None

    def _ask(self, job: Job) -> Fields:
        if job.schedd not in self._queues:
            ad = self._queues[job.schedd] = {}
            look_up = ("shipper.sources.queued_job:look_up", job.schedd, job.cluster, job.proc)
            try:
                with Worker() as worker:
                    for part in worker.stream(*look_up, timeout_seconds=self._timeout_seconds):
                        ad |= part
            except ShipperError as error:
                self.pool_problems.append(f"The live pool could not be asked: {error}.")
        return self._queues[job.schedd]


def _choose(jobs: list[Job], may_ask: bool) -> Job:
    if len(jobs) == 1:
        return jobs[0]
    names = [printable(str(job)) for job in jobs]
    start = f"{len(jobs)} jobs have the id {jobs[0].id}."
    if not may_ask:
        raise ConfigError("\n  ".join([f"{start} Which is meant? Give one of these as ID:", *names]))
    click.echo("\n".join([start, *(f"{number:3}  {name}" for number, name in enumerate(names, 1))]), err=True)
    choice: int = click.prompt(
        "Which is meant?", type=click.IntRange(1, len(jobs)), prompt_suffix=" ", err=True
    )
    return jobs[choice - 1]


def _as_json(
    job: Job, ad: Fields, steps: list[Step], finished: Fields | None, queued: Fields | None
) -> dict[str, Any]:
    return {
        "job": job.id,
        "schedd": job.schedd,
        "global_job_id": str(job) if job.submitted_seconds else ad.get("GlobalJobId"),
        "owner": ad.get("Owner"),
        "timeline": [
            {"time": moment(step.seconds), "source": step.source, "what": step.what, "detail": step.detail}
            for step in steps
        ],
        "outcome": finished and finished.get("Outcome"),
        "usage": finished and finished.get("usage"),
        "queue": queued
        and queued | {"status": summary.status(queued), "why_not_running": summary.why_not_running(queued)},
    }


def _print(
    job: Job, ad: Fields, steps: list[Step], finished: Fields | None, queued: Fields | None, zone: tzinfo
) -> None:
    def clock(seconds: float) -> str:
        return f"{moment(seconds).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"

    about = phrase(ad, "of {Owner}", "running {Cmd}", "in DAG {DAGManJobId}.0", between=", ")
    click.echo(printable(f"Job {job} {about}".strip()) + "\n")
    print_table(("Time", "Source", "What", "Detail"), [(clock(step.seconds), *step[1:]) for step in steps])
    lines = [("Outcome", "unknown: neither the shipped history nor a queue within reach has the job")]
    if finished:
        lines = summary.of_finished(finished)
    elif queued:
        lines = summary.of_queued(queued, clock)
    click.echo()
    for label, text in lines:
        if text:
            click.echo(f"{label + ':':17}{printable(text)}")
