"""What the cluster holds about a job."""

import re
from typing import Any

from shipper.outputs.connection import Connection
from shipper.outputs.indices import index_pattern
from shipper.settings import Settings
from shipper.views.story.identity import Job, from_global_id

MOST_DOCUMENTS = 5000  # of each kind

Fields = dict[str, Any]

_OWN_KINDS = ("jobs", "runs", "slotruns", "transfers", "events")
_IMAGE_SIZE, _COMPANION = 6, 28
_MOST_NAMESAKES = 500
_PROC = re.compile(r"\bProcId *=[=?]=? *(\d+)", re.IGNORECASE)


class Archive:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._connection = settings, Connection(settings)

    def namesakes(self, job: Job) -> list[Job]:
        """Every job with this id. A log's ScheddName can be a mere host name, so logs are the last resort."""
        global_ids = {"ids": {"terms": {"field": "GlobalJobId", "size": 20}}}
        schedds = {"schedds": {"terms": {"field": "ScheddName", "size": _MOST_NAMESAKES}, "aggs": global_ids}}
        body = {"size": 0, "query": {"bool": {"filter": _of_job(job)}}, "aggs": schedds}
        for kinds in (_OWN_KINDS, ("logs",)):
            found = []
            for schedd in (
                self._search(kinds, body).get("aggregations", {}).get("schedds", {}).get("buckets", [])
            ):
                named = (from_global_id(bucket["key"]) for bucket in schedd["ids"]["buckets"])
                found += [Job(job.cluster, job.proc, schedd["key"])]
                found += [other for other in named if other and other[:3] == (*job[:2], schedd["key"])]
            if found:
                return found
        return []

    def documents(
        self, job: Job, period: tuple[int | None, int | None], alone: bool
    ) -> dict[str, list[Fields]]:
        """The newest of each kind, oldest first. For a job `alone` with its id, any log will do."""
        bounds = {side: at for side, at in zip(("gte", "lt"), period, strict=True) if at is not None}
        when = [{"range": {"@timestamp": bounds | {"format": "epoch_second"}}}] if bounds else []
        schedd = {"term": {"ScheddName": job.schedd}}
        filters = {kind: [*_of_job(job), schedd] for kind in _OWN_KINDS}
        filters["events"].append(_not({"terms": {"EventTypeNumber": [_IMAGE_SIZE, _COMPANION]}}))
        found = {kind: self._documents(kind, [*own, *when]) for kind, own in filters.items()}
        found["nodes"] = self._documents("jobs", [{"term": {"DAGManJobId": job.cluster}}, schedd, *when])
        logs = self._documents("logs", [*_in_logs(job, alone), *when])
        found["logs"] = [
            line for line in logs if "JobIds" in line or _chooses(line.get("Constraint", ""), job)
        ]
        return found

    def _documents(self, kind: str, filters: list[Any]) -> list[Fields]:
        body = {
            "size": MOST_DOCUMENTS,
            "query": {"bool": {"filter": filters}},
            "sort": [{"@timestamp": "desc"}, {"_doc": "desc"}],
            "_source": {"excludes": ["custom", "expr", "overflow"]},
        }
        return [hit["_source"] for hit in reversed(self._search((kind,), body)["hits"]["hits"])]

    def _search(self, kinds: tuple[str, ...], body: Fields) -> Any:
        pattern = ",".join(index_pattern(self._settings, kind) for kind in kinds)
        params = {"allow_partial_search_results": "false"}
        return self._connection.request("POST", f"/{pattern}/_search", body, params)


def _of_job(job: Job) -> list[Any]:
    return [{"term": {"ClusterId": job.cluster}}, {"term": {"ProcId": job.proc}}]


def _in_logs(job: Job, alone: bool) -> list[Any]:
    names = [job.schedd, str(job.schedd).rpartition("@")[2]]
    unnamed = [_not({"exists": {"field": "ScheddName"}})] if alone else []
    # `condor_rm 123` reaches the schedd as a constraint.
    words = {"match": {"Message": {"query": f"constraint ClusterId {job.cluster}", "operator": "and"}}}
    return [
        _any([{"terms": {"ScheddName": names}}, *unnamed]),
        _any([{"terms": {"JobIds": [job.id, f"{job.cluster}.-1"]}}, words]),
    ]


def _chooses(constraint: str, job: Job) -> bool:
    procs = _PROC.findall(constraint)
    names_cluster = re.search(rf"\bClusterId *=[=?]=? *{job.cluster}\b", constraint, re.IGNORECASE)
    return bool(names_cluster) and (not procs or str(job.proc) in procs)


def _any(queries: list[Any]) -> Fields:
    return {"bool": {"should": queries, "minimum_should_match": 1}}


def _not(query: Fields) -> Fields:
    return {"bool": {"must_not": query}}
