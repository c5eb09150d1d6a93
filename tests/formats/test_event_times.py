from datetime import datetime

import pytest

from tests.formats.event_reader import companion, convert, event, header, read, rejected


def times(*written, start="", **options):
    return [found["@timestamp"] for found in read(start + "".join(event(time=t) for t in written), **options)]


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def test_the_last_day_of_december_read_in_january_is_in_the_year_before():
    found = times("12/31 23:59:50", "01/01 00:00:05", zone="America/Chicago", modified="2027-01-01T06:01Z")
    assert found == ["2027-01-01T05:59:50Z", "2027-01-01T06:00:05Z"]


def test_writers_that_race_at_new_year_stay_seconds_apart():
    found = times("01/01 00:00:00", "12/31 23:59:59", "01/01 00:00:01")
    assert found == ["2027-01-01T00:00:00Z", "2026-12-31T23:59:59Z", "2027-01-01T00:00:01Z"]


def test_a_quiet_log_may_skip_most_of_a_year():
    found = times(
        "02/01 00:00:00", "12/01 00:00:00", "09/01 00:00:00", start=header(seconds("2020-02-01T00:00Z"))
    )
    assert [time[:7] for time in found] == ["2020-02", "2020-12", "2021-09"]


def test_the_29th_of_february_is_in_a_leap_year():
    assert times("02/29 12:00:00") == ["2024-02-29T12:00:00Z"]


@pytest.mark.parametrize("day", ["11/01", "2026-11-01"])
def test_the_repeated_autumn_hour_runs_on(day):
    written = [
        f"{day} {time}" for time in ("01:30:00", "01:59:59", "01:00:01", "01:59:58", "01:00:02", "01:30:00")
    ]
    found = times(*written, zone="America/Chicago")
    assert [time[11:19] for time in found] == [
        "06:30:00",
        "06:59:59",
        "07:00:01",
        "06:59:58",
        "07:00:02",
        "07:30:00",
    ]


def test_a_header_tells_that_its_file_began_in_the_repeated_hour():
    start = header(seconds("2026-11-01T07:20Z"))
    assert times("11/01 01:20:00", start=start, zone="America/Chicago") == ["2026-11-01T07:20:00Z"]


def test_utc_times_ignore_the_zone():
    found = times("2026-11-01 06:30:00Z", "11/01 07:30:00.250Z", zone="America/Chicago")
    assert found == ["2026-11-01T06:30:00Z", "2026-11-01T07:30:00.250000Z"]


OLD, NEW = event(time="12/31 23:59:50"), {"time": "01/01 00:00:05"}
ENDED = "Job terminated.\n\tJob terminated of its own accord at 2022-01-01T00:00:05Z with exit-code 0."


@pytest.mark.parametrize(
    "log",
    [
        header(seconds("2021-12-31T23:00Z"), time="03/05 10:00:00") + OLD + event(**NEW),
        OLD + event(**NEW) + companion(11, 'EventTime = "2022-01-01T00:00:05.123"', **NEW),
        OLD + event(5, ENDED, **NEW),
        OLD + event(time="2022-01-01 00:00:05"),
    ],
)
def test_a_file_that_tells_its_year_replays_the_same_whatever_its_mtime(log):
    original, copy = convert(log, modified="2022-01-01T00:01Z"), convert(log, modified="2031-07-01T00:00Z")
    assert original == copy
    assert [found.fields()["@timestamp"] for found in copy] == [
        "2021-12-31T23:59:50Z",
        "2022-01-01T00:00:05Z",
    ]
    assert {found.index for found in copy} == {"events-2021.12.27"}


def test_an_impossible_time_costs_only_its_event():
    converted = convert(event(time="13/45 25:00:00") + event(time="01/02 10:00:00"))
    assert [record.reason for record in rejected(converted)] == ["an event without a valid time or job id"]
    assert converted[1].fields()["@timestamp"] == "2027-01-02T10:00:00Z"
