"""What the templates promise, in a real cluster."""

import json

import pytest

from shipper.documents import catalog
from shipper.outputs import templates
from shipper.outputs.connection import Connection
from shipper.records import PERIODS
from shipper.settings import Settings
from shipper.settings.attributes import Attributes
from tests.lab.client import Cluster

# A value of each type, and one that differs from it as little as the type allows.
VALUES = {
    "keyword": ("Zoë/a b", "zoë/a b"),
    "text": ("disk quota exceeded", "other"),
    "long": (2**40 + 1, 2**40),
    "double": (0.1, 0.1 + 2**-40),
    "boolean": (True, False),
    "date": (1798899600, 1798899601),
    "timestamp": ("2027-01-02T14:20:00Z", "2027-01-02T14:20:01Z"),
    "seconds": (86400.000001, 86400.0),
    "hours": (24 + 1 / 3_600_000_000, 24.0),
    "rounded": (0.5 + 2**-24, 0.5),
}


@pytest.fixture(scope="module")
def cluster(cluster_url):
    cluster = Cluster(cluster_url)
    settings = Settings(url=(cluster_url,), prefix=cluster.prefix, attributes=Attributes(pin={"Rack": "str"}))
    templates.ensure(Connection(settings), settings)
    yield cluster
    cluster.clean()


def put(cluster, index, *documents):
    index = f"{cluster.prefix}-{index}"
    for document in documents:
        cluster.request("POST", f"{index}/_doc", document, refresh=True)
    return index


def counts(cluster, index, queries):
    searches = ({"size": 0, "query": query} for query in queries)
    body = "".join(f"{{}}\n{json.dumps(search)}\n" for search in searches).encode()
    replies = cluster.request("POST", f"{index}/_msearch", body)["responses"]
    return [reply.get("error") or reply["hits"]["total"]["value"] for reply in replies]


def aggregate(cluster, index, aggregations):
    return cluster.request("POST", f"{index}/_search", {"size": 0, "aggs": aggregations})["aggregations"]


@pytest.mark.parametrize("kind", [kind for kind in PERIODS if catalog.table(kind) == kind])
def test_every_listed_field_can_be_queried_and_every_number_summed(cluster, kind):
    types = {
        field.name.replace("*", "any"): min(field.flags & VALUES.keys(), default=field.type)
        for field in catalog.fields(kind)
    }
    values = {name: VALUES[type] for name, type in types.items() if type != "object"}
    index = put(cluster, f"{kind}-undated", *({name: values[name][at] for name in values} for at in (0, 1)))

    found = counts(cluster, index, [{"match": {name: pair[0]}} for name, pair in values.items()])
    assert dict(zip(values, found, strict=True)) == dict.fromkeys(values, 1)

    numbers = [name for name in values if types[name] in ("long", "double", "seconds", "hours", "rounded")]
    sums = aggregate(cluster, index, {name: {"sum": {"field": name}} for name in numbers})
    expected = {name: sum(values[name]) for name in numbers}
    assert {name: sums[name]["value"] for name in numbers} == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize(("name", "kind"), [("RemoteUserCpu", "runs"), ("usage.core_hours", "slotruns")])
def test_durations_are_filtered_sorted_and_grouped_as_doubles_would_be(cluster, name, kind):
    values = [0, 0.000001, 0.1, 1, 7, 7.000001, 10**9]
    index = put(cluster, f"{kind}-2027.01", *({name: value} for value in values), {"ProcId": 0})
    bounds = [{"gt": 0}, {"gt": 7}, {"gte": 7}, {"lt": 0.1}, {"lte": 0.1}, {"gt": -1e30, "lt": 1e30}]
    queries = [{"range": {name: bound}} for bound in bounds]
    queries += [{"term": {name: 7.000001}}, {"terms": {name: [0.1, 1, 2]}}, {"exists": {"field": name}}]
    assert counts(cluster, index, queries) == [6, 2, 3, 2, 3, 7, 1, 2, 7]

    hits = cluster.request("POST", f"{index}/_search", {"sort": {name: "desc"}})["hits"]["hits"]
    assert [hit["_source"].get(name) for hit in hits] == [*reversed(values), None]

    by_one = {"histogram": {"field": name, "interval": 1, "min_doc_count": 1}}
    rows = aggregate(cluster, index, {"by": by_one})["by"]["buckets"]
    assert {row["key"]: row["doc_count"] for row in rows} == {0: 3, 1: 1, 7: 2, 10**9: 1}


