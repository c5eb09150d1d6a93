"""The same definitions in condor_gangliad and here, over one real pool."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.lab.pool import Pool

PUBLISHED = re.compile(
    r"publishing (?P<name>.*?)=(?P<value>.*?), machine=(?P<machine>.*?) <(?P<ip>.*?)>, group=(?P<group>.*?), "
    r"units=(?P<units>.*?), derivative=(?P<derivative>\d), type=(?P<type>\w+), title=(?P<title>.*?), "
    r"desc=(?P<desc>.*?), cluster=(?P<cluster>.*?), spoof_host=.*, lifetime=(?P<lifetime>\d+)"
)
READS_THE_CLOCK = "ExpectedMachineGracefulDrainingCompletion"


def freeze_all_but_the_collector(pid):
    for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
        name = Path(f"/proc/{child}/comm").read_text()
        if name.startswith(("condor_master", "condor_schedd", "condor_startd", "condor_negot")):
            os.kill(child, signal.SIGSTOP)
        if name.startswith("condor_master"):
            freeze_all_but_the_collector(child)


def test_values_and_descriptions_equal_those_of_condor_gangliad(shipper, samples, wait_for):
    with Pool() as pool:
        for user in ("alice", "bob"):
            pool.submit("executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue 2", user=user)
        pool.submit("executable = /bin/true\nhold = true\nqueue")
        measured = ("condor_status", "-constraint", "MemoryUsage > 0", "-af", "Name")
        wait_for(lambda: len(pool.run(*measured).split()) == 4, "the slots to advertise MemoryUsage", 120)
        freeze_all_but_the_collector(pool._master.pid)

        definitions = shutil.copytree(samples / "metrics", pool.directory / "ganglia.d")
        (definitions / "shipped").write_text(pool.run("cat", "/etc/condor/ganglia.d/00_default_metrics"))
        log = pool.directory / "gangliad.log"
        knobs = {"GANGLIAD_METRICS_CONFIG_DIR": definitions, "GANGLIAD_VERBOSITY": 99, "GANGLIAD_INTERVAL": 2}
        with pool.gangliad(output=log, **knobs):
            wait_for(lambda: log.read_text().count("Starting update") >= 2, "a whole cycle")
        asked = ("--collector", pool.collector, "--definitions", definitions, "--verbosity", 99, "--json")
        ours = shipper("metrics", *asked).json_lines()
        cycle = log.read_text().split("Starting update")[1]

    collector_host = next(found["machine"] for found in PUBLISHED.finditer(cycle) if found["name"] == "Ads")

    def key(name, machine):
        return name, "the pool" if machine in (None, collector_host) else machine

    ours = {key(metric["name"], metric["ganglia"].get("machine")): metric for metric in ours}
    published = [found.groupdict() for found in PUBLISHED.finditer(cycle) if found["derivative"] == "0"]
    theirs = {key(metric["name"], metric["machine"]): metric for metric in published}
    assert len(theirs) > 100
    assert ("alice@example.org-UserMemoryEfficiency", "the pool") in theirs
    assert theirs.keys() - ours.keys() == set()
    # Where no ad counts towards a sum, condor_gangliad sends nothing.
    assert {
        name for (name, machine), metric in ours.items() if (name, machine) not in theirs and metric["value"]
    } == set()
    for series, expected in theirs.items():
        metric = ours[series]
        if expected["type"] == "string":
            assert metric["text"] == expected["value"], series
        elif series[0] != READS_THE_CLOCK:
            assert metric["value"] == pytest.approx(float(expected["value"]), rel=1e-5), series
        for keyword in ("group", "units", "title", "desc", "cluster"):
            assert metric["ganglia"].get(keyword, "") == expected[keyword], series
    assert (
        ours["Scaled", pool.schedd]["lifetime_seconds"]
        == int(theirs["Scaled", pool.schedd]["lifetime"])
        == 600
    )
    for series in [("Moved", "other.example.org"), ("DetectedMemory", pool.schedd)]:
        assert ours[series]["ganglia"]["ip"] == theirs[series]["ip"]
