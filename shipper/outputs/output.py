"""What delivery needs from an output."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.table import Table


class Receipt(NamedTuple):
    """What became of a batch. A document that is named nowhere has arrived."""

    waiting: Sequence[int] = ()  # positions of the documents to send again later
    reason: str = ""  # why they wait
    refused: Sequence[tuple[Document, str]] = ()  # never acceptable, each with its reason


class Output(ABC):
    options: ClassVar[type[Table]]  # its table under [outputs]
    kinds: Collection[str] = ("metrics",)
    parallel_sends = 1
    overflowed = 0  # documents that arrived with some field left unindexed

    @abstractmethod
    def __init__(self, options: Any, settings: Settings) -> None:
        """Check and remember; the receiver may be down, so connect in `send`."""

    @abstractmethod
    def send(self, documents: Sequence[Document]) -> Receipt:
        """Deliver documents of one index within a timeout. OutputError or OSError has them all sent again."""

    def close(self) -> None:  # noqa: B027 - most outputs hold nothing open
        pass
