"""The files that the agent reads: which they are, and their checkpoints."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from shipper import config
from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.documents.site_rules import SiteRules
from shipper.errors import ConfigError
from shipper.formats.format import Origin
from shipper.records import Gap
from shipper.settings import Settings
from shipper.sources import discovery
from shipper.sources.directory import Directory
from shipper.sources.follower import Follower
from shipper.sources.source import Location, Source
from shipper.sources.watcher import Watcher

log = logging.getLogger(__name__)

_DISCOVERY_SECONDS = 10


class Inputs:
    def __init__(
        self,
        settings: Settings,
        condor: Mapping[str, str],
        schedd: str,
        checkpoints: Checkpoints,
        report: Callable[[Gap], None],
        wake: Callable[[Path], None],
    ) -> None:
        SiteRules(settings.attributes)  # refuses bad rules now, and not at the first record
        self.sources: dict[Location, Source] = {}
        self.schedd = schedd
        self._settings, self._condor, self._checkpoints, self._report = settings, condor, checkpoints, report
        self._zone, self._since_seconds = config.zone(settings), config.since_seconds(settings)
        self._errors: dict[Location, str] = {}
        self._off = self._discover()
        if not self.sources and not condor and not settings.pool.collectors:
            raise ConfigError(
                "There is nothing to ship: HTCondor's configuration was not found. "
                "Set CONDOR_CONFIG, or give --history, --event-log or --collector."
            )
        for name, reason in self._off if settings.sources.discover else ():
            log.info("Off: %s: %s.", name, reason)
        self._watcher = Watcher(wake)
        self._watch()

    def look(self) -> list[Source]:
        if time.monotonic() - self._discovered_at > _DISCOVERY_SECONDS:
            self._discover()
            self._watch()
        for location, source in self.sources.items():
            if source.error and source.error != self._errors.get(location):
                log.error("Cannot read %s: %s", location.path, source.error)
            self._errors[location] = source.error
            source.look()
        return list(self.sources.values())

    def notice(self, path: Path) -> None:
        for location, source in self.sources.items():
            is_rotation = path.parent == location.path.parent and path.name.startswith(location.path.name)
            if is_rotation or path.parent == location.path:
                source.look(changed=True)

    def collect_gaps(self) -> None:
        for source in self.sources.values():
            while source.gaps:
                self._report(source.gaps.pop(0))

    def save(self) -> None:
        for location, source in self.sources.items():
            for part, state in source.state().items():
                self._checkpoints.save(f"{location.checkpoint}.{part}", state)

    def status(self) -> list[dict[str, Any]]:
        followed = [
            {"name": location.name, "path": str(location.path), "off": "", "error": source.error}
            | {"last_record_seconds": source.last_record_seconds}
            | source.progress()
            for location, source in self.sources.items()
        ]
        return followed + [{"name": name, "off": reason, "error": ""} for name, reason in self._off]

    def close(self) -> None:
        self._watcher.close()
        for source in self.sources.values():
            source.close()

    def _discover(self) -> list[discovery.Off]:
        self._discovered_at = time.monotonic()
        locations, off = discovery.discover(self._settings, self._condor)
        for location in locations:
            if location not in self.sources:
                self.sources[location] = self._open(location)
                note = "" if location.path.exists() else ", which does not exist yet"
                log.info("Following %s%s.", location.path, note)
        return off

    def _watch(self) -> None:
        for location, source in self.sources.items():
            self._watcher.watch(location.path if isinstance(source, Directory) else location.path.parent)

    def _open(self, location: Location) -> Source:
        try:
            saved = saved_state(self._checkpoints, location)
        except DamagedError as error:
            saved = {}
            reason = f"{error}: the files are read again, but whether any was rotated away cannot be told"
            self._report(Gap(str(location.path), reason, error.written_seconds, time.time()))
        is_directory = location.name == "history_dir"
        if location.path.is_dir() and not is_directory:
            raise ConfigError(
                f"sources.{location.name}: {location.path} is a directory. Name the file in it."
            )
        if location.path.is_fifo():
            raise ConfigError(
                f"sources.{location.name}: {location.path} is a pipe, which cannot be followed. "
                "Give it to `ship`."
            )
        origin = Origin(self.schedd, self._zone, location.path.name, 0, "")
        return (Directory if is_directory else Follower)(
            location, origin, self._settings, self._since_seconds, saved
        )


def saved_state(checkpoints: Checkpoints, location: Location) -> dict[str, Any]:
    return {part: checkpoints.load(f"{location.checkpoint}.{part}") for part in ("position", "finished")}
