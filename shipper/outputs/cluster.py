"""Bulk-indexes documents in OpenSearch or Elasticsearch, and judges what each reply means."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from shipper.errors import OutputError
from shipper.outputs import templates
from shipper.outputs.connection import ClusterError, Connection, error_of
from shipper.outputs.output import Output, Receipt
from shipper.outputs.overflow import FieldBudget
from shipper.records import PERIODS, Document
from shipper.settings import Settings

_MAX_REQUEST_BYTES = 5 * 2**20
_MIN_REQUEST_BYTES = 2**16
_TEMPLATE_CHECK_SECONDS = 0.25  # the requests of one tick share a check
_MAX_REPAIRS = 50
# An index with no primary shard must not keep a request waiting for the default minute.
_BULK_PARAMETERS = {"filter_path": "items.*.status,items.*.error", "timeout": "15s"}
# A 400 that is about the cluster or the index, and would be the same for any document.
_NOT_THE_DOCUMENT = re.compile(
    r"^(?:validation|index_closed|invalid_index_name|cluster_block|index_creation|routing_missing"
    r"|resource_already_exists)_exception"
    r"|^illegal_argument_exception: .*(?:maximum (?:\w+ )?shards open|pipeline with id|no write index"
    r"|in data streams|unknown setting|for setting)"
    r"|^mapper_parsing_exception: (?:failed to parse mapping|root mapping definition)",
    re.IGNORECASE,
)
_FIELD_LIMIT = re.compile(r"[^'\"]*Limit of total fields")  # after a quote comes a user's text


class Cluster(Output):
    kinds = tuple(PERIODS)
    parallel_sends = 8

    def __init__(self, options: None, settings: Settings) -> None:
        self._settings = settings
        self._connection = Connection(settings)
        self._budget = FieldBudget(self._connection, settings)
        self._templates_lock = threading.Lock()
        self._templates_checked_at, self._templates_error = -float("inf"), ""
        self._request_bytes = self._ceiling_bytes = _MAX_REQUEST_BYTES

    def send(self, documents: Sequence[Document]) -> Receipt:
        self._ensure_templates()
        index = f"{self._settings.prefix}-{documents[0].index}"
        pending = dict(enumerate(self._budget.fit(index, documents)))
        waiting: dict[int, str] = {}
        refused: list[tuple[Document, str]] = []
        for repairs in range(_MAX_REPAIRS + 1):
            sent, pending = pending, {}
            for position, status, reason in self._bulk(index, sent):
                if status < 300:
                    self.overflowed += sent[position] is not documents[position]
                elif status not in (400, 413) or _NOT_THE_DOCUMENT.search(reason):
                    waiting[position] = reason
                elif repairs < _MAX_REPAIRS and (mended := self._mend(index, sent[position], status, reason)):
                    pending[position] = mended
                else:
                    refused.append((documents[position], reason))
            if not pending:
                break
        return Receipt(sorted(waiting), next(iter(waiting.values()), ""), refused)

    def close(self) -> None:
        self._connection.close()

    def _ensure_templates(self) -> None:
        """Before every batch, since a bulk request creates its index whether or not there is a template."""
        with self._templates_lock:
            if time.monotonic() - self._templates_checked_at > _TEMPLATE_CHECK_SECONDS:
                try:
                    templates.ensure(self._connection, self._settings)
                    self._templates_error = ""
                except OutputError as error:  # kept, so that those who wait do not each time out in turn
                    self._templates_error = str(error)
                self._templates_checked_at = time.monotonic()
            if self._templates_error:
                raise OutputError(self._templates_error)

    def _mend(self, index: str, document: Document, status: int, reason: str) -> Document | None:
        if status == 413:
            return None
        if _FIELD_LIMIT.match(reason):
            return self._budget.without_new_fields(index, document)
        return self._budget.without_field(index, document, reason)

    def _bulk(self, index: str, documents: dict[int, Document]) -> Iterator[tuple[int, int, str]]:
        """Each document's position, status and reason, from as many requests as their size calls for."""
        queue = list(documents.items())
        while queue:
            lines: list[bytes] = []
            size = 0
            for _, document in queue:
                line = b'{"index":{"_id":%b}}\n%b\n' % (orjson.dumps(document.id), document.body)
                size += len(line)
                if lines and size > self._request_bytes:
                    break
                lines.append(line)
            try:
                results = self._request(index, lines)
            except OutputError as error:
                status = error.status if isinstance(error, ClusterError) else None
                self._shrink(sum(map(len, lines)), status, len(lines))
                if status == 413 and len(lines) > 1:
                    continue
                if status != 413:  # whatever the status, no document is to blame
                    yield from ((position, 503, str(error)) for position, _ in queue)
                    return
                results = [(413, str(error))]
            else:
                self._request_bytes = min(self._request_bytes * 2, self._ceiling_bytes)
            yield from ((position, *result) for (position, _), result in zip(queue, results, strict=False))
            del queue[: len(results)]

    def _shrink(self, sent_bytes: int, status: int | None, count: int) -> None:
        """A reset or a 429 can also mean "too large", so any failure halves the next request."""
        if status != 413:
            self._request_bytes = min(max(sent_bytes // 2, _MIN_REQUEST_BYTES), self._ceiling_bytes)
        elif count > 1:
            self._request_bytes = sent_bytes // 2
            self._ceiling_bytes = min(max(sent_bytes // 2, _MIN_REQUEST_BYTES), self._ceiling_bytes)

    def _request(self, index: str, lines: list[bytes]) -> list[tuple[int, str]]:
        reply = self._connection.request("POST", f"/{index}/_bulk", b"".join(lines), _BULK_PARAMETERS)
        try:
            results = [_result(item["index"]) for item in reply["items"]]
        except (KeyError, TypeError, ValueError):
            results = []
        if len(results) != len(lines):
            raise OutputError(f"{self._connection.url} did not say what became of each document.")
        return results


def _result(item: dict[str, Any]) -> tuple[int, str]:
    status = int(item["status"])
    return status, "" if status < 300 else ": ".join(filter(None, error_of(item))) or f"status {status}"


OUTPUT = Cluster
