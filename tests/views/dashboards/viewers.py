"""Stand-ins for Kibana and Grafana. They see only a generated object, and ask the cluster what it says to.

The requests follow TSVB's request processors and Grafana's OpenSearch data source. Vega-Lite is the
real one. A chart comes back as
{label: {bucket's start: value}}, a table as {keys: values}, and a list of documents as their number.
"""

import json
import re
from collections import Counter, defaultdict

import vl_convert

COLUMN_NAMES = {
    "count": "Count",
    "sum": "Sum",
    "avg": "Average",
    "max": "Max",
    "cardinality": "Unique Count",
    "bucket_script": "Bucket Script",
}


class Viewer:
    def __init__(self, cluster, start, end, bucket_seconds):
        self.cluster, self.bucket_seconds = cluster, bucket_seconds
        self.range = {"gte": start * 1000, "lte": end * 1000 - 1, "format": "epoch_millis"}

    def search(self, pattern, queries, aggs=None):
        filters = [{"range": {"@timestamp": self.range}}, *map(query_string, queries)]
        body = {
            "size": 0,
            "track_total_hits": True,
            "query": {"bool": {"filter": filters}},
            "aggs": aggs or {},
        }
        reply = self.cluster.request("POST", f"{pattern}/_search", body, allow_partial_search_results=False)
        return reply["aggregations"] if aggs else reply["hits"]["total"]["value"]

    def histogram(self, field):
        bounds = {"min": self.range["gte"], "max": self.range["lte"]}
        width = f"{self.bucket_seconds}s"
        return {"date_histogram": {"field": field, "fixed_interval": width, "extended_bounds": bounds}}


