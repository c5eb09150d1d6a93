import json
import re
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shipper.documents import catalog
from shipper.errors import OutputError
from shipper.outputs.templates import shipped
from shipper.settings import Settings
from shipper.views.dashboards import grafana, install, kibana
from shipper.views.dashboards.definitions import DASHBOARDS
from shipper.views.dashboards.panels import Chart, Listing, Ranking
from shipper.views.measures import EACH_READING, OneOf
from tests.generate import dashboards

OBJECTS = [json.loads(line) for line in kibana.export(Settings(prefix="lab")).splitlines()]
PANELS = [panel for board in DASHBOARDS for panel in board.panels]
NUMBERS = {"long", "double", "float", "scaled_float"}


def test_the_files_in_deploy_are_those_that_the_definitions_give():
    there = {path: path.read_text() for path in dashboards.FOLDER.rglob("*") if path.is_file()}
    assert there == dashboards.files(), "run: python -m tests.generate.dashboards"


def test_objects_have_the_stamps_of_7_10_and_follow_the_prefix():
    stamps = {"index-pattern": "7.6.0", "visualization": "7.10.0", "search": "7.9.3", "dashboard": "7.9.3"}
    assert len({saved["id"] for saved in OBJECTS}) == len(OBJECTS)
    for saved in OBJECTS:
        assert saved.keys() == {"type", "id", "attributes", "references", "migrationVersion"}
        assert saved["migrationVersion"] == {saved["type"]: stamps[saved["type"]]}
        assert saved["id"].startswith("lab-")
    assert "htcondor" not in json.dumps(OBJECTS)


