"""Writes deploy/dashboards/ from the panels' definitions: `python -m tests.generate.dashboards`."""

import json
from pathlib import Path

from shipper.outputs.indices import index_pattern
from shipper.settings import Settings
from shipper.views.dashboards import grafana, kibana
from shipper.views.dashboards.definitions import DASHBOARDS, KINDS
from shipper.views.dashboards.panels import slug

FOLDER = Path(__file__).parents[2] / "deploy/dashboards"


def files():
    """The text that each generated file should have."""
    texts = {FOLDER / "saved-objects.ndjson": kibana.export(Settings())}
    for engine, plugin in grafana.PLUGINS.items():
        folder = FOLDER / f"grafana-{engine}"
        texts[folder / "datasources.yaml"] = _data_sources(engine, plugin)
        for board in DASHBOARDS:
            texts[folder / f"{slug(board.title)}.json"] = _one_panel_a_line(grafana.dashboard(board, plugin))
    return texts


def _one_panel_a_line(board):
    panels = ",\n".join(json.dumps(panel) for panel in board.pop("panels"))
    return f'{json.dumps(board)[:-1]}, "panels": [\n{panels}\n]}}\n'


def _data_sources(engine, plugin):
    settings = Settings()
    lines = [
        "# For Grafana's provisioning/datasources/. See docs/dashboards.md.",
        "apiVersion: 1",
        "datasources:",
    ]
    for kind in KINDS:
        options = {
            "timeField": "@timestamp",
            "database" if engine == "opensearch" else "index": index_pattern(settings, kind),
        }
        if engine == "opensearch":
            options |= {"flavor": "opensearch", "version": "2.19.0"}
        lines += [f"  - name: {settings.prefix}-{kind}", f"    type: {plugin}", "    access: proxy"]
        lines += ["    url: http://localhost:9200", f"    jsonData: {json.dumps(options)}"]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
