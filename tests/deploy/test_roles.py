"""The commands do their work through a proxy that refuses whatever their role does not grant."""

import pytest

from shipper.records import PERIODS
from tests.deploy.roles import ENGINES, Gate, Role
from tests.faults.site import OLD, job
from tests.lab.proxy import Proxy


@pytest.fixture
def proxy(cluster, shipper):
    with Proxy(cluster.url) as proxy:
        shipper.env |= {"CONDOR_SHIPPER_URL": proxy.url, "CONDOR_SHIPPER_PREFIX": cluster.prefix}
        yield proxy


def act_as(name, proxy, cluster):
    gate = Gate(*(Role(engine, name, cluster.prefix) for engine in ENGINES))
    proxy.inject(gate, path="")
    return gate


def fields_in(mapping):
    return sum(
        1 + fields_in(inner) for inner in (mapping.get("properties", {}) | mapping.get("fields", {})).values()
    )


def test_the_agent_and_the_reader_have_what_they_need(proxy, cluster, shipper, samples):
    shipper("setup")
    history = ("--history", samples / "spool/history")
    agent = act_as("agent", proxy, cluster)
    shipper("doctor", *history)
    shipper("run", "--once", *history, "--event-log", samples / "log/EventLog")
    shipper(
        "ship", *(samples / name for name in ("spool/epoch_history", "log/startd_history", "log/SchedLog"))
    )
    shipper("verify", *history)
    assert cluster.count("jobs") == 127
    assert agent.refused == set()
    assert [role.unused for role in agent.roles] == [set(), set()]

    reader = act_as("reader", proxy, cluster)
    times = ("--since", "2027-01-01", "--until", "2027-01-03")
    assert "alice" in shipper("report", *times).stdout
    assert "ap1.example.org" in shipper("job", "1.0").stdout
    assert reader.refused == {"POST /INDEX/_refresh"}  # which `report` can do without


def test_the_administrator_has_what_setup_and_prune_need_and_no_more(proxy, cluster, shipper, tmp_path):
    admin = act_as("admin", proxy, cluster)
    shipper("setup")
    (tmp_path / "history").write_bytes(job(1, seconds=OLD))
    shipper("ship", tmp_path / "history", "--url", cluster.url)
    [index] = cluster.indices("jobs")
    mapping = cluster.request("GET", f"{index}/_mapping")[index]["mappings"]
    cluster.request("PUT", f"{index}/_settings", {"index.mapping.total_fields.limit": fields_in(mapping)})
    (tmp_path / "config.toml").write_text('attributes.pin.Task = "num"\nretention.jobs_days = 1\n')

    added = shipper("setup", "--json", "--config", tmp_path / "config.toml").json()["added"]
    assert added == {index: ["custom.num.task"]}
    assert shipper("prune", "--json", "--config", tmp_path / "config.toml").json()["deleted"] == [index]
    assert admin.refused == set()
    assert [role.unused for role in admin.roles] == [set(), set()]


@pytest.mark.parametrize("engine", ENGINES)
def test_only_the_administrator_deletes_and_only_the_agent_writes(engine):
    def may(api, index):
        roles = ("agent", "admin", "reader")
        return [name for name in roles if not Role(engine, name, "htcondor").lacks(api, [index])]

    for index in (f"htcondor-{kind}-2027.01" for kind in PERIODS):
        assert may("DELETE /INDEX", index) == ["admin"]
        assert may("POST /INDEX/_bulk", index) == ["agent"]
        assert "reader" in may("POST /INDEX/_search", index)
    assert may("PUT /_index_template/NAME", "") == ["admin"]
    for api in ("DELETE /INDEX", "POST /INDEX/_bulk", "POST /INDEX/_search"):
        assert may(api, "htcondor-000001") == []  # condor_adstash's
