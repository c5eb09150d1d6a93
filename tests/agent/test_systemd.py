"""The agent as a service: what it tells systemd, how it reloads, and who can read its state."""

import json
import os
import signal
import socket
import stat
import time
import uuid

import pytest

from tests.faults.site import job
from tests.lab.proxy import Proxy

COUNT = '[ Name = "{}"; TargetType = "FinishedJob"; Aggregate = "sum"; Value = 1 ]'


class Service:
    def __init__(self, shipper, listener):
        self.shipper, self._listener = shipper, listener
        self.history, self.config = shipper.directory / "history", shipper.directory / "config.toml"
        self.definitions = shipper.directory / "metrics.conf"
        self.history.write_bytes(job(1))
        self.definitions.write_text(COUNT.format("Old"))
        self.configure()

    def configure(self, text=""):
        self.config.write_text(
            'sources.history = "history"\nsources.discover = false\n'
            f'pool = {{ definitions = "metrics.conf", stock = false, interval_seconds = 1 }}\n{text}\n'
        )

    def start(self, *flags):
        self.agent = self.shipper.start("run", "--config", self.config, *flags)
        assert self.until("READY=1") == []

    def until(self, wanted):
        """The messages before this one, but for the watchdog's."""
        before = []
        while not (message := self._listener.recv(4096).decode()).startswith(wanted):
            before += [message] * (message != "WATCHDOG=1")
        return before

    def is_fed(self):
        """Whether the watchdog hears anything for the length of two commits."""
        self._listener.settimeout(4)
        try:
            return self.until("WATCHDOG=1") is not None
        except TimeoutError:
            return False
        finally:
            self._listener.settimeout(60)

    def reload(self):
        self.agent.send_signal(signal.SIGHUP)
        return self.until("READY=1")

    def finish(self, number):
        with self.history.open("ab") as file:
            file.write(job(number))

    def written(self, kind, field):
        paths = self.shipper.state_dir.glob(f"documents/*{kind}*")
        return [json.loads(line).get(field) for path in paths for line in path.read_bytes().split(b"\n")[:-1]]


@pytest.fixture
def service(shipper):
    name = uuid.uuid4().hex
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(60)
        shipper.env["NOTIFY_SOCKET"] = f"@{name}"
        yield Service(shipper, listener)


def test_it_is_ready_and_fed_while_the_cluster_is_down_and_says_when_it_stops(service, free_port):
    service.start("--url", f"http://127.0.0.1:{free_port()}")
    service.agent.wait_for_log("refused the connection")
    assert all(service.is_fed() for _ in range(3))
    assert service.agent.stop() == 0
    assert service.until("STOPPING=1") == []


def test_the_watchdog_starves_while_a_request_is_stuck_and_its_signal_logs_where(service, cluster):
    def trickle(exchange):
        """Never silent for long enough to time out, and never done."""
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000000\r\n\r\n")
        while service.agent.poll() is None:
            exchange.wfile.write(b" ")
            time.sleep(0.01)

    service.shipper("setup", *cluster.flags)
    service.configure("cluster.timeout_seconds = 0.15")
    with Proxy(cluster.url) as proxy:
        proxy.inject(trickle, path="")
        service.start("--url", proxy.url, "--prefix", cluster.prefix)
        service.agent.wait_for(lambda: not service.is_fed(), "the watchdog to starve")
        service.agent.send_signal(signal.SIGABRT)
        service.agent.wait(60)
    assert "in perform_request" in service.agent.log


def test_a_reload_takes_new_settings_and_definitions_and_loses_nothing(service, free_port):
    prometheus = (
        f"outputs = {{ files = {{}}, prometheus.port = {free_port()} }}"  # the old agent holds its port
    )
    service.configure(prometheus)
    service.start()
    service.agent.wait_for(lambda: service.written("jobs", "Owner") == ["alice"])
    service.configure(f'attributes.drop = "Owner"\n{prometheus}')
    service.definitions.write_text(COUNT.format("New"))

    assert service.reload()[0].startswith("RELOADING=1\nMONOTONIC_USEC=")
    service.finish(2)
    service.agent.wait_for(lambda: "New" in service.written("metrics", "name"))
    for number in range(3, 9):
        service.finish(number)
        service.agent.send_signal(signal.SIGHUP)
    service.agent.wait_for(lambda: 8 in service.written("jobs", "ClusterId"))
    assert service.agent.stop() == 0
    assert service.written("jobs", "ClusterId") == [1, 2, 3, 4, 5, 6, 7, 8]
    assert service.written("jobs", "Owner") == ["alice", *[None] * 7]


def test_bad_settings_or_definitions_leave_the_old_ones_at_work(service, free_port):
    service.start()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for settings, cause in [
            ("prefx = 1", "Did you mean prefix?"),
            ('attributes.pseudonymise = "Owner"', "needs attributes.pseudonym_key_file"),
            (f'url = "http://127.0.0.1:{free_port()}"\ncluster.token_file = "gone"', "cluster.token_file"),
            (f"outputs.prometheus.port = {taken.getsockname()[1]}", "Cannot listen on"),
        ]:
            service.configure(settings)
            status = service.reload()[-1]
            assert status.startswith("STATUS=The old settings stay") and cause in status
    service.configure()
    service.definitions.write_text('[ Name = "New"; TargetType = ]')
    assert "metrics.conf" in service.reload()[-1]

    service.finish(2)
    service.agent.wait_for(lambda: service.written("jobs", "ClusterId") == [1, 2])
    counted = service.written("metrics", "name").count("Old")
    service.finish(3)
    service.agent.wait_for(lambda: service.written("metrics", "name").count("Old") > counted)


def test_state_is_private_whatever_the_umask(service):
    with service.history.open("ab") as file:
        file.write(b"not an ad\n*** Offset = 0 ClusterId = 2\n")
    before = os.umask(0)
    try:
        service.shipper("run", "--once", "--config", service.config, expect=1)
    finally:
        os.umask(before)
    state_dir = service.shipper.state_dir
    assert {"checkpoints", "dead-letters", "documents", "spool"} <= {
        path.name for path in state_dir.iterdir()
    }
    modes = {stat.filemode(path.stat().st_mode) for path in [state_dir, *state_dir.rglob("*")]}
    assert modes == {"drwx------", "-rw-------"}
