"""The units, the example configuration and HTCondor's settings, each given to the program that reads it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shipper import config, outputs
from shipper.doctor import files
from shipper.sources import htcondor_config
from tests.lab.machine import CHECKOUT
from tests.lab.pool import Pool

DEPLOY = CHECKOUT / "deploy"
UNITS = sorted(path.name for path in DEPLOY.glob("condor-shipper*.*"))


def test_systemd_finds_nothing_wrong_with_the_units(needs_program, tmp_path):
    for name in UNITS:  # it insists that the program exists
        text = (DEPLOY / name).read_text()
        (tmp_path / name).write_text(text.replace("/opt/condor-shipper/bin/condor-shipper", sys.executable))
    command = [needs_program("systemd-analyze"), "verify", *(tmp_path / name for name in UNITS)]
    done = subprocess.run(command, capture_output=True, text=True)
    about_ours = [line for line in done.stderr.splitlines() if "condor-shipper" in line]
    assert (done.returncode, about_ours) == (0, [])


@pytest.mark.parametrize("name", ["condor-shipper.service", "condor-shipper-prune.service"])
def test_a_services_exposure_is_at_most_2(name, needs_program):
    command = [needs_program("systemd-analyze"), "security", "--offline=true", DEPLOY / name]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", printed)[1]) <= 2.0


def test_the_example_configuration_sets_nothing_and_each_of_its_examples_loads(tmp_path):
    (tmp_path / "empty.toml").touch()
    assert config.load(DEPLOY / "config.toml") == config.load(tmp_path / "empty.toml")

    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^#(?=\S)", "", (DEPLOY / "config.toml").read_text()))
    settings = config.load(tmp_path / "all.toml")
    assert settings.url == ("https://search.example.org:9200",)
    assert settings.retention.logs_days == 30
    assert outputs.options(settings)["prometheus"].port == 9118


def test_the_wheelhouse_is_not_resolved_by_a_python_that_is_too_old(tmp_path):
    """Enterprise Linux 9's own would ask for the dependencies of 3.9, and search without end."""
    old = tmp_path / "python"
    old.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9); $2"\n')
    old.chmod(0o755)
    script = shutil.copytree(DEPLOY, tmp_path / "deploy") / "wheelhouse"
    done = subprocess.run([script, "3.12"], env=os.environ | {"PYTHON": old}, capture_output=True, text=True)
    assert done.returncode and "found no Python 3.11 or later" in done.stderr


def test_the_compose_file_publishes_ports_on_loopback_only():
    ports = re.findall(r"(?m)^ +- (\S*\d+:\d+)$", (DEPLOY / "compose.yaml").read_text())
    assert ports == ["127.0.0.1:9200:9200", "127.0.0.1:5601:5601"]


def test_with_the_recommended_settings_a_pool_gives_owned_events_runs_and_an_audit_trail(
    cluster, shipper, wait_for
):
    unset = "EVENT_LOG =\nJOB_EPOCH_HISTORY =\nSCHEDD_AUDIT_LOG =\n"
    with Pool(unset + (DEPLOY / "50-condor-shipper.conf").read_text(), timezone="Asia/Tokyo") as pool:
        pool.wait_for_history(pool.submit("executable = /bin/true\nbatch_name = trial\nqueue", user="bob"))
        shipper("run", "--once", *cluster.flags, env=pool.env)
        header = pool.event_log.read_text().partition("\n")[0]

    assert re.match(r"008 \S+ \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}Z .* max_rotation=9 ", header)
    [job] = cluster.documents("jobs")
    [submitted] = cluster.documents("events", {"term": {"EventTypeNumber": 0}})
    assert (submitted["Owner"], submitted["JobBatchName"]) == ("bob", "trial")
    assert submitted["GlobalJobId"] == job["GlobalJobId"]
    assert cluster.count("runs", {"term": {"Owner": "bob"}}) == 1
    assert cluster.count("logs", {"term": {"JobIds": f"{job['ClusterId']}.0"}}) >= 1


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("", {"MAX_HISTORY_LOG": 100_000_000, "EVENT_LOG_MAX_SIZE": 100_000_000, "MAX_HISTORY_ROTATIONS": 9}),
        ("MAX_HISTORY_LOG = 5 * 1000 * 1000 * 1000", {"MAX_HISTORY_LOG": 5_000_000_000}),
        ("MAX_HISTORY_ROTATIONS = 200", {"MAX_HISTORY_ROTATIONS": 200}),
        ("MAX_EVENT_LOG = 900000000", {"EVENT_LOG_MAX_SIZE": 900_000_000}),
        ("EVENT_LOG_MAX_SIZE = 0", {"EVENT_LOG_MAX_SIZE": 0}),
        ("EVENT_LOG_MAX_SIZE = 2 * 1000", {"EVENT_LOG_MAX_SIZE": 100_000_000}),
        ("EVENT_LOG_MAX_ROTATIONS = 0", {"EVENT_LOG_MAX_ROTATIONS": 0}),
    ],
)
def test_the_recommended_settings_never_lower_a_sites_limits(site, expected, tmp_path, monkeypatch):
    file = Path(tmp_path, "condor_config")
    file.write_text(f"EVENT_LOG = /site/events\n{site}\n{(DEPLOY / '50-condor-shipper.conf').read_text()}")
    monkeypatch.setenv("CONDOR_CONFIG", str(file))
    condor = htcondor_config.read()
    assert {knob: files.number(condor, knob, -1) for knob in expected} == expected
    assert (condor["EVENT_LOG"], condor.get("EVENT_LOG_FORMAT_OPTIONS")) == ("/site/events", None)
