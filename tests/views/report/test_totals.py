import statistics
from collections import defaultdict
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper.settings import Settings
from shipper.sources.files import documents_of
from shipper.views.report import totals
from shipper.views.report.cluster import ClusterStore
from shipper.views.report.columns import KEYS
from shipper.views.report.files import FileStore
from shipper.views.report.periods import Period


@pytest.fixture(scope="module")
def stores(week):
    settings = Settings(url=(week.cluster.url,), prefix=week.cluster.prefix, schedd="ap1.example.org")
    return ClusterStore(settings), FileStore("history", documents_of([week.history] * 2, settings))


def by_hand(ads):
    def hours(seconds, keep=ads):
        return sum(ad["RequestCpus"] * seconds(ad) for ad in keep) / 3600

    def last(ad):
        return ad["LastRemoteWallClockTime"]

    times = sorted(ad["RemoteWallClockTime"] for ad in ads if ad["JobStatus"] == 4)
    exact = {
        "jobs": len(ads),
        "starts": sum(ad["NumJobStarts"] for ad in ads),
        "restarted_jobs": sum(ad["NumJobStarts"] > 1 for ad in ads),
        "short_jobs": sum(seconds < 60 for seconds in times),
        "core_hours": hours(lambda ad: ad["RemoteWallClockTime"]),
        "good_core_hours": hours(last, [ad for ad in ads if ad.get("ExitCode") == 0]),
        "evicted_core_hours": hours(lambda ad: ad["RemoteWallClockTime"] - last(ad)),
        "failed_core_hours": hours(last, [ad for ad in ads if ad.get("ExitCode") != 0]),
        "removed_core_hours": hours(last, [ad for ad in ads if ad["JobStatus"] == 3]),
        "gpu_hours": sum(ad["RequestGpus"] * ad["RemoteWallClockTime"] for ad in ads) / 3600,
        "cpu_efficiency": sum(ad["RemoteUserCpu"] for ad in ads) / 3600 / hours(last),
        "memory_efficiency": sum(ad["MemoryUsage"] * last(ad) for ad in ads)
        / sum(ad["RequestMemory"] * last(ad) for ad in ads),
        "run_max_seconds": times[-1],
    }
    moments = {"run_mean_seconds": statistics.mean(times), "run_deviation_seconds": statistics.pstdev(times)}
    quartiles = {
        f"run_{name}_seconds": times[(len(times) * at + 3) // 4 - 1]
        for at, name in enumerate(["q1", "median", "q3"], 1)
    }
    return (
        {name: pytest.approx(value, abs=1e-6) for name, value in exact.items()}
        | {name: pytest.approx(value, abs=0.051) for name, value in moments.items()}
        | {name: pytest.approx(value, rel=0.001) for name, value in quartiles.items()}
    )


def test_every_column_is_what_the_ads_give(week, stores):
    ads = [ad for ad in week.ads if week.start <= ad["EnteredCurrentStatus"] < week.end]
    by_user = defaultdict(list)
    for ad in ads:
        by_user[ad["Owner"]].append(ad)
    for store in stores:
        report = totals.build(store, Period(week.start, week.end, UTC), ["user"], spread=False)
        assert report.total == by_hand(ads)
        assert {row.pop("user"): row for row in report.rows} == {
            u: by_hand(own) for u, own in by_user.items()
        }


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("by", [*KEYS, "month", "day user", "site schedd"])
def test_the_cluster_and_the_files_agree_and_rows_add_up(week, stores, by, spread):
    period = Period(week.start + 5000, week.end - 40000, ZoneInfo("Asia/Kolkata"))
    cluster, files = (totals.build(store, period, by.split(), spread) for store in stores)
    for asked, read in zip([*cluster.rows, cluster.total], [*files.rows, files.total], strict=True):
        for name, value in read.items():
            last_digit = 0.11 if name.endswith("seconds") else 2e-6
            assert asked[name] == (pytest.approx(value, abs=last_digit) if type(value) is float else value)
    for name in ("jobs", "core_hours", "evicted_core_hours", "gpu_hours"):
        assert sum(row[name] for row in cluster.rows) == pytest.approx(files.total[name], abs=1e-4)


@pytest.mark.parametrize("jobs_worth_a_histogram", [0, 10**6])
@pytest.mark.parametrize("by", ["site", "user site"])
def test_rows_are_the_same_when_asked_for_in_slices(week, stores, monkeypatch, by, jobs_worth_a_histogram):
    arguments = stores[0], Period(week.start, week.end, UTC), by.split(), False
    at_once = totals.build(*arguments).rows
    monkeypatch.setattr("shipper.views.report.cluster._SLICE_GROUPS", 2)
    monkeypatch.setattr("shipper.views.report.cluster._JOBS_WORTH_A_HISTOGRAM", jobs_worth_a_histogram)
    assert totals.build(*arguments).rows == [pytest.approx(row, abs=0.11) for row in at_once]


def test_a_site_is_the_first_of_its_attributes_that_a_job_has(week, stores):
    report = totals.build(stores[0], Period(week.start, week.end, UTC), ["site"], spread=False)
    assert {row["site"] for row in report.rows} == {"campus", "north-dc", "physics-t2", "cloud", "T2_Far"}


@pytest.mark.parametrize(
    ("edge", "latest", "wall", "last_run", "share"),
    [
        (125, 100, 100, 100, 0.25),
        (150, 100, 20, 20, 1),  # held after its run, and removed later
        (125, None, 100, None, 0.25),
        (170, 170, 40, 30, 0.25),
        (185, 170, 40, None, 0.625),
        (150, 100, 0, 0, 0),
    ],
)
def test_the_share_of_a_job_from_100_to_200_that_ran_before_a_moment(edge, latest, wall, last_run, share):
    assert totals.share_before(edge, 100, latest, 200, wall, last_run) == share


@given(st.lists(st.integers(100, 200), min_size=2, max_size=2), *[st.none() | st.integers(-10, 300)] * 3)
def test_the_share_only_grows_and_stays_a_share(edges, latest, wall, last_run):
    earlier, later = (totals.share_before(edge, 100, latest, 200, wall, last_run) for edge in sorted(edges))
    assert 0 <= earlier <= later <= 1
