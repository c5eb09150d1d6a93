import gzip
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shipper.errors import ConfigError
from shipper.outputs.connection import ClusterError, Connection
from shipper.settings import Settings
from shipper.settings.cluster import Cluster
from tests.lab.machine import free_port
from tests.outputs.receivers import http_reply, scripted

FINE = http_reply(200, b'{"ok":true}')


def connect(*urls, **cluster):
    return Connection(Settings(url=urls, cluster=Cluster(**cluster)))


def failure(connection, method="GET", path="/", body=None):
    with pytest.raises(ClusterError) as caught:
        connection.request(method, path, body)
    return caught.value


def failure_of(reply):
    with scripted(reply) as server:
        error = failure(connect(server.url))
    assert str(error).startswith(server.url)
    assert len(server.requests) == 1
    return error


def test_threads_share_a_connection_to_the_real_cluster(cluster):
    connection, index = connect(cluster.url), f"{cluster.prefix}-jobs-1"
    connection.request("PUT", index)

    def write(n):
        lines = b'{"index":{"_id":"ap#%d"}}\n{"n":%d}\n' % (n, n)
        return connection.request("POST", f"{index}/_bulk", lines)["items"][0]["index"]["_id"]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(write, range(40))) == [f"ap#{n}" for n in range(40)]
    assert connection.request("GET", f"{index}/_doc/ap#7")["_source"] == {"n": 7}


def test_the_real_clusters_error_keeps_its_status_type_and_reason(cluster):
    error = failure(connect(cluster.url), path=f"{cluster.prefix}/_search")
    assert (error.status, error.type) == (404, "index_not_found_exception")
    assert error.reason == f"no such index [{cluster.prefix}]"


def test_the_clock_is_the_servers_and_not_a_proxys(cluster_url):
    reply = http_reply(200, b'[{"epoch":"1500000000"}]', "Date: Sun, 09 Sep 2001 01:46:40 GMT")
    with scripted(reply) as server:
        assert connect(server.url).server_seconds() == 1_500_000_000
    assert connect(cluster_url).server_seconds() == pytest.approx(time.time(), abs=300)


def test_ready_bytes_go_out_untouched_under_the_path_prefix():
    with scripted(FINE) as server:
        params = {"refresh": True, "filter_path": "a,b", "unset": None}
        connect(f"{server.url}/es/").request("POST", "/_bulk", b"{ }\n\xff\n", params)
    [sent] = server.requests
    assert (sent.path, sent.body) == ("/es/_bulk?refresh=true&filter_path=a%2Cb", b"{ }\n\xff\n")
    assert sent.headers.get_all("Content-Type") == ["application/x-ndjson"]


def test_another_server_takes_extra_headers_and_the_same_credentials(monkeypatch):
    monkeypatch.setenv("CONDOR_SHIPPER_TOKEN", "abc")
    headers = {"Content-Type": "multipart/form-data; boundary=x", "osd-xsrf": "true"}
    with scripted(FINE) as server:
        Connection(Settings(), urls=[server.url]).request("POST", "api/import", b"--x--", headers=headers)
    sent = server.requests[0].headers
    assert sent.get_all("Content-Type") == ["multipart/form-data; boundary=x"]
    assert (sent["osd-xsrf"], sent["Authorization"]) == ("true", "Bearer abc")


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        (http_reply(200, b"<html>Sign in</html>"), None, "HTTP 200 with an HTML page"),
        (http_reply(200, b"<html>\xe9</html>"), None, "not JSON, perhaps a proxy's page"),
        (http_reply(200), None, "HTTP 200 with an empty body"),
        (http_reply(200, b"true"), None, "text that is not JSON"),
        (http_reply(200, b'{"errors":fa'), None, "JSON that is cut off"),
        (http_reply(200, b"{}", "Content-Length: 99"), None, "cut off"),
        (http_reply(200, b"2\r\n{}\r\n", "Transfer-Encoding: chunked"), None, "cut off"),
        (
            http_reply(200, gzip.compress(b"{}", mtime=0)[:12], "Content-Encoding: gzip"),
            None,
            "HTTP 200 with",
        ),
        (http_reply(302, b"{}", "Location: /login?state=x"), None, "redirects to '/login', and"),
        (http_reply(302, b"", "Location: /login;jsessionid=x"), None, "redirects to '/login', and"),
        (http_reply(302, b"", "Location: /login#access_token=x"), None, "redirects to '/login', and"),
        (http_reply(400, b"<html>"), None, "HTTP 400 with an HTML page"),
        (http_reply(404, b"<html>"), None, "HTTP 404 with an HTML page"),
        (http_reply(502, b"<html>"), None, "HTTP 502 with an HTML page"),
        (b"", None, "closed the connection without an HTTP reply. If it expects TLS"),
        (b"SSH-2.0\r\n", None, "without an HTTP reply"),
        (http_reply(401, b"Unauthorized"), 401, "wants credentials: set username and password_file"),
        (http_reply(403, b"<html>"), 403, "lacks a right"),
        (http_reply(413), 413, "larger than the server or its proxy allows"),
        (http_reply(429, b"<html>"), 429, "too many requests"),
        (http_reply(403, b'{"Message":"User: anonymous"}'), 403, "HTTP 403: User: anonymous."),
        (http_reply(405, b'{"error":"Incorrect\\nmethod"}'), 405, "HTTP 405: Incorrect method."),
    ],
)
def test_a_bad_reply_is_explained_and_not_retried(reply, status, message):
    error = failure_of(reply)
    assert message in str(error)
    assert error.status == status


