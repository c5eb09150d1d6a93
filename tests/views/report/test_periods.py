from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from shipper.errors import ConfigError
from shipper.views.report import periods

NOW = datetime(2027, 3, 29, 9, 30, tzinfo=ZoneInfo("Europe/Paris"))  # the clocks went forward yesterday


@pytest.mark.parametrize(
    ("since", "until", "start", "end"),
    [
        (None, None, "2027-03-28 00:00", "2027-03-29 00:00"),
        ("today", None, "2027-03-29 00:00", "2027-03-29 09:30"),
        ("7d", "Today ", "2027-03-22 00:00", "2027-03-29 00:00"),
        ("last-month", "this-month", "2027-02-01 00:00", "2027-03-01 00:00"),
        ("2026-12", "2027-01-02 08:15", "2026-12-01 00:00", "2027-01-02 08:15"),
        (None, "2027-01-02T00:00:30Z", "2027-01-01 01:00:30", "2027-01-02 01:00:30"),
    ],
)
def test_times_are_read_in_the_zone_of_the_report(since, until, start, end):
    assert str(periods.parse(since, until, NOW)) == f"from {start} up to {end}, time zone Europe/Paris"


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("31/01/2027", None, "--since '31/01/2027' is not a time"),
        (None, "2027-02-30", "--until '2027-02-30' is not a time"),
        ("0001-01-01", None, "from 1970 to 2199"),
        ("2027-01-02", "2027-01-02", "--until is the first moment that is left out"),
    ],
)
def test_a_bad_period_is_explained(since, until, message):
    with pytest.raises(ConfigError, match=message):
        periods.parse(since, until, NOW)


def test_days_and_months_follow_the_local_calendar():
    def hours(since, until, step):
        return [(part.end - part.start) / 3600 for part in periods.parse(since, until, NOW).split(step)]

    assert hours("2027-03-27T12:00", None, "day") == [12, 23, 9.5]
    assert hours("2027-01-31", "2027-03-02", "month") == [24, 28 * 24, 24]