def test_every_reference_is_used_and_resolves():
    known = {(saved["type"], saved["id"]) for saved in OBJECTS}
    for saved in (saved for saved in OBJECTS if saved["type"] != "index-pattern"):
        source = json.loads(saved["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])
        used = [place["panelRefName"] for place in json.loads(saved["attributes"].get("panelsJSON", "[]"))]
        used += [source["indexRefName"]] if "indexRefName" in source else []
        assert [reference["name"] for reference in saved["references"]] == used
        assert {(reference["type"], reference["id"]) for reference in saved["references"]} <= known


def test_tsvb_panels_have_what_its_schema_requires():
    states = [
        json.loads(saved["attributes"]["visState"]) for saved in OBJECTS if saved["type"] == "visualization"
    ]
    panels = [state["params"] for state in states if state["type"] == "metrics"]
    assert panels
    for panel in panels:
        for name in (
            "axis_formatter",
            "axis_position",
            "axis_scale",
            "id",
            "index_pattern",
            "interval",
            "type",
        ):
            assert isinstance(panel[name], str)
        assert {type(panel[name]) for name in ("show_grid", "show_legend", "drop_last_bucket")} == {int}
        assert isinstance(panel.get("pivot_rows", ""), str)
        for series in panel["series"]:
            for name in ("axis_position", "chart_type", "color", "formatter", "id", "split_mode", "stacked"):
                assert isinstance(series[name], str)
            assert isinstance(series.get("terms_size", ""), str)
            # TSVB finds the metric that a variable names by the start of its id.
            ids = [metric["id"] for metric in series["metrics"]]
            assert [a for a in ids for b in ids if a.startswith(b)] == ids


def test_no_panels_overlap():
    layouts = [
        [place["gridData"] for place in json.loads(saved["attributes"]["panelsJSON"])]
        for saved in OBJECTS
        if saved["type"] == "dashboard"
    ] + [[panel["gridPos"] for panel in grafana.dashboard(board, "x")["panels"]] for board in DASHBOARDS]
    for layout in layouts:
        cells = [(g["x"] + x, g["y"] + y) for g in layout for x in range(g["w"]) for y in range(g["h"])]
        assert len(cells) == len(set(cells))


@pytest.mark.parametrize("engine", grafana.PLUGINS)
def test_each_grafana_panel_has_a_variable_that_finds_a_provisioned_data_source(engine):
    folder = dashboards.FOLDER / f"grafana-{engine}"
    for path in folder.glob("*.json"):
        board = json.loads(path.read_text())
        variables = {f"${{{each['name']}}}": each for each in board["templating"]["list"]}
        for panel in board["panels"]:
            variable = variables[panel["datasource"]["uid"]]
            ending = variable["regex"].strip("/$")
            assert (
                f"name: htcondor{ending}\n    type: {variable['query']}\n"
                in (folder / "datasources.yaml").read_text()
            )
            queries = [target for target in panel["targets"] if "expression" not in target]
            assert all(target["datasource"] == panel["datasource"] for target in queries)


def mapped_type(kind, field):
    if field.startswith("labels.") and kind == "metrics":
        return "keyword"
    mapping = shipped()[catalog.table(kind)]["template"]["mappings"]
    for name in field.split("."):
        mapping = (mapping.get("properties") or mapping["fields"])[name]
    return mapping["type"]


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel.title)
def test_every_field_is_mapped_with_a_type_that_allows_its_use(panel):
    uses, conditions = [], panel.where
    if isinstance(panel, Listing):
        uses += [(field, {"keyword", "text", "date", "boolean", *NUMBERS}) for field in panel.fields]
    else:
        keys = panel.by.values() if isinstance(panel, Ranking) else filter(None, [panel.by])
        uses += [(field, {"keyword", "long"}) for field in keys]
        allowed = {
            "sum": NUMBERS,
            "avg": NUMBERS,
            "max": {"date", *NUMBERS},
            "cardinality": {"date", "keyword"},
        }
        for measure in panel.measures:
            uses += [(part.field, allowed[part.function]) for part in measure.parts if part.field]
            conditions += measure.where
            assert isinstance(panel, Chart) or not measure.where, "Grafana cannot filter one column"
    for condition in conditions:
        by_value = {str: {"keyword"}, int: NUMBERS, bool: {"boolean"}}
        uses.append(
            (
                condition.field,
                by_value[type(condition.values[0])] if isinstance(condition, OneOf) else NUMBERS,
            )
        )
    assert [field for field, types in uses if mapped_type(panel.kind, field) not in types] == []


def test_the_pool_dashboard_names_metrics_and_labels_that_the_stock_set_gives(shipper, samples, tmp_path):
    dumps = (samples / f"collector/{name}.ads" for name in ("slots", "schedd", "negotiator"))
    busy = 'MyType = "Submitter"\nName = "a@b"\nIdleJobs = 1\nRunningJobs = 1\nHeldJobs = 1\n'
    gpu = 'MyType = "Machine"\nName = "slot1@g"\nState = "Unclaimed"\nActivity = "Idle"\nGPUs = 1\n'
    (tmp_path / "ads").write_text("\n\n".join([*(path.read_text() for path in dumps), busy, gpu]))
    metrics = shipper("metrics", "--ads", tmp_path / "ads", "--json").json_lines()
    metrics = [each | {f"labels.{name}": v for name, v in each.get("labels", {}).items()} for each in metrics]
    assert any(each["name"] == "ScheddListed" and each["labels.schedd"] for each in metrics)
    ((field, wanted),) = EACH_READING
    assert sum(each[field] in wanted for each in metrics) == 1
    for panel in next(board for board in DASHBOARDS if board.title == "Pool").panels:
        keys = set(panel.by.values() if isinstance(panel, Ranking) else filter(None, [panel.by]))
        for measure in panel.measures:
            where = panel.where + measure.where
            assert any(
                keys <= m.keys() and all(m.get(c.field) in c.values for c in where) for m in metrics
            ), where


@pytest.fixture
def importer():
    """Stands in for the import API, as no Kibana can be had."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            form = message_from_bytes(f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode() + body)
            server.requests.append((self.path, self.headers, form.get_payload()))
            reply = json.dumps(server.reply).encode()
            self.send_response(server.status)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_setup_uploads_the_objects_of_its_prefix(importer, shipper, cluster):
    importer.reply = {"success": True, "successCount": len(OBJECTS)}
    result = shipper("setup", *cluster.flags, "--dashboards-url", f"{importer.url}/s/team")
    assert f"Imported {len(OBJECTS)} dashboard objects" in result.stdout
    ((path, headers, (file,)),) = importer.requests
    assert path == "/s/team/api/saved_objects/_import?overwrite=true"
    assert headers["osd-xsrf"] == headers["kbn-xsrf"] == "true"
    assert (file.get_param("name", header="content-disposition"), file.get_filename()) == (
        "file",
        "condor-shipper.ndjson",
    )
    assert file.get_payload() == kibana.export(Settings(prefix=cluster.prefix))


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (200, {"success": False, "errors": [{"id": "x", "error": {"type": "conflict"}}]}, "x (conflict)"),
        (200, {"result": "created"}, "usually on port 5601"),
        (422, {"message": "belongs to a more recent version"}, "a more recent version"),
    ],
)
def test_an_import_that_fails_says_why(importer, status, reply, message):
    importer.status, importer.reply = status, reply
    with pytest.raises(OutputError, match=re.escape(message)):
        install(importer.url, Settings())
