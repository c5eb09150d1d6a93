"""What the cluster holds about a job."""

from typing import Any

from shipper.outputs.indices import index_pattern
from shipper.outputs.patience import PatientConnection
from shipper.settings import Settings
from shipper.views.story import actions
from shipper.views.story.documents import Fields
from shipper.views.story.identity import Job, from_global_id

MOST_DOCUMENTS = 5000  # of each kind

_OWN_KINDS = ("jobs", "runs", "slotruns", "transfers", "events")
_IMAGE_SIZE, _COMPANION = 6, 28
_MOST_NAMESAKES = 500


class Archive:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._connection = settings, PatientConnection(settings)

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
        when = _within(*period)
        schedd = {"term": {"ScheddName": job.schedd}}
        filters = {kind: [*_of_job(job), schedd] for kind in _OWN_KINDS}
        filters["events"].append(_not({"terms": {"EventTypeNumber": [_IMAGE_SIZE, _COMPANION]}}))
        found = {kind: self._documents(kind, [*own, *when]) for kind, own in filters.items()}
        found["nodes"] = self._documents("jobs", [{"term": {"DAGManJobId": job.cluster}}, schedd, *when])
        logs = self._documents("logs", [*_in_logs(job, alone), *when])
        found["logs"] = actions.until_the_end(logs, job, found["jobs"])
        if effects := actions.effects(found):
            found["logs"] += actions.causes(effects, found["logs"], self._unaimed(effects, schedd))
        return found

    def _unaimed(self, effects: list[actions.Effect], schedd: Fields) -> list[Fields]:
        """The actions that name no job, by the users who acted on this one."""
        filters = [
            schedd,
            {"terms": {"Owner": list({effect.user for effect in effects})}},
            {"terms": {"Action": list({effect.action for effect in effects})}},
            _not({"exists": {"field": "JobIds"}}),
            *_within(min(effects).seconds - actions.DELAY_SECONDS, max(effects).seconds + 1),
        ]
        return self._documents("logs", filters)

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


def _within(start_seconds: int | None, end_seconds: int | None) -> list[Any]:
    bounds = {side: at for side, at in (("gte", start_seconds), ("lt", end_seconds)) if at is not None}
    return [{"range": {"@timestamp": bounds | {"format": "epoch_second"}}}] if bounds else []


def _in_logs(job: Job, alone: bool) -> list[Any]:
    names = [job.schedd, str(job.schedd).rpartition("@")[2]]
    unnamed = [_not({"exists": {"field": "ScheddName"}})] if alone else []
    return [
        _any([{"terms": {"ScheddName": names}}, *unnamed]),
        {"terms": {"JobIds": [job.id, f"{job.cluster}.-1"]}},
    ]


def _any(queries: list[Any]) -> Fields:
    return {"bool": {"should": queries, "minimum_should_match": 1}}


def _not(query: Fields) -> Fields:
    return {"bool": {"must_not": query}}
