"""Findings about the cluster. Refusals come from a proxy that applies the roles in deploy/roles/."""

import ssl
import time

import pytest
import trustme

from shipper.doctor import cluster as checks
from shipper.settings import Settings
from shipper.settings.attributes import Attributes
from tests.deploy.roles import Gate, Role
from tests.faults.site import job
from tests.lab.proxy import Proxy, items, page
from tests.outputs.receivers import http_reply, scripted


def problems(url, cluster, **settings):
    findings = checks.check(Settings(url=(url,), prefix=cluster.prefix, **settings), "ap1")
    return [f"{f.check}: {f.text} {f.fix}" for f in findings if f.level == "problem"]


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.url) as proxy:
        yield proxy


@pytest.fixture
def index(cluster, shipper):
    """This month's, with one job."""
    shipper("ship", "-", *cluster.flags, input=job(1, seconds=int(time.time())))
    return cluster.indices("jobs")[0]


def test_each_url_that_cannot_be_reached_is_named(doctor, cluster, free_port):
    down = f"http://127.0.0.1:{free_port()}"
    found = doctor("--url", down, *cluster.flags)
    assert found["problem"]["cluster"].startswith(f"{down} refused the connection")
    assert found["ok"]["cluster"].startswith(f"{cluster.url} is ")


def test_a_certificate_from_an_unknown_authority(cluster):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with scripted(b"") as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        [said] = problems(server.url.replace("http:", "https:"), cluster)
    assert "has a certificate that is not trusted" in said and "cluster.ca_file" in said


def test_a_server_that_is_no_search_engine(cluster):
    with scripted(http_reply(200, b"{}")) as server:
        assert problems(server.url, cluster) == [
            f"cluster: {server.url} is not OpenSearch or Elasticsearch. Correct url."
        ]


def test_missing_templates_and_a_missing_pin(cluster, shipper):
    [said] = problems(cluster.url, cluster)
    assert said.startswith("templates: ") and "jobs" in said and "Run `condor-shipper setup`" in said
    assert cluster.indices() == []
    shipper("setup", *cluster.flags)
    assert problems(cluster.url, cluster) == []
    [said] = problems(cluster.url, cluster, attributes=Attributes(pin={"Task": "num"}))
    assert "missing or out of date" in said


def test_missing_rights_and_a_blocked_index_are_told_apart_and_nothing_is_written(cluster, proxy, index):
    assert problems(proxy.url, cluster) == []
    assert cluster.ids() == cluster.ids("jobs") and len(cluster.ids()) == 1

    proxy.inject(Gate(Role("opensearch", "reader", cluster.prefix)), path="")
    said = "\n".join(problems(proxy.url, cluster))
    for deed in ("read index templates", "write", "look up jobs"):
        assert f"{deed}: no permissions for" in said
    assert "the agent's role from deploy/roles/" in said

    proxy.inject(items(403, "security_exception", "no permissions"))
    [said] = problems(proxy.url, cluster)
    assert said.startswith(f"rights: The account may not write to {index}")

    cluster.request("PUT", f"{index}/_settings", {"index.blocks.write": True})
    [said] = problems(cluster.url, cluster)
    assert f"{index} takes no documents" in said and "lift any block" in said


@pytest.mark.parametrize(("seconds", "words"), [(-600, "s ahead of the cluster's"), (600, "s behind the")])
def test_clock_skew(cluster, proxy, seconds, words):
    proxy.inject(page(200, b'[{"epoch":"%d"}]' % (time.time() + seconds)), path="_cat/health")
    [said] = [said for said in problems(proxy.url, cluster) if said.startswith("clock")]
    assert words in said and "chronyd" in said
