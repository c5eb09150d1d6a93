import time

import pytest

from shipper.outputs import templates
from shipper.outputs.connection import Connection
from shipper.records import index_name
from shipper.settings import Settings


def install(cluster, prefix):
    settings = Settings(url=(cluster.url,), prefix=prefix)
    templates.ensure(Connection(settings), settings, ["jobs", "logs"])


def create(cluster, *names):
    names = [f"{cluster.prefix}-{name}" for name in names]
    for name in names:
        cluster.request("PUT", name)
    return names


@pytest.fixture
def prune(shipper, cluster, tmp_path):
    def prune(retention, *options, **expected):
        (tmp_path / "config.toml").write_text(f"[retention]\n{retention}\n")
        return shipper("prune", "--config", tmp_path / "config.toml", *cluster.flags, *options, **expected)

    return prune


def test_only_our_own_indices_go_and_only_when_their_whole_period_is_past(cluster, prune):
    kept = create(cluster, "jobs-2019.01")  # made before the templates, so by someone else
    install(cluster, cluster.prefix)
    install(cluster, f"{cluster.prefix}-jobs")
    partly_past = index_name("jobs", time.time() - 399 * 86400)
    kept += create(cluster, partly_past, "jobs-undated", "runs-2020.01", "jobs-2020.01-copy", "000001")
    kept += create(cluster, "jobs-jobs-2020.01")
    old = create(cluster, "jobs-2020.01", "logs-2020.01.06")
    cluster.request("POST", f"{old[1]}/_close")
    retention = "jobs_days = 400\nlogs_days = 7"

    assert prune("").stdout == "No index is past its retention.\n"
    assert prune(retention, "--dry-run").stdout == f"Would delete {old[0]}\nWould delete {old[1]}\n"
    assert cluster.indices() == sorted(kept + old)

    result = prune(retention, "--json").json()
    assert result == {"dry_run": False, "expired": old, "deleted": old, "failed": {}}
    assert cluster.indices() == sorted(kept)


def test_an_index_that_cannot_be_deleted_is_named_and_the_others_still_go(cluster, prune):
    install(cluster, cluster.prefix)
    locked, free = create(cluster, "logs-2020.01.06", "logs-2020.01.13")
    cluster.request("PUT", f"{locked}/_settings", {"index.blocks.read_only": True})
    try:
        result = prune("logs_days = 7", expect=1)
    finally:
        cluster.request("PUT", f"{locked}/_settings", {"index.blocks.read_only": False})
    assert result.stdout == f"Deleted {free}\n"
    assert f"Could not delete {locked}" in result.stderr


@pytest.mark.parametrize("retention", ["jobs_days = 0", "job_days = 30"])
def test_a_wrong_retention_is_refused_by_name(prune, retention):
    assert retention.split()[0] in prune(retention, expect=2).stderr
