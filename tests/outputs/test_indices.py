from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper.outputs.indices import parse_index
from shipper.records import PERIODS, index_name
from shipper.settings.retention import Retention

KINDS = st.sampled_from(list(PERIODS))
MOMENTS = st.datetimes(datetime(2010, 1, 1), datetime(2099, 12, 1), timezones=st.just(UTC))


def index_of(kind, moment):
    return parse_index("p", f"p-{index_name(kind, moment.replace(microsecond=0).timestamp())}")


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("htcondor-jobs-2026.12", datetime(2027, 1, 1, tzinfo=UTC)),
        ("htcondor-slotruns-2028.02", datetime(2028, 3, 1, tzinfo=UTC)),
        ("htcondor-events-2026.12.28", datetime(2027, 1, 4, tzinfo=UTC)),
        ("htcondor-jobs-undated", None),
    ],
)
def test_a_name_gives_the_end_of_its_period(name, end):
    assert parse_index("htcondor", name).end == end


@pytest.mark.parametrize(
    "name",
    [
        "htcondor-000001",
        "htcondor-test-jobs-2020.01",
        "htcondor-jobs-jobs-2020.01",
        "htcondor-jobs-2020.01-copy",
        "htcondor-jobs-2020.13",
        "htcondor-jobs-2020.01.06",
        "htcondor-events-2020.01",
        "htcondor-events-2020.01.07",  # a Tuesday
        "htcondor-other-2020.01",
    ],
)
def test_a_name_that_we_never_write_is_not_ours(name):
    assert parse_index("htcondor", name) is None


@given(KINDS, MOMENTS, st.integers(1, 3000))
def test_retention_starts_with_the_index_that_holds_the_oldest_day_to_keep(kind, now, days):
    since = Retention(**{f"{kind}_days": days}).retained_since(kind, now)
    assert index_of(kind, since) == index_of(kind, now - timedelta(days=days))
    assert index_of(kind, since - timedelta(seconds=1)).end == since


def test_nothing_expires_by_default():
    assert {Retention().retained_since(kind, datetime.now(UTC)) for kind in PERIODS} == {None}


def test_a_year_needs_a_quarter_of_a_nodes_thousand_shards():
    days = [datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(365)]
    assert len({index_of(kind, day) for kind in PERIODS for day in days}) == 219
