"""How one batch fares. tests/faults/test_replies.py has the same through the agent."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shipper import config
from shipper.errors import OutputError
from shipper.outputs.cluster import Cluster
from shipper.outputs.output import Receipt
from shipper.records import Document
from tests.lab import proxy as faults

INDEX = "jobs-2027.01"


def job(id, **fields):
    return Document(INDEX, str(id), json.dumps(fields, separators=(",", ":")).encode())


@pytest.fixture
def proxy(cluster):
    with faults.Proxy(cluster.url) as proxy:
        yield proxy


@pytest.fixture
def output(cluster, proxy):
    settings = config.load(url=[proxy.url], prefix=cluster.prefix, cluster__timeout_seconds=5)
    with closing(Cluster(None, settings)) as output:
        yield output


def test_only_an_item_that_is_at_fault_is_refused(output, proxy):
    waits = [
        (429, "es_rejected_execution_exception", "rejected execution"),
        (429, "circuit_breaking_exception", "[parent] Data too large"),
        (429, "cluster_block_exception", "disk usage exceeded flood-stage watermark"),
        (403, "cluster_block_exception", "[FORBIDDEN/8/index write (api)]"),
        (401, "security_exception", "unable to authenticate"),
        (404, "index_not_found_exception", "no such index"),
        (409, "version_conflict_engine_exception", "version conflict"),
        (500, "null_pointer_exception", "null"),
        (
            400,
            "illegal_argument_exception",
            "Validation Failed: 1: has [1000]/[1000] maximum normal shards open",
        ),
        (400, "illegal_argument_exception", "pipeline with id [site] does not exist"),
        (400, "illegal_argument_exception", "no write index is defined for alias [a]"),
        (400, "illegal_argument_exception", "only write ops with op_type create are allowed in data streams"),
        (400, "routing_missing_exception", "routing is required"),
    ]
    for status, type, reason in waits:
        proxy.inject(faults.items(status, type, reason))
        assert output.send([job(0), job(1), job(2)]) == Receipt([0, 2], f"{type}: {reason}", [])
    proxy.inject(faults.items(400, "document_parsing_exception", "Preview: 'maximum shards open'"))
    refusal = job(0), "document_parsing_exception: Preview: 'maximum shards open'"
    assert output.send([job(0), job(1)]) == Receipt([], "", [refusal])


@pytest.mark.parametrize(
    ("reason", "overflow"),
    [
        ("[1:9] failed to parse field [custom.num.a] of type [long] in document with id '1'", {"a": 1}),
        ("failed to parse field [Cmd] of type [long]. Preview: 'Limit of total fields'", {"Cmd": "x"}),
        ("object mapping for [Cmd] tried to parse field [Cmd] as object", {"Cmd": "x"}),
        ("[1:9] failed to parse: Limit of total fields [9] has been exceeded while adding", {"a": 1, "b": 2}),
    ],
)
def test_elasticsearchs_wording_finds_the_field_too(output, proxy, cluster, reason, overflow):
    proxy.inject(faults.items(400, "document_parsing_exception", reason), times=1)
    assert output.send([job(1, Cmd="x", custom={"num": {"a": 1, "b": 2}})]) == Receipt([], "", [])
    assert [document["overflow"] for document in cluster.documents("jobs")] == [overflow]
    assert output.overflowed == 1


def test_a_proxys_json_in_place_of_the_mapping_does_not_stop_a_batch(output, proxy):
    proxy.inject(faults.page(200, b'{"ok":true}'), path="_mapping")
    assert output.send([job(1, custom={"num": {"a": 1}})]) == Receipt([], "", [])
    assert (proxy.spoilt, output.overflowed) == (1, 0)


def test_a_small_limit_is_met_even_when_ids_outweigh_documents(output, proxy, cluster):
    proxy.inject(faults.size_limit(2000))
    assert output.send([job(f"{number:500}") for number in range(20)]) == Receipt([], "", [])
    assert cluster.count("jobs") == 20


def test_a_proxy_that_resets_large_requests_gets_smaller_ones(output, proxy, cluster):
    proxy.inject(faults.size_limit(128_000, faults.reset))
    waiting = [job(number, Iwd="x" * 5000) for number in range(200)]
    for _ in range(40):
        waiting = waiting and [waiting[at] for at in output.send(waiting).waiting]
    assert cluster.count("jobs") == 200


def test_senders_share_one_timeout_when_the_cluster_is_silent(cluster, proxy):
    proxy.inject(faults.silence, path="")
    output = Cluster(None, config.load(url=[proxy.url], prefix=cluster.prefix, cluster__timeout_seconds=1))
    with closing(output), ThreadPoolExecutor(8) as senders:
        sends = [senders.submit(output.send, [job(number)]) for number in range(8)]
        assert all(isinstance(send.exception(), OutputError) for send in sends)
    assert proxy.spoilt < 3
