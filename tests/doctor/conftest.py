import os

import pytest

from tests.faults.site import job


class Doctor:
    def __init__(self, shipper):
        self.shipper, self.directory = shipper, shipper.directory
        self.history = self.directory / "history"
        self.history.write_bytes(job(1))

    def __call__(self, *flags, settings="", condor=None, env=None):
        """Each finding's text and fix, by level and check. Without `condor`, only the history is examined."""
        (self.directory / "config.toml").write_text(settings)
        if condor is not None:
            own = f"DAEMON_LIST = SCHEDD\nLOG = {self.directory}\nSPOOL = {self.directory}\n"
            (self.directory / "condor_config").write_text(f"{own}SCHEDD_ADDRESS_FILE =\n{condor}\n")
            env = {"CONDOR_CONFIG": self.directory / "condor_config"}
        elif env is None:
            flags = ("--history", self.history, *flags)
        before = self._files()
        result = self.shipper("doctor", "--json", "--config", "config.toml", *flags, env=env, expect=None)
        assert self.shipper.agents or self._files() == before
        assert result.returncode == bool(result.json()["problems"]), result.stderr
        found = {"ok": {}, "warning": {}, "problem": {}}
        for finding in result.json()["findings"]:
            said = found[finding["level"]].get(finding["check"], "")
            found[finding["level"]][finding["check"]] = f"{said} {finding['text']} {finding['fix']}".strip()
        return found

    def _files(self):
        return {path: os.lstat(path).st_mtime_ns for path in self.directory.rglob("*")}


@pytest.fixture
def doctor(shipper):
    return Doctor(shipper)