def test_an_error_shaped_as_in_elasticsearchs_specification_gives_all_its_reasons():
    inner = {"type": "illegal_argument_exception", "reason": "Limit of total fields \ud83d"}
    middle = {"type": "x", "reason": None, "caused_by": inner}
    outer = {"type": "document_parsing_exception", "reason": "failed to parse", "caused_by": middle}
    error = failure_of(http_reply(400, json.dumps({"error": outer | {"root_cause": [inner]}}).encode()))
    assert (error.type, error.reason) == (outer["type"], "failed to parse: Limit of total fields  ")


def test_a_write_block_is_not_blamed_on_rights():
    error = failure_of(http_reply(403, b'{"error":{"type":"cluster_block_exception","reason":"read-only"}}'))
    assert str(error).endswith("HTTP 403: cluster_block_exception: read-only.")


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = failure(connect(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout_seconds=0.05))
    assert "within 0.05 s. Check the server and firewalls, or raise cluster.timeout_seconds" in str(error)


def test_an_unknown_host_is_explained(monkeypatch):
    def unknown(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "does not resolve (Name or service not known)" in str(failure(connect("http://search.invalid")))


@pytest.mark.parametrize("fault", [b"", http_reply(200, b"<html>"), http_reply(503, b'{"error":"down"}')])
def test_failover_stays_with_the_url_that_works_and_comes_back_when_that_fails(fault):
    with scripted(fault) as first, scripted(FINE) as second:
        connection = connect(first.url, second.url)
        assert [connection.request("GET", "/") for _ in range(3)] == [{"ok": True}] * 3
        assert (len(first.requests), connection.url) == (1, second.url)
        first.reply, second.reply = FINE, fault
        assert connection.request("GET", "/") == {"ok": True}
        assert (len(second.requests), connection.url) == (4, first.url)


@pytest.mark.parametrize("status", [400, 401, 429])
def test_the_clusters_own_refusal_is_not_taken_to_another_url(status):
    with scripted(http_reply(status, b"{}")) as first, scripted(FINE) as second:
        assert failure(connect(first.url, second.url)).status == status
    assert second.requests == []


def test_when_every_url_fails_each_is_named_with_its_cause():
    port = free_port()
    with scripted(http_reply(503, b'{"error":"no master"}')) as server:
        error = failure(connect(f"http://127.0.0.1:{port}", server.url))
    assert str(error) == (
        f"http://127.0.0.1:{port} refused the connection on port {port}. Start the server, or correct url. "
        f"{server.url} answered HTTP 503: no master."
    )
    assert error.status == 503


def test_no_url_is_a_configuration_error():
    with pytest.raises(ConfigError, match="Give --url"):
        connect()