class Kibana(Viewer):
    def show(self, saved, objects, dashboard_query=""):
        attributes = saved["attributes"]
        source = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])
        queries = [dashboard_query, source["query"]["query"]]
        state = json.loads(attributes.get("visState", '{"type": "search"}'))
        if state["type"] == "vega":
            return self._vega(state["params"]["spec"], dashboard_query)
        if state["type"] == "metrics":
            panel = state["params"]
            queries.append(panel["filter"]["query"])
            if panel["type"] == "table":
                return self._tsvb_table(
                    panel, queries, json.loads(attributes["uiStateJSON"])["table"]["sort"]
                )
            return dict(pair for one in panel["series"] for pair in self._tsvb_series(panel, one, queries))
        (index,) = (each["id"] for each in saved["references"] if each["name"] == source["indexRefName"])
        pattern = objects[index]["attributes"]["title"]
        return (
            self.search(pattern, queries)
            if state["type"] == "search"
            else self._table(pattern, queries, state)
        )

    def vega_spec(self, text, typed):
        """With its placeholders filled in and its data fetched, as Kibana hands it to Vega-Lite."""
        placeholders = {
            '{"%timefilter%":true}': self.range,
            '{"%timefilter%":"min"}': self.range["gte"],
            '{"%timefilter%":"max"}': self.range["lte"],
            '{"%autointerval%":150}': f"{self.bucket_seconds}s",
            '"%dashboard_context-must_clause%"': query_string(typed),
            '"%dashboard_context-filter_clause%"': {"match_all": {}},
            '"%dashboard_context-must_not_clause%"': {"match_none": {}},
        }
        for placeholder, filled in placeholders.items():
            text = text.replace(placeholder, json.dumps(filled))

        def fetched(data):
            if "url" in data:
                body = data["url"]["body"]
                data["values"] = self.cluster.request("POST", f"{data['url']['index']}/_search", body)
            return data

        return json.loads(text, object_hook=fetched)

    def _vega(self, text, typed):
        spec = self.vega_spec(text, typed)
        _, start, mean = spec["encoding"]["tooltip"]
        start["format"], mean["format"] = "%s", ".9f"
        shown = defaultdict(dict)
        for label, start, mean in re.findall(
            r"Series: (.*?); From: (.*?); Mean: ([\d.]+)", vl_convert.vegalite_to_svg(spec, vl_version="5.8")
        ):
            shown[label][int(start)] = float(mean)
        return dict(shown)

    def _table(self, pattern, queries, state):
        metrics = {agg["id"]: agg for agg in state["aggs"] if agg["schema"] == "metric"}
        leaves = {
            id: metric(agg["type"], agg["params"]["field"])
            for id, agg in metrics.items()
            if agg["type"] != "count"
        }
        levels = [agg["params"] for agg in state["aggs"] if agg["schema"] == "bucket"]
        terms = [(each["field"], each["size"], each["orderBy"], each["order"]) for each in levels]
        reply = self.search(pattern, queries, nest(terms, leaves, leaves))
        return {keys: [value(bucket, id, leaves) for id in metrics] for keys, bucket in rows(reply)}

    def _tsvb_table(self, panel, queries, sort):
        assert panel["time_range_mode"] == "entire_time_range"
        whole = {"auto_date_histogram": {"field": panel["time_field"], "buckets": 1}}
        columns = {
            one["id"]: {
                "filter": query_string(one["filter"]["query"]),
                "aggs": {"time": whole | {"aggs": self._metrics(one)}},
            }
            for one in panel["series"]
        }
        (by,) = (one["metrics"][-1] for one in panel["series"] if one["id"] == sort["column"])
        terms = [(panel["pivot_id"], panel["pivot_rows"], by["id"], sort["order"])]
        reply = self.search(panel["index_pattern"], queries, nest(terms, _sortable(by), columns))

        def cell(bucket, one):
            (everything,) = bucket[one["id"]]["time"]["buckets"]
            return everything.get(one["metrics"][-1]["id"], {}).get("value")

        return {keys: [cell(bucket, one) for one in panel["series"]] for keys, bucket in rows(reply)}

    def _tsvb_series(self, panel, one, queries):
        terms, sortable, leaves = [], {}, self._metrics(one)
        if one["split_mode"] == "terms":
            (by,) = (each for each in one["metrics"] if each["id"] == one["terms_order_by"])
            terms, sortable = [(one["terms_field"], one["terms_size"], by["id"], "desc")], _sortable(by)
        aggs = nest(terms, sortable, {"time": self.histogram(panel["time_field"]) | {"aggs": leaves}})
        for keys, bucket in rows(
            self.search(panel["index_pattern"], [*queries, one["filter"]["query"]], aggs)
        ):
            yield keys[0] if keys else one["label"], points(bucket, one["metrics"][-1]["id"], leaves)

    def _metrics(self, one):
        aggs = {}
        for each in one["metrics"]:
            if each["type"] == "count":
                aggs[each["id"]] = script({"count": "_count"}, {"source": "count * 1", "lang": "expression"})
            elif each["type"] == "calculation":
                paths = {variable["name"]: variable["field"] for variable in each["variables"]}
                aggs[each["id"]] = script(paths, each["script"])
            else:
                aggs[each["id"]] = metric(each["type"], each["field"])
        return aggs


