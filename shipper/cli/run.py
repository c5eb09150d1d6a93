"""`condor-shipper run`."""

import glob
import logging
import os
import signal
import time
from pathlib import Path
from typing import Any

import click

from shipper.agent import systemd
from shipper.agent.loop import Agent
from shipper.cli.options import history_option, load_settings, since_option, with_settings
from shipper.delivery import lock
from shipper.errors import ConfigError, ShipperError
from shipper.settings import Settings

log = logging.getLogger(__name__)


@click.command()
@with_settings
@history_option
@click.option(
    "--event-log",
    "sources__event_log",
    type=click.Path(path_type=Path),
    multiple=True,
    help="An event log. Turns discovery off.",
)
@click.option(
    "--collector",
    "pool__collectors",
    metavar="HOST",
    multiple=True,
    help="A pool to report. Turns discovery off.",
)
@since_option
@click.option("--once", is_flag=True, help="Ship what is there, and exit.")
def command(settings: Settings, once: bool) -> None:
    """Follow this host's HTCondor and ship what it writes. SIGHUP reloads the settings."""
    os.umask(0o077)
    service = _Service(settings)
    with lock.hold(settings.state_dir):
        if once:
            service.run_once()
        else:
            service.run()


class _Service:
    """An agent lives for as long as its settings do."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._agent: Agent | None = None
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._signalled)

    def run(self) -> None:
        self._start(self._settings).run()
        while set(self._signals) == {signal.SIGHUP}:
            self._signals.remove(signal.SIGHUP)
            systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            self._reload().run()
        systemd.notify("STOPPING=1")

    def run_once(self) -> None:
        for name in ("history", "event_log"):
            for path in getattr(self._settings.sources, name) or ():
                if not any(path.parent.glob(f"{glob.escape(path.name)}*")):
                    raise ConfigError(f"sources.{name}: {path} does not exist.")
        if problems := _incomplete(self._start(self._settings).run_once()):
            raise ShipperError(" ".join(problems))

    def _reload(self) -> Agent:
        try:
            settings = load_settings(click.get_current_context())
            if settings.state_dir != self._settings.state_dir:
                raise ConfigError("state_dir can be changed only by a restart.")
            agent = self._start(settings)
        except ShipperError as error:
            log.error("The old settings stay, because the new ones are bad: %s", error)
            return self._start(self._settings)
        self._settings = settings
        log.info("Reloaded the settings.")
        return agent

    def _start(self, settings: Settings) -> Agent:
        self._agent = Agent(settings)
        if self._signals:
            self._agent.stop()
        return self._agent

    def _signalled(self, number: int, frame: object) -> None:
        self._signals.append(number)
        if self._agent:
            self._agent.stop()


def _incomplete(status: dict[str, Any]) -> list[str]:
    problems = [part["error"] for part in status["sources"] + status["outputs"] if part["error"]]
    if any(output["spool_bytes"] for output in status["outputs"]):
        problems.append("The spool keeps what has not been delivered, for the next run.")
    if status["paused"]:
        problems.append(f"Reading stopped: {status['paused']}.")
    if status["new_gaps"] or status["new_dead"]:
        problems.append(f"There are {status['new_gaps']} new gaps and {status['new_dead']} new dead letters.")
    return problems
