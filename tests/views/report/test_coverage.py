from datetime import UTC

from shipper.documents.metrics import metric_document
from shipper.outputs.cluster import Cluster
from shipper.records import document, moment
from shipper.settings import Settings
from shipper.views.report.cluster import ClusterStore
from shipper.views.report.periods import Period

START, HOUR = 1795996800, 3600  # 2026-11-30


def metric(schedd, name, hours, value=1, source=None, **more):
    labels = {"schedd": schedd} | ({"source": source} if source else {})
    return metric_document(
        name, START + hours * HOUR, pool="cm", interval_seconds=60, value=value, labels=labels, **more
    )


def beat(schedd, hours, lag_hours=0):
    return [
        metric(schedd, "AgentHeartbeat", hours),
        metric(schedd, "AgentLagSeconds", hours, lag_hours * HOUR),
    ]


def gap(schedd, start, end):
    bounds = {"gap_start": moment(START + start * HOUR), "gap_end": moment(START + end * HOUR)}
    return [
        metric(schedd, "AgentGap", end, source="history", text="rotated away", **bounds),
        *beat(schedd, 40),
    ]


def test_each_schedd_whose_jobs_may_be_missing_from_the_day_is_named(cluster):
    documents = [
        document("jobs", "1", START, {}),
        *beat("healthy", 30),
        metric("healthy", "ScheddListed", 5),
        metric("bare", "ScheddListed", 5),
        metric("gone", "ScheddListed", 0, value=0),
        *beat("silent", 10),
        *beat("silent-after", 25),
        *beat("retired", -24 * 30),
        *beat("behind", 30, lag_hours=8),
        *beat("behind-after", 30, lag_hours=2),
        *beat("recovered", 12, lag_hours=3),
        *beat("recovered", 30),
        *beat("short", 30),
        metric("short", "AgentVerifyMissing", 30, 7),
        *gap("gap", 20, 26),
        *gap("gap-before", -5, -1),
        *gap("gap-after", 25, 26),
    ]
    settings = Settings(url=(cluster.url,), prefix=cluster.prefix)
    output = Cluster(None, settings)
    for index in {each.index for each in documents}:
        output.send([each for each in documents if each.index == index])
    cluster.refresh()
    assert ClusterStore(settings).caveats(Period(START, START + 24 * HOUR, UTC)) == [
        "bare is listed by the collector but has no agent, so its jobs may be missing.",
        "behind lags: its records since 2026-11-30 22:00 have not all arrived.",
        "gap has a gap in history, from 2026-11-30 20:00 to 2026-12-01 02:00: rotated away",
        "recovered lagged by up to 3 h, and has caught up.",
        "short found jobs missing from the index at its last check: 7.",
        "silent has been silent since 2026-11-30 10:00, so its later jobs may be missing.",
    ]
