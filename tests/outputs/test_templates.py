"""Installing templates in a real cluster."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

from shipper.errors import OutputError
from shipper.outputs import templates
from shipper.outputs.connection import ClusterError, Connection
from shipper.settings import Settings
from shipper.settings.attributes import Attributes

JOBS = templates.shipped()["jobs"]


class Restricted(Connection):
    """An account that may use only some methods."""

    def __init__(self, settings, *methods):
        super().__init__(settings)
        self.methods, self.requests = methods, 0

    def request(self, method, *arguments, **options):
        self.requests += 1
        if method not in self.methods:
            raise ClusterError("HTTP 403: no permissions", 403, "security_exception", "no permissions")
        return super().request(method, *arguments, **options)


def settings_of(cluster, suffix="", **pin):
    return Settings(url=(cluster.url,), prefix=cluster.prefix + suffix, attributes=Attributes(pin=pin))


def ensure(cluster, suffix="", **pin):
    settings = settings_of(cluster, suffix, **pin)
    templates.ensure(Connection(settings), settings, ["jobs"])
    return settings


def new_index(cluster, name="jobs-2027.01"):
    cluster.request("PUT", name := f"{cluster.prefix}-{name}")
    return cluster.request("GET", name, flat_settings=True)[name]


def pins_of(index):
    groups = index["mappings"]["properties"]["custom"]["properties"]
    return {f"{group}.{name}" for group in groups for name in groups[group].get("properties", {})}


def next_release():
    jobs = copy.deepcopy(JOBS)
    jobs["version"] += 1
    jobs["template"]["mappings"]["properties"]["FromTheFuture"] = {"type": "long"}
    return {"jobs": jobs}


def test_twenty_agents_race_and_every_pin_survives(cluster):
    with ThreadPoolExecutor(20) as agents:
        list(agents.map(lambda number: ensure(cluster, **{f"Site{number % 5}": "num"}), range(20)))
    index = new_index(cluster)
    assert pins_of(index) == {"num.site0", "num.site1", "num.site2", "num.site3", "num.site4"}
    assert index["settings"]["index.number_of_shards"] == "1"
    assert index["settings"]["index.auto_expand_replicas"] == "0-1"


def test_an_upgrade_keeps_pins_and_an_older_agent_adds_its_own_without_a_downgrade(cluster, monkeypatch):
    ensure(cluster, Before="str")
    with monkeypatch.context() as newer:
        newer.setattr(templates, "shipped", next_release)
        ensure(cluster)
    ensure(cluster, Before="bool", **{"Task.ID": "num"})
    index = new_index(cluster, "runs-undated")
    assert index["mappings"]["properties"]["FromTheFuture"] == {"type": "long"}
    assert pins_of(index) == {"str.before", "bool.before", "num.task_id"}


def test_the_sites_component_is_kept_and_wins(cluster):
    site = {"number_of_shards": 2, "number_of_replicas": 0, "codec": "default"}
    cluster.request("PUT", f"_component_template/{cluster.prefix}-site", {"template": {"settings": site}})
    ensure(cluster)
    settings = new_index(cluster)["settings"]
    assert (settings["index.number_of_shards"], settings["index.codec"]) == ("2", "default")
    assert "index.auto_expand_replicas" not in settings


def test_a_deleted_template_is_installed_again(cluster):
    ensure(cluster)
    cluster.request("DELETE", f"_index_template/{cluster.prefix}-*")
    ensure(cluster)
    assert new_index(cluster)["mappings"]["properties"]["ClusterId"] == {"type": "long"}


def test_prefixes_that_start_alike_share_neither_templates_nor_searches(cluster):
    suffixes = {"": "a", "-test": "b", "-jobs": "c", "-jobs-2027": "d"}
    settings = {suffix: ensure(cluster, suffix, **{pin: "num"}) for suffix, pin in suffixes.items()}
    for suffix, pin in suffixes.items():
        assert pins_of(new_index(cluster, f"{suffix}-jobs-2027.01"[1:])) == {f"num.{pin}"}
    for suffix, own in settings.items():
        found = cluster.request("GET", f"{templates.index_pattern(own, 'jobs')}/_alias")
        assert list(found) == [f"{cluster.prefix}{suffix}-jobs-2027.01"]


@pytest.mark.parametrize("methods", [(), ("GET",)])
def test_an_account_without_rights_is_told_to_run_setup(cluster, methods):
    settings = settings_of(cluster)
    with pytest.raises(OutputError, match="Run `condor-shipper setup` as an administrator"):
        templates.ensure(Restricted(settings, *methods), settings)


def test_after_setup_one_read_is_enough(cluster):
    settings = ensure(cluster, TaskId="num")
    reader = Restricted(settings, "GET")
    templates.ensure(reader, settings, ["jobs", "runs"])
    assert reader.requests == 1


def test_a_strangers_template_under_our_name_is_named_and_kept(cluster, monkeypatch):
    monkeypatch.setattr(templates, "_MOST_ROUNDS", 2)
    name = f"{cluster.prefix}-jobs-v{JOBS['version']}.0"
    cluster.request("PUT", f"_index_template/{name}", {"index_patterns": [f"{cluster.prefix}-other"]})
    with pytest.raises(OutputError, match=f"{name} exists, but is not condor-shipper's"):
        ensure(cluster)
