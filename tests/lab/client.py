"""Plain HTTP to a search cluster, sharing no code with the product whose work it checks."""

import json
import uuid
from base64 import b64encode
from urllib.error import HTTPError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from tests.lab.machine import wait_for

_EVERYTHING = {"match_all": {}}


class Refused(Exception):
    def __init__(self, status, body):
        super().__init__(f"HTTP {status}: {body}")
        self.status = status
        self.body = body


def request(url, method, path, body=None, **params):
    """The parsed reply. `body` is a JSON-able object, or bytes of JSON lines. An error raises `Refused`."""
    parts = urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/x-ndjson" if isinstance(body, bytes) else "application/json"}
    if credentials:
        headers["Authorization"] = f"Basic {b64encode(unquote(credentials).encode()).decode()}"
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    query = urlencode({k: json.dumps(v) if isinstance(v, bool) else v for k, v in params.items()})
    target = f"{parts.scheme}://{host}{parts.path.rstrip('/')}/{path.lstrip('/')}"
    if query:
        target += ("&" if "?" in target else "?") + query
    opener = build_opener(ProxyHandler({}))
    try:
        with opener.open(Request(target, body, headers, method=method), timeout=120) as reply:
            return json.loads(reply.read() or "null")
    except HTTPError as error:
        with error:
            raise Refused(error.code, error.read().decode()) from None


class Cluster:
    """The indices and templates under one prefix. Reads refresh first. `kind` is `jobs` or the like."""

    def __init__(self, url, prefix=None):
        self.url = url
        self.prefix = prefix or f"test-{uuid.uuid4().hex[:12]}"

    @property
    def flags(self):
        return ["--url", self.url, "--prefix", self.prefix]

    def request(self, method, path, body=None, **params):
        return request(self.url, method, path, body, **params)

    def pattern(self, kind=None):
        return f"{self.prefix}-{kind}-*" if kind else f"{self.prefix}-*"

    def indices(self, kind=None):
        return sorted(self.request("GET", f"{self.pattern(kind)}/_alias", expand_wildcards="all"))

    def refresh(self, kind=None):
        self.request("POST", f"{self.pattern(kind)}/_refresh")

    def search(self, kind=None, body=None, **params):
        """The whole reply to a search."""
        return wait_for(lambda: self._try_search(kind, body, params), "every shard to answer")

    def count(self, kind=None, query=_EVERYTHING):
        reply = self.search(kind, {"query": query, "size": 0, "track_total_hits": True})
        return reply["hits"]["total"]["value"]

    def hits(self, kind=None, query=_EVERYTHING, source=True):
        """Every hit, however many there are."""
        reply = self.search(kind, {"query": query, "size": 5000, "_source": source}, scroll="1m")
        hits = []
        while page := reply["hits"]["hits"]:
            hits += page
            reply = self.request("POST", "_search/scroll", {"scroll": "1m", "scroll_id": reply["_scroll_id"]})
        if "_scroll_id" in reply:
            self._delete("_search/scroll", {"scroll_id": reply["_scroll_id"]})
        return hits

    def documents(self, kind=None, query=_EVERYTHING):
        return [hit["_source"] for hit in self.hits(kind, query)]

    def ids(self, kind=None, query=_EVERYTHING):
        """Sorted. An id that is in two indices comes twice."""
        return sorted(hit["_id"] for hit in self.hits(kind, query, source=False))

    def clean(self):
        # By name, because Elasticsearch refuses to delete indices by wildcard.
        for index in self.request("GET", f"{self.prefix}*/_alias", expand_wildcards="all"):
            self._delete(index)
        self._delete(f"_index_template/{self.prefix}*")
        self._delete(f"_component_template/{self.prefix}*")

    def _try_search(self, kind, body, params):
        """An index that an agent has just created answers 503 until its shard has started."""
        path = f"{self.pattern(kind)}/_search"
        try:
            self.refresh(kind)
            return self.request("POST", path, body, allow_partial_search_results=False, **params)
        except Refused as refusal:
            if refusal.status != 503:
                raise
            return None

    def _delete(self, path, body=None):
        try:
            self.request("DELETE", path, body)
        except Refused as refusal:
            if refusal.status != 404:
                raise
