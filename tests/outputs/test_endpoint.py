"""TLS, through a real nginx in front of the real cluster."""

import datetime
from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from shipper import config
from shipper.errors import ConfigError
from shipper.outputs.connection import ClusterError, Connection
from shipper.settings import Settings
from shipper.settings.cluster import Cluster
from tests.lab.machine import free_port
from tests.outputs.receivers import running

CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
  access_log off; client_max_body_size 100k;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  ssl_protocols TLSv1.2 TLSv1.3; ssl_client_certificate ca.pem;
  {servers}
}}
"""
SERVER = """
server {{
  listen 127.0.0.1:{port} ssl; ssl_certificate {name}.pem; ssl_certificate_key {name}.pem;
  ssl_verify_client {verify};
  proxy_set_header Authorization "";
  location / {{ proxy_pass {cluster}/; }}
  location /es/ {{ auth_basic es; auth_basic_user_file users; proxy_pass {cluster}/; }}
  location /denied/ {{ deny all; }}
}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, ca, other = tmp_path_factory.mktemp("nginx"), trustme.CA(), trustme.CA()
    client = ca.issue_cert("agent")
    blobs = {
        "ca": ca.cert_pem,
        "other-ca": other.cert_pem,
        "good": ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "mutual": ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "misnamed": ca.issue_cert("search.example").private_key_and_cert_chain_pem,
        "expired": ca.issue_cert(
            "127.0.0.1", not_after=datetime.datetime(2020, 1, 1)
        ).private_key_and_cert_chain_pem,
        "client": client.cert_chain_pems[0],
        "client-key": client.private_key_pem,
        "stranger": other.issue_cert("agent").private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / f"{name}.pem")
    key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    (folder / "locked.pem").write_bytes(key.private_bytes(*form, serialization.BestAvailableEncryption(b"x")))
    (folder / "windows.pem").write_bytes(b"\xef\xbb\xbf" + ca.cert_pem.bytes().replace(b"\n", b"\r\n"))
    (folder / "users").write_text("al:{PLAIN}hunter2\n")
    (folder / "password").write_text("hunter2\n")
    return folder


@pytest.fixture(scope="module")
def nginx(folder, cluster_url):
    ports = {name: free_port() for name in ("good", "mutual", "misnamed", "expired")}
    servers = "".join(
        SERVER.format(port=port, name=name, verify="on" if name == "mutual" else "off", cluster=cluster_url)
        for name, port in ports.items()
    )
    (folder / "nginx.conf").write_text(CONFIG.format(folder=folder, servers=servers))
    with running("nginx", "-e", "stderr", "-c", folder / "nginx.conf", port=ports["expired"], folder=folder):
        yield SimpleNamespace(**{name: f"https://127.0.0.1:{port}" for name, port in ports.items()})


@pytest.fixture(autouse=True)
def credentials_directory(folder, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))


def connect(url, ca_file="ca.pem", **cluster):
    table = config.convert({"ca_file": ca_file, **cluster}, Cluster, "config.toml")
    return Connection(Settings(url=(url,), cluster=table))


def test_documents_arrive_with_a_private_ca_a_client_certificate_a_password_and_a_prefix(nginx, cluster):
    certificate = {"certificate_file": "client.pem", "key_file": "client-key.pem"}
    connection = connect(f"{nginx.mutual}/es", username="al", password_file="password", **certificate)
    connection.request("POST", f"{cluster.prefix}-jobs-1/_bulk", '{"index":{}}\n{"Owner":"é"}\n'.encode())
    assert cluster.documents("jobs") == [{"Owner": "é"}]


def test_the_systems_trust_store_is_the_default(nginx, folder, monkeypatch):
    with pytest.raises(ClusterError, match=r"not trusted \(unable to get local issuer.*cluster\.ca_file"):
        connect(nginx.good, ca_file=None).request("GET", "/")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
    assert "version" in connect(nginx.good, ca_file=None).request("GET", "/")


def test_a_ca_file_saved_on_windows_works(nginx):
    assert "version" in connect(nginx.good, ca_file="windows.pem").request("GET", "/")


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_site_can_turn_verification_off(nginx):
    assert "version" in connect(nginx.misnamed, ca_file=None, verify_certificate=False).request("GET", "/")


@pytest.mark.parametrize(
    ("server", "path", "cluster", "status", "message"),
    [
        ("good", "/", {"ca_file": "other-ca.pem"}, None, "certificate that is not trusted"),
        ("expired", "/", {}, None, "certificate has expired"),
        ("misnamed", "/", {}, None, "for another name than 127.0.0.1. Use that name in url"),
        ("mutual", "/", {}, None, "wants a client certificate"),
        ("mutual", "/", {"certificate_file": "stranger.pem"}, None, "wants a client certificate"),
        ("good", "/es/", {}, 401, "It wants credentials"),
        (
            "good",
            "/es/",
            {"username": "bo", "password_file": "password"},
            401,
            "'bo' and cluster.password_file",
        ),
        ("good", "/denied/", {}, 403, "lacks a right"),
        ("good", "/es", {}, None, "redirects are not followed"),
    ],
)
def test_a_refusal_names_the_url_and_the_cause(nginx, server, path, cluster, status, message):
    url = getattr(nginx, server)
    with pytest.raises(ClusterError, match=f"^{url} .*{message}") as caught:
        connect(url, **cluster).request("GET", path)
    assert caught.value.status == status


def test_the_wrong_scheme_is_explained_both_ways(nginx, cluster_url):
    with pytest.raises(ClusterError, match="expects TLS: start url with https://"):
        connect(nginx.good.replace("https:", "http:")).request("GET", "/")
    with pytest.raises(ClusterError, match=r"does not speak TLS.*start url with http://"):
        connect(cluster_url.replace("http:", "https:")).request("GET", "/")


def test_a_body_over_the_proxys_limit_is_a_413(nginx):
    with pytest.raises(ClusterError) as caught:
        connect(nginx.good).request("POST", "/_bulk", bytes(20_000_000))
    assert caught.value.status == 413


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"ca_file": "absent.pem"}, "cluster.ca_file names: No such file"),
        ({"certificate_file": "client.pem", "key_file": "absent"}, "cluster.key_file names: No such file"),
        ({"ca_file": "users"}, "cluster.ca_file must hold certificates in PEM form"),
        ({"certificate_file": "client.pem"}, "must hold a certificate and its key in PEM form"),
        ({"certificate_file": "client.pem", "key_file": "good.pem"}, "belongs to another certificate"),
        ({"certificate_file": "client.pem", "key_file": "locked.pem"}, "cluster.key_file is encrypted"),
        ({"key_file": "client-key.pem"}, "cluster.certificate_file is not"),
    ],
)
def test_a_bad_certificate_file_is_refused_at_once(cluster, message):
    with pytest.raises(ConfigError, match=message):
        connect("https://127.0.0.1", **cluster)


@pytest.mark.parametrize("setting", ["ca_file", "certificate_file", "key_file"])
def test_a_key_pasted_in_place_of_a_files_name_is_not_repeated(setting):
    cluster = {"certificate_file": "client.pem", setting: "-----BEGIN PRIVATE KEY-----\nhunter2\n"}
    with pytest.raises(ConfigError, match=f"cluster.{setting}") as caught:
        connect("https://127.0.0.1", **cluster)
    assert "hunter2" not in str(caught.value)
