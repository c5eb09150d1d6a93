"""Fixtures that give tests real servers. docs/development.md has the variables that steer them.

Each run starts a private OpenSearch. While developing, keep one running and save that wait:
`SHIPPER_TEST_URL=http://127.0.0.1:9200 pytest ...`. Tests touch only indices under a prefix of their own.
"""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import machine
from tests.lab.client import Cluster
from tests.lab.command import Shipper
from tests.lab.opensearch import Node
from tests.lab.pool import Pool

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster: uses the search cluster (set automatically)")
    # Like Ctrl-C, so that fixtures end their servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_itemcollected(item):
    if "cluster_url" in item.fixturenames:
        item.add_marker("cluster")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that needs what this machine cannot provide is skipped, with the reason. In CI nothing skips."""
    report = yield
    if os.environ.get("CI", "").lower() in ("true", "1"):
        if report.skipped:
            report.outcome, report.longrepr = "failed", f"skipped, which CI does not allow: {report.longrepr}"
    elif call.excinfo and call.excinfo.errisinstance(machine.Unavailable):
        report.outcome, report.longrepr = (
            "skipped",
            (str(item.path), item.location[1], str(call.excinfo.value)),
        )
    return report


@pytest.fixture(scope="session")
def cluster_url():
    if url := os.environ.get("SHIPPER_TEST_URL"):
        yield url.rstrip("/")
    else:
        with Node() as node:
            yield node.url


@pytest.fixture
def cluster(cluster_url):
    """A prefix of this test's own: `shipper("ship", file, *cluster.flags)`, then `cluster.count("jobs")`."""
    cluster = Cluster(cluster_url)
    yield cluster
    cluster.clean()


@pytest.fixture(scope="session")
def pool():
    """A pool that all tests share. A test that stops or reconfigures daemons makes its own `Pool`."""
    with Pool() as pool:
        yield pool


@pytest.fixture
def shipper(tmp_path_factory):
    """`shipper("status", "--json").json()` in the foreground, or `agent = shipper.start("run", ...)`."""
    shipper = Shipper(tmp_path_factory.mktemp("shipper"))
    yield shipper
    shipper.close()
    for agent in shipper.agents:  # pytest shows this after a failure.
        print(f"--- {agent.log_file.name} ---\n{agent.log[-5000:]}")


@pytest.fixture(scope="session")
def samples():
    return machine.SAMPLES


@pytest.fixture(scope="session")
def wait_for():
    """`wait_for(lambda: cluster.count("jobs") == 127)` returns the first true result."""
    return machine.wait_for


@pytest.fixture(scope="session")
def free_port():
    """`free_port()` gives another loopback port at each call."""
    return machine.free_port


@pytest.fixture(scope="session")
def needs_program():
    """`needs_program("nginx")` gives the program's path, or skips the test."""
    return machine.program