def test_custom_fields_can_be_summed_filtered_and_grouped(cluster):
    index = put(
        cluster,
        "jobs-2027.01",
        {"custom": {"num": {"shifty": 7}, "str": {"shifty": "2026-12-31"}, "bool": {"shifty": True}}},
        {"custom": {"num": {"shifty": 0.25}, "str": {"shifty": ["seven", "2026-12-31"]}}},
    )
    queries = [
        {"range": {"custom.num.shifty": {"gt": 0, "lt": 1}}},
        {"terms": {"custom.str.shifty": ["seven", "eight"]}},
        {"wildcard": {"custom.str.shifty": "s*n"}},
        {"term": {"custom.bool.shifty": True}},
        {"exists": {"field": "custom.bool.shifty"}},
    ]
    assert counts(cluster, index, queries) == [1, 1, 1, 1, 1]
    wanted = {"sum": {"sum": {"field": "custom.num.shifty"}}, "by": {"terms": {"field": "custom.str.shifty"}}}
    result = aggregate(cluster, index, wanted)
    assert result["sum"]["value"] == 7.25
    assert [(row["key"], row["doc_count"]) for row in result["by"]["buckets"]] == [
        ("2026-12-31", 2),
        ("seven", 1),
    ]


def test_dates_are_queried_as_epoch_seconds_or_iso_and_words_need_no_field(cluster):
    job = {"RecordTime": 1798899600, "ShadowBday": 1798899600, "HoldReason": "Disk quota exceeded"}
    index = put(cluster, "jobs-2027.02", job)
    queries = [
        {"range": {"RecordTime": {"gte": 1798899600, "lt": 1798899601}}},
        {"range": {"ShadowBday": {"gte": "2027-01-02T14:20:00Z", "lt": "2027-01-02T14:20:01Z"}}},
        {"query_string": {"query": "quota"}},
        {"term": {"HoldReason.keyword": "Disk quota exceeded"}},
        {"range": {"RecordTime": {"gt": 1798899600}}},
    ]
    assert counts(cluster, index, queries) == [1, 1, 1, 1, 0]


def test_odd_values_are_stored_whole_and_add_no_field(cluster):
    odd = {
        "Args": "北" * 100_000,
        "Cmd": "🙂" * 8191,
        "QDate": 10**18,
        "ToE": {"When": "later", "Inner": {"a": 1}},
        "NumHoldsByReason": {"NewReason": 1},
        "FromANewerAgent": 1,
        "expr": {"a": "1 +", "a.b": "2 +"},
        "overflow": {"num": {"a": 1}, "str": {"a": "x"}},
    }
    index = f"{cluster.prefix}-jobs-2027.03"
    cluster.request("PUT", index)
    before = cluster.request("GET", f"{index}/_mapping")
    put(cluster, "jobs-2027.03", odd)
    assert cluster.request("GET", f"{index}/_search")["hits"]["hits"][0]["_source"] == odd
    assert cluster.request("GET", f"{index}/_mapping") == before


def test_a_snapshot_maps_only_listed_and_pinned_attributes(cluster):
    index = put(cluster, "pool-2027.01.04", {"custom": {"str": {"rack": "r7", "row": "3"}}})
    queries = [{"term": {"custom.str.rack": "r7"}}, {"exists": {"field": "custom.str.row"}}]
    assert counts(cluster, index, queries) == [1, 0]


def test_any_label_is_a_keyword_and_ganglias_notes_are_not_mapped(cluster):
    index = put(cluster, "metrics-2027.01", {"labels": {"day": "2027-01-02"}, "ganglia": {"units": "s"}})
    fields = cluster.request("GET", f"{index}/_field_caps", fields="labels.*,ganglia.*")["fields"]
    assert fields["labels.day"]["keyword"]["searchable"]
    assert "ganglia.units" not in fields


def test_every_field_of_the_sample_documents_has_a_mapping_that_takes_it(cluster, shipper, samples):
    own = Cluster(cluster.url, f"{cluster.prefix}-samples")
    shipper("ship", *samples.glob("spool/*"), *samples.glob("log/*"), *own.flags)
    for kind in ("jobs", "runs", "slotruns", "events", "logs"):
        listed = {field.name for field in catalog.fields(kind)}
        listed |= {"@timestamp", "custom", "expr", "truncated", "usage"}
        documents = own.documents(kind)
        assert {name for document in documents for name in document} - listed == set()
        assert {f"usage.{name}" for document in documents for name in document.get("usage", {})} <= listed
        assert (
            own.count(kind, {"bool": {"must_not": {"exists": {"field": "_ignored"}}}}) == len(documents) > 0
        )