class Grafana(Viewer):
    def show(self, panel, variables):
        """A data source's variable holds its index pattern."""
        variables = variables | {"__interval": f"{self.bucket_seconds}s"}
        text = re.sub(
            r"\$([_a-z]+)|\$\{(\w+)(?::raw)?\}", lambda m: str(variables[m[1] or m[2]]), json.dumps(panel)
        )
        panel = json.loads(text)
        if panel["type"] == "timeseries":
            return self._chart(panel)
        (target,) = panel["targets"]
        if target["metrics"][0]["type"] == "raw_data":
            return self.search(target["datasource"]["uid"], [target["query"]])
        kept = panel["transformations"][0]["options"]["include"]["names"]
        columns = {self._name(each, target["metrics"]): each["id"] for each in target["metrics"]}
        fields = [agg["field"] for agg in target["bucketAggs"]]
        assert kept[: len(fields)] == fields
        leaves = self._leaves(target)
        return {
            keys: [value(bucket, columns[name], leaves) for name in kept[len(fields) :]]
            for keys, bucket in self._rows(target, leaves)
        }

    def _chart(self, panel):
        """Series of one name, from several pools, are stacked."""
        names = {
            each["matcher"]["options"]: each["properties"][0]["value"]
            for each in panel["fieldConfig"]["overrides"]
            if (each["matcher"]["id"], each["properties"][0]["id"]) == ("byFrameRefID", "displayName")
        }
        results, shown = {}, defaultdict(Counter)
        for target in panel["targets"]:
            math = target["datasource"]["type"] == "__expr__"
            series = list(self._quotients(target, results) if math else self._series(target))
            results[target["refId"]] = series
            for labels, values in [] if target.get("hide") else series:
                name = names.get(target["refId"]) or target["alias"]
                for field, label in labels.items():
                    name = name.replace(f"{{{{term {field}}}}}", label)
                    name = name.replace(f'${{__field.labels["{field}"]}}', label)
                shown[name].update({start: value for start, value in values.items() if value})
        return dict(shown)

    def _quotients(self, target, results):
        left, right = re.fullmatch(r"\$(\w) / \$(\w)", target["expression"]).groups()
        for labels, above in results[left]:
            for own, below in results[right]:
                if own.items() <= labels.items():
                    yield labels, {start: above[start] / below[start] for start in above if below[start]}

    def _series(self, target):
        leaves, over_time = self._leaves(target), target["bucketAggs"][-1]
        assert over_time["settings"]["interval"] == f"{self.bucket_seconds}s"
        (shown,) = (each["id"] for each in target["metrics"] if not each.get("hide"))
        for keys, bucket in self._rows(
            target, {"time": self.histogram(over_time["field"]) | {"aggs": leaves}}
        ):
            fields = [agg["field"] for agg in target["bucketAggs"][:-1]]
            yield dict(zip(fields, keys, strict=True)), points(bucket, shown, leaves)

    def _rows(self, target, inner):
        levels = [(agg["field"], agg["settings"]) for agg in target["bucketAggs"] if agg["type"] == "terms"]
        terms = [(field, each["size"], each["orderBy"], each["order"]) for field, each in levels]
        return rows(
            self.search(
                target["datasource"]["uid"], [target["query"]], nest(terms, self._leaves(target), inner)
            )
        )

    def _leaves(self, target):
        return {
            each["id"]: metric(each["type"], each["field"])
            if "field" in each
            else script(
                {v["name"]: v["pipelineAgg"] for v in each["pipelineVariables"]}, each["settings"]["script"]
            )
            for each in target["metrics"]
            if each["type"] != "count"
        }

    def _name(self, one, metrics):
        if [each["type"] for each in metrics].count(one["type"]) == 1:
            return COLUMN_NAMES[one["type"]]
        return f"{COLUMN_NAMES[one['type']]} {one['field']}" if "field" in one else one["settings"]["script"]


def query_string(text):
    return {"query_string": {"query": text, "analyze_wildcard": True}} if text else {"match_all": {}}


def metric(type, field):
    assert type in ("sum", "avg", "max", "cardinality"), "every viewer has these"
    return {type: {"field": field}}


def script(paths, source):
    return {"bucket_script": {"buckets_path": paths, "script": source, "gap_policy": "skip"}}


def _sortable(each):
    return {} if each["type"] == "count" else {each["id"]: metric(each["type"], each["field"])}


def nest(terms, metrics, inner):
    for field, size, by, order in reversed(terms):
        path, sorter = (by, {by: metrics[by]}) if by in metrics else ("_count", {})
        inner = {
            "terms": {"terms": {"field": field, "size": size, "order": {path: order}}, "aggs": inner | sorter}
        }
    return inner


def rows(holder, keys=()):
    if "terms" not in holder:
        yield keys, holder
    for bucket in holder.get("terms", {}).get("buckets", []):
        yield from rows(bucket, (*keys, bucket["key"]))


def value(bucket, id, leaves):
    return bucket.get(id, {}).get("value") if id in leaves else bucket["doc_count"]


def points(holder, id, leaves):
    return {bucket["key"] // 1000: value(bucket, id, leaves) for bucket in holder["time"]["buckets"]}
