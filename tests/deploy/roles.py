"""What each request needs of an account, and a gate that holds requests to a role in deploy/roles/.

OpenSearch authorises by the names of the actions that a request runs. They are as its task log shows them,
sorted into cluster and index by its security plugin's `isClusterPerm`. The plugin checks an automatic
create or mapping update as the plain one, and a bulk request's items as indices:data/write/index.

Elasticsearch's privileges are from its API specification, `IndexPrivilege` and `ClusterPrivilegeResolver`.
The last lets `monitor` read index templates, and `manage` covers indices:admin/* and indices:monitor/*.
"""

import json
import re
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from tests.lab.machine import CHECKOUT
from tests.lab.proxy import relay, status

_BULK, _MGET, _SEARCH = "indices:data/write/bulk", "indices:data/read/mget", "indices:data/read/search"
_WRITING = f"{_BULK}[s] indices:data/write/index indices:admin/create indices:admin/mapping/put"
_TEMPLATE, _MANAGE_TEMPLATES = "indices:admin/index_template", "manage_index_templates"

# Request: what OpenSearch needs on the cluster and on the index; the same for Elasticsearch, with | for "or".
NEEDS = {
    "GET /": ("cluster:monitor/main", "", "monitor", ""),
    "GET /_cat/health": ("cluster:monitor/health", "", "monitor", ""),
    "GET /_index_template/NAME": (f"{_TEMPLATE}/get", "", f"monitor|{_MANAGE_TEMPLATES}", ""),
    "PUT /_index_template/NAME": (f"{_TEMPLATE}/put", "", _MANAGE_TEMPLATES, ""),
    "POST /_index_template/_simulate_index/NAME": (f"{_TEMPLATE}/simulate_index", "", _MANAGE_TEMPLATES, ""),
    "PUT /_component_template/NAME": ("cluster:admin/component_template/put", "", _MANAGE_TEMPLATES, ""),
    "POST /INDEX/_bulk": (_BULK, _WRITING, "", "create auto_configure"),
    "POST /INDEX/_mget": (_MGET, f"{_MGET}[shard]", "", "read"),
    "POST /INDEX/_search": ("", _SEARCH, "", "read"),
    "POST /INDEX/_refresh": ("", "indices:admin/refresh", "", "maintenance|manage"),
    "GET /INDEX/_mapping": ("", "indices:admin/mappings/get", "", "view_index_metadata|manage"),
    "PUT /INDEX/_mapping": ("", "indices:admin/mapping/put", "", "manage"),
    "GET /INDEX/_settings/NAME": ("", "indices:monitor/settings/get", "", "view_index_metadata|manage"),
    "PUT /INDEX/_settings": ("", "indices:admin/settings/update", "", "manage"),
    "DELETE /INDEX": ("", "indices:admin/delete", "", "delete_index|manage"),
}
ENGINES = ("opensearch", "elasticsearch")


class Role:
    def __init__(self, engine, name, prefix):
        text = (CHECKOUT / f"deploy/roles/{engine}/{name}.json").read_text()
        role = json.loads(text.replace('"htcondor-', f'"{prefix}-'))
        if engine == "opensearch":
            self.cluster, self._columns = role["cluster_permissions"], slice(0, 2)
            self.indices = [(on["index_patterns"], on["allowed_actions"]) for on in role["index_permissions"]]
        else:
            self.cluster, self._columns = role["cluster"], slice(2, 4)
            self.indices = [(on["names"], on["privileges"]) for on in role["indices"]]
        self.unused = {*self.cluster, *(grant for _, grants in self.indices for grant in grants)}

    def lacks(self, api, indices):
        on_cluster, on_index = NEEDS[api][self._columns]
        lacking = [need for need in on_cluster.split() if not self._grants(self.cluster, need)]
        for index in indices:
            held = [g for patterns, grants in self.indices if _matches(index, patterns) for g in grants]
            lacking += [f"{need} on {index}" for need in on_index.split() if not self._grants(held, need)]
        return lacking

    def _grants(self, grants, need):
        used = {grant for grant in grants for one in need.split("|") if _matches(one, [grant])}
        self.unused -= used
        return bool(used)


class Gate:
    """`proxy.inject(Gate(*roles), path="")`. A request must be known, and pass every role."""

    def __init__(self, *roles):
        self.roles, self.refused = roles, set()

    def __call__(self, exchange):
        api, indices = _api(exchange.command, unquote(urlsplit(exchange.path).path))
        lacking = (
            [need for role in self.roles for need in role.lacks(api, indices)] if api in NEEDS else [api]
        )
        if not lacking:
            exchange.send_response = exchange.send_response_only  # the engines send no Date header
            return relay(exchange)
        self.refused.add(api)
        return status(403, "security_exception", f"no permissions for {lacking}")(exchange)


def _api(method, path):
    for api in NEEDS:
        pattern = api.replace("INDEX", "([^_/][^/]*)").replace("NAME", "[^_/][^/]*")
        if found := re.fullmatch(pattern, f"{method} {path}"):
            return api, [name for names in found.groups() for name in names.split(",") if name[0] != "-"]
    return f"{method} {path}", []


def _matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)
