"""Holds templates, setup and prune to what Elasticsearch 8 and 9 accept, without an Elasticsearch to ask.

The facts come from branches 8.19 and 9.4 of elastic/elasticsearch-specification, which agree on all of them,
and where it is silent from Elasticsearch's reference and source. Each list is the part that we may need.
"""

import re

import pytest

from shipper.outputs import templates
from shipper.outputs.connection import ClusterError
from shipper.outputs.indices import own_indices
from shipper.outputs.upgrade import Upgrade, upgrade_indices
from shipper.settings import Settings
from shipper.settings.attributes import Attributes

# _types/mapping/core.ts and complex.ts. With `index: false`, doc values answer queries on all but text.
NUMBER = {"index", "doc_values", "coerce", "ignore_malformed"}
PARAMETERS = {
    "keyword": {"index", "doc_values", "ignore_above"},
    "text": {"norms", "index_options", "fields"},
    "long": NUMBER,
    "double": NUMBER,
    "float": NUMBER,
    "scaled_float": NUMBER | {"scaling_factor"},
    "boolean": {"index", "doc_values"},
    "date": {"index", "doc_values", "format"},
    "object": {"properties", "dynamic", "enabled"},
}
ROOT_PARAMETERS = {"_meta", "dynamic", "date_detection", "dynamic_templates", "properties"}  # TypeMapping.ts
SETTINGS = {
    "index.codec",
    "index.mapping.ignore_malformed",
    "index.mapping.total_fields.limit",
    "index.query.default_field",
    "index.search.idle.after",
    "index.sort.field",
    "number_of_shards",
    "auto_expand_replicas",
}
# Method and path, then query parameters and the body's keys. `filter_path` goes with any request.
REQUESTS = {
    "GET /_index_template/[^/]+": (set(), set()),
    "PUT /_index_template/[^/]+": (
        {"create"},
        {"index_patterns", "composed_of", "template", "priority", "version", "_meta"},
    ),
    "PUT /_component_template/[^/]+": ({"create"}, {"template", "version", "_meta"}),
    "POST /_index_template/_simulate_index/[^/]+": (set(), set()),
    "GET /[^/]+/_mapping": ({"expand_wildcards"}, set()),
    "PUT /[^/]+/_mapping": (set(), ROOT_PARAMETERS),
}
SITE = Settings(prefix="htcondor", attributes=Attributes(pin={"A": "num", "B": "str", "C": "bool"}))


class Elasticsearch:
    """Refuses what the specification does not list, and answers in its shapes."""

    def __init__(self):
        self.created = {}
        self.replies = {}

    def request(self, method, path, body=None, params=None):
        [(parameters, keys)] = [
            rule for key, rule in REQUESTS.items() if re.fullmatch(key, f"{method} {path}")
        ]
        assert set(params or {}) <= parameters | {"filter_path"}
        assert set(body or {}) <= keys
        if method == "PUT":
            return self._put(path, body)
        if method == "GET" and path.startswith("/_index_template/"):
            return self._index_templates()
        return next(reply for end, reply in self.replies.items() if path.endswith(end))

    def _put(self, path, body):
        if path in self.created:  # MetadataIndexTemplateService.java
            kind, _, name = path[2:].replace("_template", " template").partition("/")
            raise ClusterError("", 400, "illegal_argument_exception", f"{kind} [{name}] already exists")
        for component in body.get("composed_of", []):
            assert f"/_component_template/{component}" in self.created
        self.created[path] = body
        return {"acknowledged": True}

    def _index_templates(self):
        found = [
            {"name": path.rpartition("/")[2], "index_template": body}
            for path, body in self.created.items()
            if path.startswith("/_index_template/")
        ]
        if not found:  # RestGetComposableIndexTemplateAction.java: 404 for a wildcard too
            raise ClusterError("", 404)
        return {"index_templates": found}


def mappings_in(parent):
    rules = [rule["mapping"] for named in parent.get("dynamic_templates", []) for rule in named.values()]
    for mapping in [*parent.get("properties", {}).values(), *parent.get("fields", {}).values(), *rules]:
        yield mapping
        yield from mappings_in(mapping)


@pytest.fixture(scope="module")
def created():
    server = Elasticsearch()
    server.request("PUT", "/_component_template/htcondor-site", {"template": {}})
    templates.ensure(server, SITE)
    assert server.created["/_component_template/htcondor-site"] == {"template": {}}
    server = Elasticsearch()
    templates.ensure(server, SITE)
    return server.created


def test_only_shared_settings_types_and_parameters_are_sent(created):
    assert len(created) == 1 + 2 * len(templates.shipped())
    for body in created.values():
        assert set(body["template"]) <= {"settings", "mappings"}
        assert set(body["template"].get("settings", {})) <= SETTINGS
        root = body["template"].get("mappings", {})
        assert set(root) <= ROOT_PARAMETERS
        for mapping in mappings_in(root):
            assert set(mapping) - {"type"} <= PARAMETERS[mapping.get("type", "object")]
            assert mapping.get("ignore_above", 0) * 4 <= 32766


def test_our_templates_outrank_the_built_in_ones(created):
    # Those for logs-*-* and metrics-*-* have priority 100, and Fleet's 200.
    assert min(body["priority"] for body in created.values() if "priority" in body) > 200


@pytest.mark.parametrize("table", templates.shipped())
def test_a_component_is_valid_alone_and_leaves_room_for_custom_fields(table):
    settings, root = (templates.shipped()[table]["template"][part] for part in ("settings", "mappings"))
    if field := settings.get("index.sort.field"):
        assert root["properties"][field] == {"type": "long"}
    assert len(list(mappings_in(root))) + 2000 < settings["index.mapping.total_fields.limit"]
    # Discover asks for every date's doc values, and index.max_docvalue_fields_search is 100.
    assert sum(mapping.get("type") == "date" for mapping in mappings_in(root)) < 100


def test_setup_and_prune_read_the_specified_replies():
    server, name = Elasticsearch(), "htcondor-jobs-2027.01"
    ours = {"_meta": {"managed_by": "condor-shipper"}, "properties": {"ProcId": {"type": "long"}}}
    wanted = {"properties": {"ProcId": {"type": "long"}, "ClusterId": {"type": "long"}}}
    server.replies = {
        "/_mapping": {name: {"mappings": ours}},
        "-2000": {"template": {"settings": {}, "mappings": wanted, "aliases": {}}, "overlapping": []},
    }
    assert [index.name for index in own_indices(server, SITE)] == [name]
    assert list(upgrade_indices(server, SITE)) == [Upgrade(name, ["ClusterId"])]
    assert server.created == {f"/{name}/_mapping": {"properties": {"ClusterId": {"type": "long"}}}}
