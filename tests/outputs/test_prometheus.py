import json
import time
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from shipper.errors import ConfigError
from shipper.outputs import prometheus
from shipper.outputs.prometheus import Options, Prometheus
from shipper.settings import Settings
from tests.lab.client import Refused, request
from tests.lab.machine import free_port, wait_for
from tests.outputs.receivers import awkward_metrics, metric, running


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def output(port):
    with closing(Prometheus(Options(port=port), Settings())) as output:
        yield output


def page(port):
    with closing(HTTPConnection("127.0.0.1", port)) as client:
        client.request("GET", "/metrics")
        return [line for line in client.getresponse().read().decode().splitlines() if line[0] != "#"]


def test_the_real_prometheus_scrapes_every_awkward_series_apart(output, port, tmp_path):
    documents = awkward_metrics()
    note = 'a "b"\\\nc é'
    assert not output.send([*documents, metric("note", note, ganglia={"desc": note})]).refused
    job = {
        "job_name": "agent",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (tmp_path / "conf").write_text(json.dumps({"scrape_configs": [job]}))
    web = free_port()

    def query(text):
        try:
            return request(f"http://127.0.0.1:{web}", "GET", "api/v1/query", query=text)["data"]["result"]
        except Refused:  # it is still starting
            return None

    flags = (f"--config.file={tmp_path}/conf", f"--storage.tsdb.path={tmp_path}/data")
    with running("prometheus", *flags, f"--web.listen-address=127.0.0.1:{web}", port=web, folder=tmp_path):
        assert wait_for(lambda: query("up"))[0]["value"][1] == "1"
        numbers = query('{__name__=~"htcondor_.*", text=""}')
        [info] = query("htcondor_note_info")
    assert sorted(int(series["value"][1]) for series in numbers) == list(range(len(documents)))
    assert info["metric"]["text"] == note


def test_an_invalid_name_is_made_valid_and_kept_in_a_label(output, port):
    output.send([metric("al@x-Memory", 2, {"user": "al"})])
    assert page(port) == ['htcondor_al_x_Memory{original_name="al@x-Memory",pool="cm.example",user="al"} 2.0']


def test_the_newest_value_or_text_replaces_the_last_in_whatever_order_they_come(output, port):
    output.send([metric("v", "1", age_seconds=60), metric("v", "2"), metric("v", "0", age_seconds=120)])
    assert page(port) == ['htcondor_v_info{pool="cm.example",text="2"} 1.0']


def test_a_text_beside_a_number_is_served_too_until_a_value_comes_without_it(output, port):
    output.send([metric("AgentHeartbeat", 1, text="1.2.0"), metric("AgentPollOk", 0, text="No answer")])
    output.send([metric("AgentPollOk", 1)])
    assert page(port) == [
        'htcondor_AgentHeartbeat{pool="cm.example"} 1.0',
        'htcondor_AgentHeartbeat_info{pool="cm.example",text="1.2.0"} 1.0',
        'htcondor_AgentPollOk{pool="cm.example"} 1.0',
    ]


def test_a_series_vanishes_after_its_lifetime(output, port, monkeypatch):
    output.send(
        [metric("short", 1), metric("long", 2, lifetime_seconds=600), metric("dead", 3, age_seconds=241)]
    )
    assert [line.partition("{")[0] for line in page(port)] == ["htcondor_short", "htcondor_long"]
    monkeypatch.setattr(prometheus, "time", SimpleNamespace(time=lambda: time.time() + 181))
    assert page(port) == ['htcondor_long{pool="cm.example"} 2.0']


def test_an_absent_series_vanishes_at_once(output, port):
    output.send([metric("mean", 2, age_seconds=60), metric("note", "x", age_seconds=60), metric("sum", 1)])
    output.send([metric("mean", None, absent=True), metric("note", None, absent=True)])
    assert page(port) == ['htcondor_sum{pool="cm.example"} 1.0']


def test_a_port_in_use_is_a_clear_error_until_it_is_closed(port):
    with closing(Prometheus(Options(port=port), Settings())) as first:
        first.send([metric("jobs", 1)])
        assert len(page(port)) == 1
        with pytest.raises(ConfigError, match=rf"127.0.0.1:{port}: .*already in use.*\[outputs.prometheus\]"):
            Prometheus(Options(port=port), Settings())
    with closing(Prometheus(Options(port=port), Settings())):
        assert page(port) == []
