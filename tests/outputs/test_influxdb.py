import uuid
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shipper.errors import ConfigError, OutputError
from shipper.outputs.influxdb import InfluxDb, Options
from shipper.settings import Settings
from tests.lab.client import request
from tests.lab.machine import free_port
from tests.outputs.receivers import awkward_metrics, http_reply, metric, running, scripted

CONFIG = """
reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:{backup_port}"
meta = {{ dir = "{folder}/meta" }}
data = {{ dir = "{folder}/data", wal-dir = "{folder}/wal" }}
monitor = {{ store-enabled = false }}
http = {{ bind-address = "127.0.0.1:{port}", auth-enabled = true, log-enabled = false }}
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("influxdb"), free_port()
    (folder / "conf").write_text(CONFIG.format(folder=folder, port=port, backup_port=free_port()))
    with running("influxd", "-config", folder / "conf", port=port, folder=folder):
        create = "CREATE USER al WITH PASSWORD 'hunter2' WITH ALL PRIVILEGES"
        request(f"http://127.0.0.1:{port}", "POST", "query", q=create)
        yield f"127.0.0.1:{port}"


@pytest.fixture
def influx(address, monkeypatch):
    name = f"db{uuid.uuid4().hex}"

    def query(text):
        reply = request(f"http://al:hunter2@{address}", "POST", "query", q=text, db=name, epoch="s")
        return reply["results"][0].get("series", [])

    def send(*documents, database=name):
        output = InfluxDb(Options(url=f"http://{address}", database=database, username="al"), Settings())
        return output.send(documents)

    monkeypatch.setenv("CONDOR_SHIPPER_INFLUXDB_PASSWORD", "hunter2")
    query(f"CREATE DATABASE {name} WITH DURATION 2d")
    return SimpleNamespace(query=query, send=send)


def test_whole_and_real_values_share_a_series_and_keep_their_own_time(influx):
    labels = {"user": "al, b=c"}
    old, new = metric("jobs", 7, labels, age_seconds=900), metric("jobs", 2.5e-7, labels)
    assert not influx.send(old, new).refused
    [series] = influx.query("SELECT value FROM jobs GROUP BY *")
    assert series["tags"] == {"pool": "cm.example", "user": "al, b=c"}
    assert series["values"] == [[old.seconds, 7], [new.seconds, 2.5e-7]]


def test_awkward_series_stay_apart(influx):
    documents = awkward_metrics()
    assert not influx.send(*documents).refused
    values = [series["values"][0][1] for series in influx.query("SELECT value FROM /.*/ GROUP BY *")]
    assert sorted(values) == list(range(len(documents)))


def test_any_text_comes_back(influx):
    texts = st.text(alphabet=' ,="\\\n\r\t#%aé', max_size=6)

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(name=texts, label=texts, value=texts, text=texts)
    def check(name, label, value, text):
        mark = uuid.uuid4().hex
        first = metric(f"m{name}", text, {"a": mark, f"k{label}": f"v{value}"})
        assert not influx.send(first, metric("next", "line")).refused
        [series] = influx.query(f"SELECT text FROM /^m/ WHERE a = '{mark}' GROUP BY *")
        tags = {unquote(key): unquote(tag) for key, tag in series["tags"].items() if tag}
        assert tags == {"a": mark, "pool": "cm.example", f"k{label}": f"v{value}"}
        assert (unquote(series["name"]), series["values"][0][1]) == (f"m{name}", text)

    check()


def test_a_point_past_retention_is_refused_and_its_neighbours_arrive(influx):
    ancient = metric("jobs", 0, age_seconds=30 * 86400)
    [(document, reason)] = influx.send(metric("jobs", 1, {"n": "1"}), ancient, metric("jobs", 2)).refused
    assert document == ancient
    assert "beyond retention policy" in reason
    assert influx.query("SELECT sum(value) FROM jobs")[0]["values"] == [[0, 3]]


def test_a_missing_database_or_a_wrong_password_makes_the_batch_wait(influx, monkeypatch):
    with pytest.raises(OutputError, match=r'database not found: "nope". Check \[outputs.influxdb\]'):
        influx.send(metric("jobs", 1), database="nope")
    monkeypatch.setenv("CONDOR_SHIPPER_INFLUXDB_PASSWORD", "wrong")
    with pytest.raises(
        OutputError, match=r"401.*check the username 'al' and CONDOR_SHIPPER_INFLUXDB_PASSWORD"
    ):
        influx.send(metric("jobs", 1))


@pytest.mark.parametrize("status", [200, 400, 502])
def test_a_proxys_page_neither_acknowledges_nor_refuses(status):
    with (
        scripted(http_reply(status, b"<html>")) as server,
        pytest.raises(OutputError, match=f"HTTP {status}"),
    ):
        InfluxDb(Options(url=server.url), Settings()).send([metric("jobs", 1)])


def test_a_bucket_is_written_through_the_second_api_with_a_token(monkeypatch):
    monkeypatch.setenv("CONDOR_SHIPPER_INFLUXDB_TOKEN", "abc==")
    with scripted(http_reply(204)) as server:
        InfluxDb(Options(url=server.url, bucket="b", organization="o g"), Settings()).send(
            [metric("jobs", 1)]
        )
    assert server.requests[0].path == "/api/v2/write?bucket=b&org=o%20g&precision=s"
    assert server.requests[0].headers["Authorization"] == "Token abc=="


def test_a_token_is_not_sent_in_clear_to_another_host(monkeypatch):
    monkeypatch.setenv("CONDOR_SHIPPER_INFLUXDB_TOKEN", "abc==")
    with pytest.raises(ConfigError, match=r"outputs\.influxdb\.allow_cleartext_credentials"):
        InfluxDb(Options(url="http://influx.invalid:8086"), Settings())


def test_a_password_typed_after_the_username_is_refused(monkeypatch):
    monkeypatch.setenv("CONDOR_SHIPPER_INFLUXDB_PASSWORD", "hunter2")
    with pytest.raises(ConfigError, match=r"^outputs\.influxdb\.username must hold no colon"):
        InfluxDb(Options(username="al:hunter2"), Settings())
