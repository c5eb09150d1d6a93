from datetime import datetime

import pytest

from shipper.errors import ConfigError
from shipper.records import Rejected
from tests.formats.log_reader import converted, read


def times(*stamps, **options):
    text = "".join(f"{stamp} Failed {'x' * number}\n" for number, stamp in enumerate(stamps))
    return [fields["@timestamp"] for fields in sorted(read(text, **options), key=lambda f: f["Message"])]


@pytest.mark.parametrize(
    ("stamp", "time_format", "expected"),
    [
        ("01/02/27 14:00:05", None, "2027-01-02T13:00:05Z"),
        ("01/02/27 14:00:05.250", None, "2027-01-02T13:00:05.250000Z"),
        ("01/02/2027 14:00:05", None, "2027-01-02T13:00:05Z"),
        ("1798898405", None, "2027-01-02T14:00:05Z"),
        ("1798898405.250", None, "2027-01-02T14:00:05.250000Z"),
        ("2027-01-02 14:00:05 ", None, "2027-01-02T13:00:05Z"),
        ("2027-01-02T14:00:05-0600", None, "2027-01-02T20:00:05Z"),
        ("02/01/27 14:00:05.250", '"%d/%m/%y %H:%M:%S "', "2027-01-02T13:00:05.250000Z"),
        ("[Sat Jan  2 14:00:05 2027]", "[%a %b %e %T %Y]", "2027-01-02T13:00:05Z"),
        ("01/02/27 14:00:05", "%F %T", "2027-01-02T13:00:05Z"),
    ],
)
def test_each_form_of_time_is_read_in_the_hosts_zone(stamp, time_format, expected):
    assert times(stamp, zone="Europe/Paris", time_format=time_format) == [expected]


def test_a_time_with_no_year_crosses_new_year():
    found = times("12/31 23:59:59", "1/1 00:00:01", time_format="%m/%d %T", modified_seconds=1798898405)
    assert found == ["2026-12-31T23:59:59Z", "2027-01-01T00:00:01Z"]


def test_a_step_back_in_the_autumn_hour_is_its_second_pass_but_slight_disorder_is_not():
    stamps = [f"10/25/26 {time}" for time in ("02:30:01", "02:30:00", "02:10:00", "02:45:00", "03:00:00")]
    assert [time[11:19] for time in times(*stamps, zone="Europe/Paris")] == [
        "00:30:01",
        "00:30:00",
        "01:10:00",
        "01:45:00",
        "02:00:00",
    ]


def test_lines_that_are_left_out_still_show_the_step_back():
    text = "10/25/26 02:59:00 Fine\n10/25/26 02:01:00 Fine\n10/25/26 02:59:30 Failed\n"
    assert read(text, zone="Europe/Paris")[0]["@timestamp"] == "2026-10-25T01:59:30Z"


def test_a_file_that_is_opened_as_it_begins_in_the_second_pass_is_in_that_pass():
    now = datetime.fromisoformat("2026-10-25T01:10:02Z").timestamp()
    assert times("10/25/26 02:10:00", zone="Europe/Paris", modified_seconds=now) == ["2026-10-25T01:10:00Z"]


@pytest.mark.parametrize("before", ["", "01/02/27 14:00:00 Reconfiguring\n"])
@pytest.mark.parametrize("stamp", ["Jan 25 14:00:05", "25/01/27 14:00:05"])
def test_an_unknown_form_of_time_is_reported_once_with_the_setting_to_change(before, stamp):
    (rejected,) = converted(before + f"{stamp} Failed for bob\n" * 50)
    assert isinstance(rejected, Rejected)
    assert "logs.time_format" in rejected.reason
    assert rejected.text == stamp


def test_a_format_that_cannot_be_read_back_is_refused():
    with pytest.raises(ConfigError, match=r"logs\.time_format cannot hold %U"):
        converted("", time_format="%U %T")
