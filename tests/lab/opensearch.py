"""Private OpenSearch nodes on loopback.

with Node() as node: ...                 # node.url, node.stop(), node.kill(), node.start(), node.restart()
with Nodes(3, heap_mb=256) as nodes: ... # nodes.urls, nodes[0].kill()
"""

import json
import os
import pwd
import shutil
import subprocess

from tests.lab import conda
from tests.lab.client import Refused, request
from tests.lab.machine import IS_ROOT, SYSTEM_PATH, free_port, scratch, wait_for

VERSION = os.environ.get("SHIPPER_TEST_OPENSEARCH") or "3.5"

# What bin/opensearch works out, at the price of starting Java three times.
_JAVA_OPTIONS = [
    "-Xshare:auto",
    "-Dfile.encoding=UTF-8",
    "-Djava.awt.headless=true",
    "-Djava.locale.providers=SPI,CLDR",
    "-Djava.security.manager=allow",
    "-Dio.netty.noUnsafe=true",
    "-Dio.netty.noKeySetOptimization=true",
    "-Dio.netty.recycler.maxCapacityPerThread=0",
    "-Dio.netty.allocator.numDirectArenas=0",
    "-Dlog4j.shutdownHookEnabled=false",
    "-Dlog4j2.disable.jmx=true",
    "-Dopensearch.distribution.type=tar",
]
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def install(version=VERSION):
    """The prefix that holds OpenSearch and its Java. 2.19 runs on no Java later than 23."""
    prefix = conda.install(f"opensearch-{version}", f"opensearch={version}", "openjdk=21")
    for name in ("plugins", "extensions"):  # The package leaves out these empty folders.
        folder = prefix / "libexec/opensearch" / name
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    return prefix


class Node:
    """One node, which keeps its data and its port across restarts.

    `settings` go in opensearch.yml at each start. With `production`, the node is started by OpenSearch's own
    script with its own Java options, as benchmarks need; otherwise Java is tuned to start quickly.
    """

    def __init__(self, version=VERSION, *, heap_mb=1024, settings=None, production=False):
        self._prefix = install(version)
        self._home = self._prefix / "libexec/opensearch"
        self._heap = [f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m"]
        self._production = production
        self.process = None
        self.directory = scratch("opensearch")
        self.log = self.directory / "output.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "cluster.name": self.directory.name,
            "node.name": f"node-{self.port}",
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": str(self.directory / "data"),
            "path.logs": str(self.directory / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
        } | (settings or {})
        shutil.copytree(self._home / "config", self.directory / "config")
        (self.directory / "config/log4j2.properties").write_text(_LOGGING)
        stock = (self.directory / "config/jvm.options").read_text()
        (self.directory / "config/jvm.options").write_text(stock.replace("logs/", f"{self.directory}/"))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.remove()
            raise

    def __exit__(self, *_):
        self.remove()

    def start(self, wait=True):
        config = self.directory / "config"
        (config / "opensearch.yml").write_text(json.dumps(self.settings, indent=1))
        account = {}
        if IS_ROOT:  # OpenSearch refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in [self.directory, config, *config.iterdir()]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        environment = {
            "PATH": SYSTEM_PATH,
            "OPENSEARCH_JAVA_HOME": self._prefix / "lib/jvm",
            "OPENSEARCH_JAVA_OPTS": " ".join(self._heap),
            "OPENSEARCH_PATH_CONF": config,
            "OPENSEARCH_TMPDIR": self.directory / "tmp",
        }
        (self.directory / "tmp").mkdir(exist_ok=True)
        shutil.chown(self.directory / "tmp", self.directory.stat().st_uid)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [self._home / "bin/opensearch"] if self._production else self._java_command(),
                cwd=self._home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **account,
            )
        if wait:
            self.wait()
        return self

    def wait(self, nodes=1):
        """Until the node is in a cluster of at least `nodes` whose primary shards have all started."""
        wait_for(lambda: self._is_ready(nodes), f"OpenSearch at {self.url}", timeout_seconds=240)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def remove(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.directory)

    def _java_command(self):
        agent = self._home / "agent/opensearch-agent.jar"
        return [
            self._prefix / "lib/jvm/bin/java",
            *self._heap,
            *_JAVA_OPTIONS,
            *_QUICK_START,
            *([f"-javaagent:{agent}"] if agent.exists() else []),
            f"-Djava.io.tmpdir={self.directory}/tmp",
            f"-Dopensearch.path.home={self._home}",
            f"-Dopensearch.path.conf={self.directory}/config",
            *("-cp", f"{self._home}/lib/*", "org.opensearch.bootstrap.OpenSearch"),
        ]

    def _is_ready(self, nodes):
        if self.process.poll() is not None:
            raise RuntimeError(f"OpenSearch exited:\n{self.log.read_text()[-4000:]}")
        try:
            health = request(self.url, "GET", "_cluster/health", wait_for_status="yellow", timeout="1s")
        except (OSError, Refused):
            return False
        return health["number_of_nodes"] >= nodes


class Nodes(list):
    """A cluster of several nodes, any of which may be elected its manager."""

    def __init__(self, count=3, version=VERSION, *, heap_mb=384, settings=None):
        super().__init__(Node(version, heap_mb=heap_mb, settings=settings) for _ in range(count))
        self.urls = [node.url for node in self]
        together = {
            "cluster.name": self[0].settings["cluster.name"],
            "discovery.type": "zen",
            "discovery.seed_hosts": [f"127.0.0.1:{node.settings['transport.port']}" for node in self],
            "cluster.initial_cluster_manager_nodes": [node.settings["node.name"] for node in self],
        }
        for node in self:
            node.settings |= together

    def __enter__(self):
        try:
            for node in self:
                node.start(wait=False)
            for node in self:
                node.wait(nodes=len(self))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self:
            node.remove()
