"""`condor-shipper run`."""

import faulthandler
import glob
import logging
import os
import queue
import signal
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import click

from shipper.agent import preflight, systemd
from shipper.agent.loop import Agent
from shipper.cli.options import history_option, load_settings, printable, with_settings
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
@click.option("--since", "sources__since", metavar="TIME", help="Where the first start begins, such as 30d.")
@click.option("--once", is_flag=True, help="Ship what is there, and exit.")
def command(settings: Settings, once: bool) -> None:
    """Follow this host's HTCondor and ship what it writes. SIGHUP reloads the settings."""
    os.umask(0o077)
    faulthandler.enable()  # the watchdog's SIGABRT then logs where each thread was
    _refuse_another_users(settings.state_dir)
    service = _Service(settings)
    with lock.hold(settings.state_dir):
        if once:
            service.run_once()
        else:
            service.run()


def _refuse_another_users(state_dir: Path) -> None:
    if state_dir.is_dir() and (uid := state_dir.stat().st_uid) != os.geteuid() and uid != 0:
        raise ConfigError(
            f"{state_dir} belongs to uid {uid}, whose agent could not read what this one would write there. "
            "Run this as that user, or give --state-dir."
        )


class _Service:
    """An agent lives for as long as its settings do. It is stopped only for new ones that have been tried."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._context = click.get_current_context()
        self._agent: Agent | None = None
        self._stopping = False
        self._hangups: queue.SimpleQueue[int] = queue.SimpleQueue()  # safe in a signal handler
        self._tried: deque[Settings] = deque(maxlen=1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)

    def run(self) -> None:
        signal.signal(signal.SIGHUP, lambda number, frame: self._hangups.put(number))
        agent = self._start(self._settings)
        threading.Thread(target=self._try_new_settings, name="reload", daemon=True).start()
        agent.run()
        while not self._stopping:
            self._reload().run()

    def run_once(self) -> None:
        for name in ("history", "event_log"):
            for path in getattr(self._settings.sources, name) or ():
                if not any(path.parent.glob(f"{glob.escape(path.name)}*")):
                    raise ConfigError(f"sources.{name}: {path} does not exist.")
        if problems := _incomplete(self._start(self._settings).run_once()):
            raise ShipperError(" ".join(problems))

    def _try_new_settings(self) -> None:
        while self._hangups.get():
            systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                settings = load_settings(self._context)
                if settings.state_dir != self._settings.state_dir:
                    raise ConfigError("state_dir can be changed only by a restart.")
                preflight.check(settings)
            except Exception as error:  # whatever it is, the next SIGHUP must still be heard
                _keep_old_settings(error)
                systemd.notify("READY=1")
            else:
                self._tried.append(settings)
                self._end_agent()

    def _reload(self) -> Agent:
        settings = self._tried.pop() if self._tried else self._settings
        try:
            agent = self._start(settings)
        except ShipperError as error:
            _keep_old_settings(error)
            return self._start(self._settings)
        self._settings = settings
        log.info("Reloaded the settings.")
        systemd.notify("STATUS=")
        return agent

    def _start(self, settings: Settings) -> Agent:
        self._agent = Agent(settings)
        if self._stopping or self._tried:
            self._agent.stop()
        return self._agent

    def _stop(self, number: int, frame: object) -> None:
        self._stopping = True
        systemd.notify("STOPPING=1")
        self._end_agent()

    def _end_agent(self) -> None:
        if self._agent:
            self._agent.stop()


def _keep_old_settings(error: Exception) -> None:
    message = f"The old settings stay, because the new ones are bad: {printable(str(error))}"
    log.error("%s", message)
    systemd.notify(f"STATUS={message}")


def _incomplete(status: dict[str, Any]) -> list[str]:
    problems = [part["error"] for part in status["sources"] + status["outputs"] if part["error"]]
    if any(output["spool_bytes"] for output in status["outputs"]):
        problems.append("The spool keeps what has not been delivered, for the next run.")
    if status["paused"]:
        problems.append(f"Reading stopped: {status['paused']}.")
    if status["new_gaps"] or status["new_dead"]:
        problems.append(f"There are {status['new_gaps']} new gaps and {status['new_dead']} new dead letters.")
    return problems
