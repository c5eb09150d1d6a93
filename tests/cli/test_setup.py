import copy

from shipper.outputs import templates
from shipper.outputs.connection import Connection
from shipper.records import PERIODS
from shipper.settings import Settings


def install_earlier_release(cluster, monkeypatch):
    jobs = copy.deepcopy(templates.shipped()["jobs"])
    jobs["version"] -= 1
    properties = jobs["template"]["mappings"]["properties"]
    del properties["HoldReason"], properties["usage"]["properties"]["gpus"]
    monkeypatch.setattr(templates, "shipped", lambda: {"jobs": jobs})
    settings = Settings(url=(cluster.url,), prefix=cluster.prefix)
    templates.ensure(Connection(settings), settings)


def field_count(mapping):
    inner = [*mapping.get("properties", {}).values(), *mapping.get("fields", {}).values()]
    return len(inner) + sum(map(field_count, inner))


def test_setup_installs_a_template_for_every_kind_and_can_be_repeated(shipper, cluster):
    result = shipper("setup", "--json", *cluster.flags).json()
    assert set(result["templates"]) == set(PERIODS)
    installed = cluster.request("GET", f"_index_template/{cluster.prefix}-*")["index_templates"]
    names = sorted(template["name"] for template in installed)
    assert shipper("setup", *cluster.flags).stdout == f"Templates in force: {', '.join(names)}\n"
    assert cluster.indices() == []


def test_setup_after_an_upgrade_adds_fields_and_pins_and_changes_nothing_else(
    shipper, cluster, monkeypatch, tmp_path
):
    site = f"_component_template/{cluster.prefix}-site"
    cluster.request("PUT", site, {"template": {"settings": {"refresh_interval": "7s"}}})
    install_earlier_release(cluster, monkeypatch)
    archived, full, current = (f"{cluster.prefix}-jobs-{date}" for date in ("2020.01", "2026.12", "2027.01"))
    for index in (archived, full, current):
        cluster.request("POST", f"{index}/_doc", {"custom": {"num": {"seen": 1}}})
    cluster.request("PUT", f"{archived}/_settings", {"index.blocks.read_only": True})
    limit = field_count(cluster.request("GET", f"{full}/_mapping")[full]["mappings"])
    cluster.request("PUT", f"{full}/_settings", {"index.mapping.total_fields.limit": limit})
    (tmp_path / "config.toml").write_text('[attributes.pin]\nSeen = "num"\nRack = "str"\n')
    before = cluster.request("GET", site)

    try:
        result = shipper("setup", "--json", "--config", tmp_path / "config.toml", *cluster.flags).json()
    finally:
        cluster.request("PUT", f"{archived}/_settings", {"index.blocks.read_only": False})

    added = {index: sorted(names) for index, names in result["added"].items()}
    assert added == {index: ["HoldReason", "custom.str.rack", "usage.gpus"] for index in (full, current)}
    assert cluster.request("GET", site) == before
    job = {"HoldReason": "Disk full", "custom": {"str": {"rack": "r7", "unpinned": "x"}, "num": {"seen": 2}}}
    cluster.request("POST", f"{current}/_doc", job)
    query = "HoldReason:disk AND custom.str.rack:r7 AND custom.str.unpinned:x AND custom.num.seen:2"
    assert cluster.count("jobs", {"query_string": {"query": query}}) == 1


def test_a_bad_dashboards_url_is_refused_by_name_before_anything_is_installed(shipper, cluster):
    result = shipper("setup", *cluster.flags, "--dashboards-url", "127.0.0.1:5601", expect=2)
    assert "--dashboards-url must start with https://" in result.stderr
    settings = Settings(url=(cluster.url,), prefix=cluster.prefix)
    assert templates.in_force(Connection(settings), settings) == {}
