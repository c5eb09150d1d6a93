import hashlib
import hmac
import logging
import os
import re
import sys
import traceback

import pytest

from shipper.errors import ConfigError
from shipper.outputs.connection import ClusterError, Connection
from shipper.settings import Settings
from shipper.settings.cluster import Cluster
from tests.outputs.receivers import http_reply, scripted

WAYS = {
    "password": ({"CONDOR_SHIPPER_PASSWORD": "hunter2"}, {"username": "al"}),
    "api key": ({"CONDOR_SHIPPER_API_KEY": "id:hunter2"}, {}),
    "token": ({"CONDOR_SHIPPER_TOKEN": "hunter2"}, {}),
    "aws": (
        {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "sesame", "AWS_SESSION_TOKEN": "hunter2"},
        {"aws_region": "eu-west-1"},
    ),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """No credentials of this machine's, and no looking for any on the network."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "CONDOR_"))}
    files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull)
    monkeypatch.setattr(os, "environ", kept | files | {"AWS_EC2_METADATA_DISABLED": "true"})


@pytest.fixture
def server():
    with scripted(http_reply(200, b"{}")) as server:
        yield server


def connect(url, variables=(), **cluster):
    os.environ.update(variables)
    return Connection(Settings(url=(url,), cluster=Cluster(**cluster)))


@pytest.mark.parametrize(
    ("variables", "cluster", "header"),
    [
        ({}, {}, None),
        ({"CONDOR_SHIPPER_PASSWORD": "pä:ss"}, {"username": "al"}, "Basic YWw6cMOkOnNz"),
        ({"CONDOR_SHIPPER_API_KEY": "aWQ6a2V5"}, {}, "ApiKey aWQ6a2V5"),
        ({"CONDOR_SHIPPER_API_KEY": "id:key"}, {}, "ApiKey aWQ6a2V5"),
        ({"CONDOR_SHIPPER_TOKEN": "a.b.c "}, {}, "Bearer a.b.c"),
    ],
)
def test_each_way_sends_the_header_that_the_engines_document(server, variables, cluster, header):
    connect(server.url, variables, **cluster).request("GET", "/")
    assert server.requests[0].headers["Authorization"] == header


def test_a_token_is_read_again_and_a_moment_without_one_only_delays(server, tmp_path):
    token = tmp_path / "token"
    token.write_text("one\n")
    connection = connect(server.url, token_file=token)
    connection.request("GET", "/")
    token.write_text("")
    with pytest.raises(ClusterError, match=r"cluster\.token_file is empty"):
        connection.request("GET", "/")
    token.write_text("two\n")
    connection.request("GET", "/")
    assert [sent.headers["Authorization"] for sent in server.requests] == ["Bearer one", "Bearer two"]


@pytest.mark.parametrize(
    ("variables", "cluster", "message"),
    [
        ({}, {"username": "al"}, "set cluster.password_file or CONDOR_SHIPPER_PASSWORD"),
        ({"CONDOR_SHIPPER_PASSWORD": "x"}, {}, "is set, but cluster.username is not"),
        ({"CONDOR_SHIPPER_TOKEN": "x", "CONDOR_SHIPPER_API_KEY": "y"}, {}, "Keep one way to authenticate"),
        ({"CONDOR_SHIPPER_TOKEN": "Bearer x"}, {}, "must hold the token alone"),
    ],
)
def test_incomplete_or_clashing_credentials_are_refused_at_once(server, variables, cluster, message):
    with pytest.raises(ConfigError, match=message):
        connect(server.url, variables, **cluster)


@pytest.mark.parametrize(("variables", "cluster"), WAYS.values(), ids=WAYS)
def test_credentials_go_in_clear_only_to_loopback_unless_the_site_says_so(variables, cluster):
    """No request is made: the constructor decides."""
    for url in ("http://search.invalid", "http://127.0.0.1.invalid", "http://localhost.invalid"):
        with pytest.raises(ConfigError, match=r"unencrypted.*cluster\.allow_cleartext_credentials"):
            connect(url, variables, **cluster)
        assert connect(url, variables, **cluster, allow_cleartext_credentials=True).url == url
    for url in ("http://localhost:9200", "http://127.0.0.2", "http://[::1]:9200"):
        assert connect(url, variables, **cluster).url == url


@pytest.mark.parametrize(("variables", "cluster"), WAYS.values(), ids=WAYS)
def test_no_secret_or_body_shows_even_if_the_server_repeats_it(server, caplog, recwarn, variables, cluster):
    caplog.set_level(logging.DEBUG)
    connection = connect(server.url, variables, **cluster)
    connection.request("POST", "/", {"private": "payload"})
    sent = server.requests[0].headers
    secret = sent["X-Amz-Security-Token"] or sent["Authorization"].split()[1]
    server.reply = http_reply(401, b'{"error":"bad %s"}' % secret.encode(), f'Warning: 299 x "{secret}"')
    with pytest.raises(ClusterError, match=r"bad \*\*\*\. It refused the credentials: check") as caught:
        connection.request("POST", "/", {"private": "payload"})
    shown = [caplog.text, *traceback.format_exception_only(caught.value), caught.value.reason]
    shown += [repr(vars(connection)), *(str(warning.message) for warning in recwarn)]
    assert [word for word in (secret, "hunter2", "sesame", "payload") if word in "".join(shown)] == []


@pytest.mark.parametrize("repeated", [rb"ab\/cd==", rb"ab/cd\u003d\u003d"])
def test_a_secret_is_blanked_out_however_the_servers_json_escapes_it(server, repeated):
    server.reply = http_reply(401, b'{"error":"bad %s"}' % repeated)
    with pytest.raises(ClusterError) as caught:
        connect(server.url, {"CONDOR_SHIPPER_TOKEN": "ab/cd=="}).request("GET", "/")
    assert caught.value.reason == "bad ***"


def test_a_password_typed_after_the_username_is_not_repeated(server):
    with pytest.raises(ConfigError, match=r"cluster\.username must hold no colon") as caught:
        connect(server.url, username="al:hunter2")
    assert "hunter2" not in str(caught.value)


def test_the_aws_signature_matches_one_worked_out_from_what_arrived(server):
    variables, cluster = WAYS["aws"]
    connection = connect(f"{server.url}/es", variables, **cluster)
    connection.request("POST", "a-*,b/_bulk", b"{}\n", {"filter_path": "items.*.error,x y"})
    [sent] = server.requests
    scope, names, signature = re.findall(r"=(?:AKID/)?([^,]+)", sent.headers["Authorization"])
    headers = "".join(f"{name}:{sent.headers[name]}\n" for name in names.split(";"))
    query = "filter_path=items.%2A.error%2Cx%20y"
    request = ["POST", "/es/a-%2A%2Cb/_bulk", query, headers, names, hashlib.sha256(sent.body).hexdigest()]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    key = b"AWS4sesame"
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{sent.headers['X-Amz-Date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert sent.path == f"/es/a-*,b/_bulk?{query}"
    assert scope.endswith("/eu-west-1/es/aws4_request")
    assert signature == key.hex()


def test_without_the_aws_extra_the_error_says_how_to_get_it(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(ConfigError, match="-m pip install botocore"):
        connect(server.url, aws_region="eu-west-1")
