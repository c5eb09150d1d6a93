"""What the follower and `ship` need to know about a kind of file."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

from shipper.records import Document, Rejected
from shipper.settings import Settings


class Head(NamedTuple):
    """What a file's first bytes say about it. It stays the same as the file grows and is rotated."""

    identity: str
    sequence: int | None = None  # rises by one with each rotation, where the writer counts


@dataclass(frozen=True)
class Origin:
    schedd: str
    zone: tzinfo  # of times that are written without one
    name: str  # of the file, without its directory; "-" for standard input
    modified_seconds: float  # the file's mtime when it was opened
    identity: str


class Converter(ABC):
    """Turns one file into documents. They depend on its bytes, not on how those are cut into blocks."""

    @abstractmethod
    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        """Take the whole records that start at `offset`. Only a file's last block may end inside a record."""

    def unsettled(self) -> list[Document]:
        """The documents held back because later bytes may add to them, as they stand now.

        Each is given once in each state: it comes again, here or from `convert`, only if it has changed.
        """
        return []


@dataclass(frozen=True)
class Format:
    # Both are given the file's first megabyte, or all that there is. `head` is None until that is enough.
    recognises: Callable[[bytes], bool]
    head: Callable[[bytes], Head | None]
    # The length of the whole records at the start of some bytes.
    boundary: Callable[[bytes], int]
    converter: Callable[[Origin, Settings], Converter]
    # A converter that joins records gets every block in order, and reads the file again after a restart.
    joins: bool = False
