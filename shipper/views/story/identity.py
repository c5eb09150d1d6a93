"""Which job is meant. Schedds share ids, and a schedd whose queue is wiped uses them again."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from shipper.errors import ConfigError

_ID = re.compile(r"(?:([^#\s]+)#)?(\d{1,10})(?:\.(\d{1,10}))?(?:#(\d{1,11}))?", re.ASCII)
_SLACK_SECONDS = 10  # between the first trace of a submission and the time in its GlobalJobId


class Job(NamedTuple):
    cluster: int
    proc: int
    schedd: str | None = None
    submitted_seconds: int | None = None

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    def __str__(self) -> str:
        """As much of its GlobalJobId as is known."""
        parts = (self.schedd, self.id, self.submitted_seconds)
        return "#".join(str(part) for part in parts if part is not None)

    def may_be(self, other: "Job") -> bool:
        return all(None in pair or pair[0] == pair[1] for pair in zip(self, other, strict=True))


def from_global_id(text: str) -> Job | None:
    if not (found := _ID.fullmatch(text.strip())) or (found[4] and not found[1]):
        return None
    return Job(int(found[2]), int(found[3] or 0), found[1], int(found[4]) if found[4] else None)


def parse(text: str, schedd: str | None) -> Job:
    job = from_global_id(text)
    if job is None:
        raise ConfigError(
            f"{text!r} is no job id. Give one as 123.0, or as ap1.example.org#123.0#1798899589."
        )
    if schedd and job.schedd not in (None, schedd):
        raise ConfigError(f"--schedd is {schedd}, but the job id names {job.schedd}.")
    return job._replace(schedd=job.schedd or schedd or None)


def distinct(jobs: Iterable[Job]) -> list[Job]:
    """Without those that may be another, of which more is known."""
    jobs = set(jobs)
    vague = {
        job for job in jobs for other in jobs if job.may_be(other) and other.count(None) < job.count(None)
    }
    return sorted(jobs - vague, key=lambda job: (job.schedd or "", job.submitted_seconds or 0))


def period(job: Job, namesakes: Iterable[Job]) -> tuple[int | None, int | None]:
    """When the id was this job's on its schedd. Most documents have no GlobalJobId to tell by."""
    if (own := job.submitted_seconds) is None:
        return None, None
    others = [other.submitted_seconds or own for other in namesakes if other.schedd == job.schedd]
    later = [seconds - _SLACK_SECONDS for seconds in others if seconds > own]
    return own - _SLACK_SECONDS if min(others, default=own) < own else None, min(later, default=None)
