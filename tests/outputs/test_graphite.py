import struct
from types import SimpleNamespace

import pytest

from shipper.errors import OutputError
from shipper.outputs.graphite import Graphite, Options
from shipper.outputs.readings import render_each
from shipper.settings import Settings
from tests.lab.machine import SYSTEM_PATH, free_port, wait_for
from tests.outputs.receivers import awkward_metrics, metric, running

CONFIG = """
[cache]
STORAGE_DIR = {folder}
LOCAL_DATA_DIR = {folder}/whisper
LOG_DIR = {folder}
PID_DIR = {folder}
CONF_DIR = {folder}
USER =
# No graphite-web to tell of new tags, and file names that can be read.
ENABLE_TAGS = False
TAG_HASH_FILENAMES = False
CARBON_METRIC_INTERVAL = 0
MAX_CREATES_PER_MINUTE = inf
LINE_RECEIVER_INTERFACE = 127.0.0.1
LINE_RECEIVER_PORT = {port}
PICKLE_RECEIVER_PORT = 0
CACHE_QUERY_INTERFACE = 127.0.0.1
CACHE_QUERY_PORT = {query_port}
"""
FIRST_POINT = struct.Struct(">28xLd")  # after the header of a whisper file with one archive


@pytest.fixture(scope="module")
def carbon(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("carbon"), free_port()
    (folder / "carbon.conf").write_text(CONFIG.format(folder=folder, port=port, query_port=free_port()))
    (folder / "storage-schemas.conf").write_text("[all]\npattern = .*\nretentions = 1s:1h\n")

    def stored(prefix, count):
        """Each series' point, as (seconds, value), once there are `count`."""

        def points():
            files = {path.stem: path.read_bytes() for path in folder.rglob(f"{prefix}_DOT_*.wsp")}
            found = {
                name.replace("_DOT_", "."): FIRST_POINT.unpack_from(content)
                for name, content in files.items()
                if len(content) >= FIRST_POINT.size
            }
            return found if sum(seconds > 0 for seconds, _ in found.values()) >= count else None

        return wait_for(points, timeout_seconds=30)

    def send(prefix, documents):
        return Graphite(Options(port=port, prefix=prefix), Settings()).send(documents)

    arguments = (f"--config={folder}/carbon.conf", "--debug", "start")
    with running("carbon-cache", *arguments, port=port, folder=folder, env={"PATH": SYSTEM_PATH}):
        yield SimpleNamespace(send=send, stored=stored)


def test_values_are_stored_at_their_own_time_with_labels_and_text_as_tags(carbon):
    jobs = metric("jobs", 2.5, {"user": "al@example.org"}, age_seconds=900)
    version = metric("version", "25.0 beta")
    assert not carbon.send("plain", [jobs, version]).refused
    assert carbon.stored("plain", 2) == {
        "plain.jobs;pool=cm.example;user=al@example.org": (jobs.seconds, 2.5),
        "plain.version_info;pool=cm.example;text=25.0%20beta": (version.seconds, 1),
    }


def test_awkward_series_stay_apart(carbon):
    documents = awkward_metrics()
    assert not carbon.send("odd", documents).refused
    stored = carbon.stored("odd", len(documents))
    assert sorted(value for _, value in stored.values()) == list(range(len(documents)))


def test_what_carbon_cannot_take_is_refused_and_its_neighbours_arrive(carbon):
    unfit = [metric("a", 1, {"k": "x" * 20000}), metric("n" * 300, 1), metric("b", float("inf"))]
    receipt = carbon.send("mixed", [*unfit, metric("good", 1)])
    assert [document for document, _ in receipt.refused] == unfit
    assert list(carbon.stored("mixed", 1)) == ["mixed.good;pool=cm.example"]


def test_a_closed_port_is_reported():
    with pytest.raises(OutputError, match=r"Connection refused. Check host and port in \[outputs.graphite\]"):
        Graphite(Options(port=free_port()), Settings()).send([metric("jobs", 1)])


def test_an_absent_series_gets_no_point_and_is_not_refused():
    assert render_each([metric("mean", None, absent=True)], repr) == ([], [])
