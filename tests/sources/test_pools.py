import pytest

from shipper.errors import ConfigError
from shipper.settings import Settings
from shipper.settings.pool import Pool
from shipper.settings.sources import Sources
from shipper.sources import pools

SCHEDD = {"DAEMON_LIST": "MASTER, SCHEDD", "COLLECTOR_HOST": "cm2.example.org, CM1.example.org:9618"}
MANAGER = SCHEDD | {"DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR"}


@pytest.mark.parametrize(
    ("condor", "named", "expected"),
    [
        (SCHEDD, (), {}),
        (MANAGER, (), {"cm1.example.org": ["cm2.example.org", "CM1.example.org:9618"]}),
        (SCHEDD, ("cm2.example.org",), {"cm1.example.org": ["cm2.example.org"]}),
        (
            SCHEDD,
            ("cm2.example.org", "cm1.example.org"),
            {"cm1.example.org": ["cm2.example.org", "cm1.example.org"]},
        ),
        ({}, ("b,a", "far/c:9619"), {"a": ["b", "a"], "far": ["c:9619"]}),
        (MANAGER | {"MONITOR_MULTIPLE_COLLECTORS": "x/a:1, y/b"}, (), {"x": ["a:1"], "y": ["b"]}),
    ],
)
def test_which_pools_an_agent_reports(condor, named, expected):
    assert pools.reported(Settings(pool=Pool(collectors=named)), condor) == expected


@pytest.mark.parametrize(
    ("asked", "its_collector_host", "expected"),
    [
        ("192.0.2.1", "cm2.example.org, cm1.example.org:9618", "cm1.example.org"),
        ("alias:9619", "ce.example.org:9619", "ce.example.org:9619"),
        ("cm.example.org:10000", "cm.example.org", ""),
        ("cm.example.org", "condor", ""),
        ("cm.example.org", "127.0.0.1", ""),
    ],
)
def test_a_pool_takes_its_collectors_name_for_it_unless_others_could_share_that(
    asked, its_collector_host, expected
):
    assert pools.shared_name(asked, its_collector_host) == expected


def test_without_discovery_a_central_manager_reports_nothing():
    assert pools.reported(Settings(sources=Sources(discover=False)), MANAGER) == {}


@pytest.mark.parametrize("entry", ["", "name/", "http://cm:9618"])
def test_what_is_no_collector_is_refused(entry):
    with pytest.raises(ConfigError, match="Write a collector as host"):
        pools.reported(Settings(pool=Pool(collectors=(entry,))), {})
