"""The product as users get it: installed outside the checkout, with only the dependencies it declares."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from tests.lab.command import clean_environment
from tests.lab.machine import CHECKOUT


def run(*command, cwd):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, cwd):
    run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments, cwd=cwd)


@pytest.fixture
def repository(tmp_path, needs_program):
    """The working tree, uncommitted changes included, as a git repository of its own."""
    git, copy = needs_program("git"), tmp_path / "repository"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "tests"))
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-verify", "--message", "Copy"]):
        run(git, *arguments, cwd=copy)
    return copy


def wheel(repository):
    pip("wheel", "--no-deps", "--wheel-dir", repository.parent, ".", cwd=repository)
    return next(repository.parent.glob("condor_shipper-*.whl"))


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_ships_jobs_and_events_under_its_templates(
    source, repository, cluster, samples, tmp_path
):
    venv.create(tmp_path / "venv", symlinks=True)
    pip("--python", "venv/bin/python", "install", "--no-compile", source(repository), cwd=tmp_path)
    shutil.rmtree(repository)

    def shipper(*arguments):
        return run(tmp_path / "venv/bin/condor-shipper", *arguments, cwd=tmp_path)

    files = ("--history", samples / "spool/history", "--event-log", samples / "log/EventLog")
    shipper("run", "--once", *files, *cluster.flags, "--state-dir", "state")

    assert cluster.count("jobs") == 127
    assert cluster.count("events", {"term": {"EventTypeNumber": 0}}) > 0
    [mapping] = cluster.request("GET", f"{cluster.pattern('jobs')}/_mapping").values()
    assert mapping["mappings"]["properties"]["Owner"]["type"] == "keyword"

    printed = shipper("metrics", "--ads", samples / "collector/slots.ads", "--json")
    metrics = [json.loads(line) for line in printed.splitlines()]
    assert ("CpusInUse", 12) in [(metric["name"], metric.get("value")) for metric in metrics]
