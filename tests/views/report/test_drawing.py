from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from shipper.views.dashboards.panels import PALETTE, Chart
from shipper.views.measures import count
from shipper.views.report import drawing
from shipper.views.report.periods import Period
from shipper.views.report.wording import figure

PERIOD = Period(0, 4 * 3600, UTC)
HOURS = drawing.Timeline(PERIOD, PERIOD.split(3600), "an hour")


def plot(style, **series):
    return drawing.plot(Chart("", "jobs", style, (count(""),)), series, HOURS, drawing.Colours())


def test_areas_are_stacked_under_a_round_top():
    drawn = plot("areas", a=[30, None, 0, 0], b=[15, 0, 0, 50])
    assert [label for _, label in drawn.grid] == ["0", "10", "20", "30", "40", "50"]
    assert [path for *_, path in drawn.series] == [
        "M0.00 100.00v-60.00H25.00v60.00z",
        "M0.00 40.00v-30.00H25.00v30.00zM75.00 100.00v-100.00H100.00v100.00z",
    ]


def test_a_line_breaks_where_there_is_no_value():
    assert plot("lines", a=[5, 0, None, 1]).series[0][2] == "M12.50 0.00L37.50 100.00M75.0 80.00H100.0"


def test_a_user_keeps_a_colour_from_chart_to_chart():
    colours = drawing.Colours()
    assert colours.of(["alice", "bob"]) == [PALETTE[0], PALETTE[1]]
    assert colours.of(["carol", "bob@example.org", "alice"]) == [PALETTE[2], PALETTE[1], PALETTE[0]]


def test_buckets_start_again_at_midnight_after_the_clocks_change():
    period = Period(1806102000, 1806102000 + 95 * 3600, ZoneInfo("Europe/Paris"))
    assert [label for _, label in drawing.Timeline.of(period).ticks()] == [
        "27 Mar",
        "28 Mar",
        "29 Mar",
        "30 Mar",
    ]


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (152003.1, "hours", "152,003"),
        (0.01, "hours", "<0.1"),
        (0.081, "fraction", "8.1%"),
        (5400, "seconds", "1.5 h"),
        (49152, "mib", "48 GiB"),
        (3 * 2**20, "mib_hours", "3 TiB h"),
    ],
)
def test_figures_are_written_in_a_unit_that_suits_them(value, unit, text):
    assert figure(value, unit) == text
