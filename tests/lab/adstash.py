"""HTCondor's own shipper, condor_adstash, from conda-forge: the peer in comparisons and benchmarks."""

import subprocess
import sys
from urllib.parse import urlsplit

from tests.lab import conda
from tests.lab.command import clean_environment


def install():
    return conda.install("htcondor", "htcondor>=25")


def invocation(history, url, directory, index=None):
    """Keywords for `subprocess` that ship the file `history` to `index`, or with none only convert it.

    The log and the checkpoint go in `directory`.
    """
    prefix = install()
    command = [
        *(sys.executable, prefix / "bin/condor_adstash", "--standalone", "--se_no_log_mappings"),
        *("--log_file", directory / "adstash.log", "--checkpoint_file", directory / "adstash.json"),
        *("--se_host", urlsplit(url).netloc, "--ad_file", history),
        *(("--interface", "opensearch", "--se_index_name", index) if index else ("--interface", "null")),
    ]
    environment = clean_environment() | {"PYTHONPATH": str(prefix / "libexec/condor")}
    return {"args": command, "env": environment, "cwd": directory}


def ship(history, url, directory, index=None):
    subprocess.run(**invocation(history, url, directory, index), check=True)
