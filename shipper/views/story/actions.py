"""Which of the audit log's actions on many jobs at once reached this one. The log does not say."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from shipper.views.story.documents import Fields, seconds_of
from shipper.views.story.identity import Job

DELAY_SECONDS = 60  # between an action and the job's record of it

_ACTIONS = {9: "remove", 12: "hold", 13: "release"}
_BY_USER = re.compile(r"\(by user ([^@)]+)[^()]*\)$")


class Effect(NamedTuple):
    """What the job's own records say that a user did to it."""

    seconds: int
    action: str
    user: str


def until_the_end(lines: list[Fields], job: Job, finished: list[Fields]) -> list[Fields]:
    """Without what was done to its cluster after it had left the queue."""
    end = max(map(seconds_of, finished), default=float("inf"))
    return [line for line in lines if job.id in line["JobIds"] or int(seconds_of(line)) <= end]


def effects(found: Mapping[str, list[Fields]]) -> list[Effect]:
    # A running job's removal is an event only once the job has stopped, so the ad's time is better.
    told = [
        (job["EnteredCurrentStatus"], "remove", job["RemoveReason"])
        for job in found["jobs"]
        if "EnteredCurrentStatus" in job and "RemoveReason" in job
    ]
    actions = {number: action for number, action in _ACTIONS.items() if not (told and action == "remove")}
    for event in found["events"]:
        if action := actions.get(event["EventTypeNumber"]):
            told.append((seconds_of(event), action, event.get("HoldReason") or event.get("Reason", "")))
    return [Effect(int(at), action, by[1]) for at, action, reason in told if (by := _BY_USER.search(reason))]


def causes(effects: list[Effect], own: list[Fields], unaimed: list[Fields]) -> list[Fields]:
    """Those of the `unaimed` actions that were the last of their kind and user before an effect."""
    lines = [*unaimed, *own]  # within a second, one that names the job wins
    done: dict[tuple[str | None, ...], dict[int, int]] = defaultdict(dict)
    for at, line in enumerate(lines):
        if line.get("Finished"):
            done[line.get("Action"), line.get("Owner")][int(seconds_of(line))] = at
    chosen = set()
    for seconds, action, user in effects:
        by_second = done[action, user]
        chosen.update(
            [by_second[at] for at in range(seconds - DELAY_SECONDS, seconds + 1) if at in by_second][-1:]
        )
    return [line for at, line in enumerate(unaimed) if at in chosen]
