from types import SimpleNamespace

import pytest

from shipper.documents.metrics import metric_document
from shipper.records import document, moment
from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.week import Week

MONDAY = 1798416000  # 2026-12-28T00:00:00Z, so that the week is in two months' indices


@pytest.fixture(scope="session")
def week(cluster_url, tmp_path_factory):
    """A small made-up week, in a history file and in the cluster. Tests only read it."""
    made, cluster = Week(MONDAY, scale=0.1, interval_seconds=3600), Cluster(cluster_url)
    shipper = Shipper(tmp_path_factory.mktemp("week"))
    add_rarities(made)
    miss_readings_and_add_a_pool(made)
    history = shipper.directory / "history"
    history.write_text(made.history())
    try:
        shipper("ship", history, *cluster.flags)
        made.index_documents(cluster)
        yield SimpleNamespace(start=made.start, end=made.end, ads=made.ads, cluster=cluster, history=history)
    finally:
        cluster.clean()


def miss_readings_and_add_a_pool(week):
    """The first pool is not read for 5 hours in 17. The second is read only for a day and a half."""

    def is_missed(each):
        of_pool = each.fields().get("name", "").startswith(("Cpus", "Memory", "Gpus", "Pool"))
        return of_pool and each.seconds // 3600 % 17 < 5

    week.documents = [each for each in week.documents if not is_missed(each)]
    for hour in range(30, 66):
        for name, value, labels in [
            ("CpusInUse", hour, {}),
            ("CpusNotInUse", 7, {}),
            ("CpusNotInUseByReason", 7, {"reason": "no_demand"}),
            ("PoolJobsByUser", hour, {"state": "running", "user": "alice@example.org"}),
        ]:
            about = {"pool": "annex.example.org", "interval_seconds": 3600, "labels": labels}
            week.documents.append(metric_document(name, week.start + hour * 3600, value=value, **about))


def add_rarities(week):
    """So that every panel has something to show."""
    noon, job = week.start + 43200, {"ScheddName": "ap1.example.org", "ClusterId": 7, "ProcId": 1}
    site = "MachineAttrGLIDEIN_ResourceName0"
    week.ads[-1] |= {"ClusterId": 7, "ProcId": 1, "MATCH_EXP_JOB_GLIDEIN_Site": "T2_Far"}
    week.ads[-2] |= {"ClusterId": 7, "ProcId": 2, "MATCH_EXP_JOBGLIDEIN_ResourceName": "campus"}
    del week.ads[-1][site], week.ads[-2][site]
    for kind, fields in {
        "events": {"EventTypeNumber": 7, "GlobalLog": True},
        "runs": {"Outcome": "evicted"},
        "transfers": {"Success": True},
        "logs": {
            "ScheddName": None,
            "Daemon": "gridmanager",
            "Level": "info",
            "Message": "Submitted",
            "Count": 1,
        },
    }.items():
        week.documents.append(document(kind, "one", noon, job | fields))

    def metric(name, value, schedd, labels=(), **more):
        about = {"pool": "cm.example.org", "interval_seconds": 3600, "labels": dict(labels, schedd=schedd)}
        return metric_document(name, noon, value=value, **about, **more)

    gap = {"text": "rotated away", "gap_start": moment(noon - 600), "gap_end": moment(noon)}
    week.documents += [
        metric("ScheddListed", 1, "bare.example.org"),
        metric("AgentVerifyMissing", 3, "ap3.example.org"),
        metric("AgentDeadLetters", 2, "ap3.example.org"),
        metric("AgentGap", 600, "ap3.example.org", {"source": "history"}, **gap),
    ]
