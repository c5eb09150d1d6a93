import pytest

from tests.faults.site import Site
from tests.lab.client import Cluster
from tests.lab.opensearch import Node
from tests.lab.proxy import Proxy


@pytest.fixture
def site(cluster, shipper):
    with Proxy(cluster.url) as proxy:
        yield Site(shipper, cluster, proxy)
        shipper.close()


@pytest.fixture(scope="session")
def node():
    """For tests that restart or reconfigure a server. It refuses requests of more than a megabyte."""
    with Node(heap_mb=512, settings={"http.max_content_length": "1mb"}) as node:
        yield node


@pytest.fixture
def private_site(node, shipper):
    cluster = Cluster(node.url)
    with Proxy(node.url) as proxy:
        yield Site(shipper, cluster, proxy)
        shipper.close()
    cluster.clean()
