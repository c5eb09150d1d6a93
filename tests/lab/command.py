"""The real `condor-shipper` command, in a child process that inherits none of the developer's settings."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.lab.machine import CHECKOUT, wait_for


def clean_environment():
    ours = ("CONDOR_", "_CONDOR_", "NOTIFY_SOCKET", "WATCHDOG_", "CREDENTIALS_DIRECTORY", "AWS_")
    # These would compile every module at each start, and hide output that is never flushed.
    ours += ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(ours)}
    return inherited | {"CONDOR_CONFIG": "ONLY_ENV", "TZ": "UTC", "no_proxy": "127.0.0.1,localhost"}


class Result(subprocess.CompletedProcess):
    def json(self):
        return json.loads(self.stdout)

    def json_lines(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]


class Shipper:
    """`env` adds to the environment; a value of None removes a variable."""

    def __init__(self, directory):
        self.directory = directory
        self.state_dir = directory / "state"
        self.env = clean_environment() | {"CONDOR_SHIPPER_STATE_DIR": self.state_dir, "PYTHONPATH": CHECKOUT}
        self.agents = []

    def __call__(self, *arguments, env=None, input=b"", expect=0):
        """Run to the end. Fails unless the exit code is `expect`; None takes any."""
        data = input.encode() if isinstance(input, str) else input
        done = subprocess.run(**self._options(arguments, env), input=data, capture_output=True, timeout=240)
        result = Result(done.args, done.returncode, done.stdout.decode(), done.stderr.decode())
        assert expect in (None, result.returncode), f"exit code {result.returncode}:\n{result.stderr}"
        return result

    def start(self, *arguments, env=None):
        """Run in the background, until `stop`, `kill` or the end of the test."""
        agent = Agent(self.directory / f"agent-{len(self.agents)}.log", self._options(arguments, env))
        self.agents.append(agent)
        return agent

    def close(self):
        for agent in self.agents:
            agent.kill()

    def _options(self, arguments, env):
        variables = {
            name: str(value) for name, value in (self.env | (env or {})).items() if value is not None
        }
        command = [sys.executable, "-m", "shipper", *map(str, arguments)]
        return {"args": command, "env": variables, "cwd": self.directory}


class Agent(subprocess.Popen):
    def __init__(self, log_file, options):
        self.log_file = log_file
        with log_file.open("w") as log:
            super().__init__(**options, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)

    @property
    def log(self):
        """Everything that it has printed so far."""
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition, what=None, timeout_seconds=60):
        """Like the `wait_for` fixture, but fails at once if the agent exits."""

        def checked():
            had_exited = self.poll() is not None
            result = condition()
            assert result or not had_exited, f"the agent exited with {self.returncode}:\n{self.log}"
            return result

        return wait_for(checked, what, timeout_seconds)

    def wait_for_log(self, text):
        self.wait_for(lambda: text in self.log, f"the agent to log {text!r}")

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.terminate()
        return self.wait(60)

    def kill(self):
        """Send SIGKILL to the agent and its children."""
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()
