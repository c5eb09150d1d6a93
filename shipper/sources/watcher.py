"""Wakes the agent when a file is rotated, so that it opens each new one before that is rotated in turn.

Appends are left to the agent's timer: HTCondor writes to these directories hundreds of times a second.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from watchdog.events import FileCreatedEvent, FileMovedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

log = logging.getLogger(__name__)


class _Handler(FileSystemEventHandler):
    def __init__(self, directory: Path, notify: Callable[[Path], None]) -> None:
        self._directory, self._notify = directory, notify

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._notify(self._directory / Path(os.fsdecode(event.dest_path or event.src_path)).name)


class Watcher:
    def __init__(self, notify: Callable[[Path], None]) -> None:
        self._notify = notify
        self._observer = Observer()
        self._directories: set[Path] = set()
        self._observer.start()

    def watch(self, directory: Path) -> None:
        if directory in self._directories or not directory.is_dir():
            return
        self._directories.add(directory)
        try:
            self._observer.schedule(
                _Handler(directory, self._notify),
                str(directory.resolve()),  # given a symbolic link, watchdog would watch the link itself
                event_filter=[FileCreatedEvent, FileMovedEvent],
            )
        except OSError as error:
            log.info("%s is checked by timer alone: %s", directory, error)

    def close(self) -> None:
        self._observer.stop()
