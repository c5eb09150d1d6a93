"""An HTTP proxy on loopback that spoils requests on their way to a real cluster, or the replies to them.

with Proxy(cluster.url) as proxy:          # give the agent proxy.url
    proxy.inject(status(429), times=2)     # the next two bulk requests
    proxy.inject(reset, path="")           # every request, until proxy.heal()

A fault is a function that is given an `Exchange`, and ends it.
"""

import json
import socket
import struct
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.lab.machine import free_port

HTML = b"<html><body><h1>Please sign in</h1></body></html>"


class Proxy:
    def __init__(self, upstream_url):
        self.upstream = urlsplit(upstream_url)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.bulks = []  # The ids in each bulk request, if it `records`.
        self.records = True
        self.spoilt = 0
        self._lock = threading.Lock()
        self._server = None
        self.heal()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if not self._server:
            self._server = _Server(("127.0.0.1", self.port), Exchange)
            self._server.proxy = self
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """Refuse connections, and reset those that are open."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()

    def inject(self, fault, *, times=float("inf"), path="_bulk"):
        with self._lock:
            self._fault, self._times, self._path = fault, times, path

    def heal(self):
        self.inject(relay, times=0)

    def fault_for(self, exchange):
        with self._lock:
            if exchange.server is not self._server:
                return reset
            if exchange.is_bulk and self.records:
                self.bulks.append([id for id, _ in exchange.items()])
            if self._times <= 0 or self._path not in exchange.path:
                return relay
            self._times -= 1
            self.spoilt += 1
            return self._fault


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def is_bulk(self):
        return "_bulk" in self.path

    def items(self):
        """Each document's id, and its two lines."""
        lines = self.body.split(b"\n")[:-1]
        pairs = zip(lines[::2], lines[1::2], strict=True)
        return [(json.loads(action)["index"]["_id"], b"%b\n%b\n" % (action, text)) for action, text in pairs]

    def forward(self, body=None):
        """The real server's status and reply."""
        upstream = self.server.proxy.upstream
        headers = {"Content-Type": self.headers.get("Content-Type", "application/json")}
        with closing(HTTPConnection(upstream.hostname, upstream.port, timeout=120)) as connection:
            try:
                connection.request(
                    self.command, upstream.path + self.path, body or self.body or None, headers
                )
                reply = connection.getresponse()
                return reply.status, reply.read()
            except (OSError, HTTPException):
                return 502, HTML

    def reply(self, code, body, *, promised_bytes=None):
        self.send_response(code)
        self.send_header("Content-Type", "text/html" if body.startswith(b"<") else "application/json")
        self.send_header("Content-Length", str(promised_bytes or len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = promised_bytes is not None

    def handle(self):
        with suppress(OSError):  # The agent was killed.
            super().handle()

    def log_message(self, *_):
        pass

    def _exchange(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) == length:
            self.server.proxy.fault_for(self)(self)

    do_GET = do_PUT = do_POST = do_DELETE = _exchange


def relay(exchange):
    exchange.reply(*exchange.forward())


def reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.connection.close()
    exchange.close_connection = True


def silence(exchange):
    """Until the client hangs up."""
    exchange.rfile.read()
    exchange.close_connection = True


def after_writing(fault):
    """The documents arrive, but the client is not told."""

    def spoil(exchange):
        exchange.forward()
        fault(exchange)

    return spoil


def page(code, body=HTML):
    return lambda exchange: exchange.reply(code, body)


def status(code, type="exception", reason="injected"):
    return page(code, json.dumps({"error": {"type": type, "reason": reason}, "status": code}).encode())


def cut_off(exchange):
    """Nothing is written, and the reply is less than its header promises."""
    exchange.reply(200, b'{"errors":false,"items":[{"index":{"status":201}}', promised_bytes=100_000)


def items(code, type="exception", reason="injected", *, chosen=lambda position, text: position % 2 == 0):
    """Status 200, but the `chosen` documents fail and are not written. The others are."""
    failure = {"index": {"status": code, "error": {"type": type, "reason": reason}}}

    def spoil(exchange):
        if not exchange.is_bulk:
            return relay(exchange)
        texts = [text for _, text in exchange.items()]
        fails = [chosen(position, text) for position, text in enumerate(texts)]
        passed = b"".join(text for text, failed in zip(texts, fails, strict=True) if not failed)
        real_code, real = exchange.forward(passed) if passed else (200, b'{"items":[]}')
        if real_code != 200:
            return exchange.reply(real_code, real)
        results = iter(json.loads(real)["items"])
        merged = [failure if failed else next(results) for failed in fails]
        return exchange.reply(200, json.dumps({"errors": any(fails), "items": merged}).encode())

    return spoil


def together(count):
    """Hold requests until `count` have come, so that they race."""
    barrier = threading.Barrier(count)

    def spoil(exchange):
        barrier.wait(120)
        relay(exchange)

    return spoil


def size_limit(limit_bytes, fault=None):
    return lambda exchange: (relay if len(exchange.body) <= limit_bytes else fault or page(413))(exchange)
