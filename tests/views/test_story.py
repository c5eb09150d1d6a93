from collections import defaultdict

import pytest

from shipper.views.story.phrases import duration
from shipper.views.story.summary import why_not_running
from shipper.views.story.timeline import timeline

NOON = {"@timestamp": "2027-01-02T12:00:00Z"}


def steps(ad=None, **found):
    return [(step.what, step.detail) for step in timeline(defaultdict(list, found), ad or {})]


def test_twins_in_the_global_log_both_count_but_their_copies_do_not():
    suspended = NOON | {"EventTypeNumber": 10}
    in_global = [suspended | {"GlobalLog": True, "Position": position} for position in (1, 2)]
    assert steps(events=[*in_global, suspended, suspended]) == [("suspended", ""), ("suspended", "")]
    assert steps(events=[suspended, suspended]) == [("suspended", "")]


def test_with_no_event_log_the_jobs_ad_tells_the_story():
    job = NOON | {
        "Owner": "bob",
        "QDate": 1798891000,
        "JobCurrentStartDate": 1798891100,
        "LastRemoteHost": "s@h",
    }
    job |= {"Outcome": "failed", "ExitBySignal": True, "ExitSignal": 9}
    assert steps(job, jobs=[job]) == [
        ("submitted", "by bob"),
        ("started", "on s@h"),
        ("finished", "failed, signal 9"),
    ]


def test_a_failed_transfer_names_its_server_and_error():
    attempt = NOON | {
        "Direction": "input",
        "Url": "osdf:///{a}",
        "Bytes": 1500,
        "Endpoint": "cache1",
        "Error": "404",
    }
    assert steps(transfers=[attempt]) == [
        ("transfer failed", "input osdf:///{a}, 1,500 bytes, from cache1, 404")
    ]


@pytest.mark.parametrize(
    "counts, reason",
    [
        ((0, 0, 0, 0), "The pool has no slots."),
        ((9, 0, 0, 0), "Each of its requirements is met by some slot, but no slot meets them all."),
        ((9, 5, 0, 0), "The slots that it could use refuse it by their START expression."),
        ((9, 5, 4, 0), "The slots that it could use are busy."),
        ((9, 5, 4, 1), "Slots are free, so it waits for the negotiator"),
    ],
)
def test_an_idle_job_is_told_the_first_thing_that_it_lacks(counts, reason):
    slots = dict(zip(("total", "satisfy", "accept", "free"), counts, strict=True)) | {"clauses": []}
    assert why_not_running({"JobStatus": 1, "JobUniverse": 5, "slots": slots}).startswith(reason)


@pytest.mark.parametrize("seconds, text", [(0, "0 s"), (97, "1 min 37 s"), (3605, "1 h"), (90061, "1 d 1 h")])
def test_a_duration_has_its_two_largest_units(seconds, text):
    assert duration(seconds) == text
