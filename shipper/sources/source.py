"""What the agent needs from anything that it reads files from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from shipper.records import Document, Gap, Rejected, digest


class Location(NamedTuple):
    name: str  # its key under [sources]
    format: str
    kind: str  # of the documents that it is read for
    path: Path

    @property
    def checkpoint(self) -> str:
        return f"{self.name}-{digest(bytes(self.path))[:12]}"


class Source(ABC):
    def __init__(self, location: Location) -> None:
        self.location = location
        self.gaps: list[Gap] = []  # for the agent to take away
        self.last_record_seconds: float | None = None

    @property
    @abstractmethod
    def error(self) -> str:
        """Why it cannot be read now, or empty."""

    @abstractmethod
    def look(self, *, changed: bool = False) -> None:
        """Notice new files. Cheap, unless the directory is known to have `changed`."""

    @abstractmethod
    def has_work(self, *, backfill: bool) -> bool:
        """Whether `read` has anything to do."""

    @abstractmethod
    def read(self, *, backfill: bool) -> list[Document | Rejected] | None:
        """The next live or backfill records, or None if there are none. The state moves past them at once."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What to save, by part and in this order, once all that was read is durable."""

    @abstractmethod
    def progress(self) -> dict[str, Any]:
        """For `status`."""

    def release_deleted(self) -> None:  # noqa: B027
        """Reading has stopped: close deleted files, if their disk needs it or they are many."""

    def close(self) -> None:  # noqa: B027
        pass
