"""The documents of a log that later lines may still change."""

from collections import OrderedDict
from collections.abc import Hashable

from shipper.documents.logs import Entry, LogDocuments
from shipper.records import Document

OPEN_SECONDS = 600
MAX_OPEN_ENTRIES = 10_000
_MAX_OPEN_CHARACTERS = 8_000_000


class OpenEntries:
    """An entry with a key stays open for a while. Any other is settled as soon as it has been written."""

    def __init__(self, documents: LogDocuments) -> None:
        self._document = documents.document
        self._open: OrderedDict[Hashable, Entry] = OrderedDict()
        self._lengths: dict[str, int] = {}  # of the open entries' messages, by id
        self._characters = 0
        self._changed: dict[str, Entry] = {}

    def find(self, key: Hashable, seconds: float) -> Entry | None:
        entry = self._open.get(key)
        return entry if entry and abs(seconds - entry.seconds) < OPEN_SECONDS else None

    def keep(self, key: Hashable, entry: Entry) -> None:
        self.close(key)
        while self._open:
            oldest = next(iter(self._open))
            full = len(self._open) >= MAX_OPEN_ENTRIES or self._characters > _MAX_OPEN_CHARACTERS
            if not full and self.find(oldest, entry.seconds):
                break
            self.close(oldest)
        self._open[key] = entry
        self._lengths[entry.id] = 0
        self.grown(entry)

    def close(self, key: Hashable) -> None:
        if entry := self._open.pop(key, None):
            self._characters -= self._lengths.pop(entry.id)

    def changed(self, entry: Entry) -> None:
        self._changed[entry.id] = entry

    def grown(self, entry: Entry) -> None:
        self._changed[entry.id] = entry
        if entry.id in self._lengths:
            length = len(entry.fields["Message"])
            self._characters += length - self._lengths[entry.id]
            self._lengths[entry.id] = length

    def settled(self, last: Entry | None) -> list[Document]:
        """`last` is the entry that the next line may continue."""
        still_open = self._lengths
        ids = [id for id, entry in self._changed.items() if id not in still_open and entry is not last]
        return [self._document(self._changed.pop(id)) for id in ids]

    def unsettled(self) -> list[Document]:
        entries, self._changed = self._changed, {}
        return [self._document(entry) for entry in entries.values()]
