"""For the outputs' tests: real servers on loopback, a scripted one for faults, and metric documents."""

import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from shipper.records import digest, document
from tests.lab.machine import program, wait_for

# Any two of these would merge under some careless escaping.
AWKWARD = [
    *("a b", "a_b", "a.b", "a,b", "a=b", "a;b", "a:b", "a/b", "a--b", "a\nb", "a\\nb", "a\r\nb", "a\0b"),
    *("a%20b", "a\\ b", "a\\", "50%", "", '""', '"', "'", "<a&b>", "~a", "#a", "_a", "1a", "..", " "),
    *('a{b="c"}', "é", "è", "日本", "\u2028", "pool", "label_pool", "name", "time", "value", "text"),
    *("original_name", "__name__", "heartbeat", "location"),
]


def metric(name, value, labels=None, age_seconds=0, **fields):
    fields = {"name": name, "text" if isinstance(value, str) else "value": value, **fields}
    defaults = {"labels": labels or {}, "pool": "cm.example", "interval_seconds": 60, "lifetime_seconds": 180}
    return document(
        "metrics", digest(repr((name, labels))), int(time.time()) - age_seconds, defaults | fields
    )


def awkward_metrics():
    """Series whose values count from 0: each awkward text as a name, a label and a label's value."""
    series = [(f"awkward{text}", {}) for text in AWKWARD] + [(text, {}) for text in AWKWARD if text]
    series += [("awkward", {text: "x"}) for text in AWKWARD] + [("awkward", {"k": text}) for text in AWKWARD]
    return [metric(name, number, labels) for number, (name, labels) in enumerate(series)]


@contextmanager
def running(name, *arguments, port, folder, env=None):
    """The program `name`, from when it listens on `port`."""

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program(name), *map(str, arguments)], stdout=log, stderr=log, env=env)
    try:
        wait_for(listens, f"{name} to listen")
        yield process
    finally:
        process.kill()
        process.wait()


def http_reply(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} X", "Connection: close", *headers]
    if not any(header.startswith(("Content-Length", "Transfer-Encoding")) for header in headers):
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


@contextmanager
def scripted(reply):
    """Answers every request with the bytes in `.reply`, and lists them in `.requests`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            self.wfile.write(server.reply)

        do_GET = do_POST = do_PUT = do_HEAD = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply, server.requests, server.url = reply, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
