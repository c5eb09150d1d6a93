"""What the files of `Name = value` lines share: reading an ad, and mending one that is damaged."""

import re
from abc import abstractmethod
from collections.abc import Iterator

from shipper.classads.lines import join_strings, last_of_each_name
from shipper.classads.names import custom_name
from shipper.classads.secrets import is_secret, mask
from shipper.classads.tears import has_torn_name, split_torn
from shipper.documents.fields import Placer
from shipper.documents.places import BROKEN, EXPR, Ad
from shipper.formats.format import Converter, Origin
from shipper.records import Document, Rejected
from shipper.settings import Settings

# The start of a file of ads. A line may be missing its beginning, as after `tail -c`.
STARTS_WITH_AD = re.compile(r"(?:.*\n)??(?:\s*^[A-Za-z_][\w.]* = \S.*(?:\n|\Z)){2}", re.MULTILINE)
_JOB_NUMBERS = re.compile(r"\b(?:ClusterId|ProcId) ?= ?\d+")
_NAMED = re.compile(r"\s*+([A-Za-z_][\w.]*+)\s*+=(?![=?!])", re.ASCII)  # by a name of any length


def text_of(block: bytes, hole: str = "\n") -> str:
    """`hole` stands for the NUL bytes that a crash leaves in place of what was not yet on disk."""
    text = block.decode("utf-8-sig", "replace").replace("\n\ufeff", "\n")  # where files were joined
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "\0" in text:
        text = re.sub("\0+", hole, text)
    return text


def is_filler(line: str) -> bool:
    """A line whose loss is no loss: blank, a hole, or what is left of a banner."""
    return not line.strip("\0* \t") or line.startswith("***")


class AdConverter(Converter):
    """Subclasses find where each ad ends, and say what it becomes."""

    kind = "jobs"

    def __init__(self, origin: Origin, settings: Settings) -> None:
        self.origin, self.settings = origin, settings
        self.placer = Placer(self.kind, settings.attributes)

    @abstractmethod
    def documents(self, ad: Ad, text: str, banner: str) -> Iterator[Document | Rejected]: ...

    def record(self, text: str, banner: str = "") -> Iterator[Document | Rejected]:
        """The ad is read now, and its documents are made on demand. Reading all of a block's ads first saves
        a tenth of the time, since each step's code stays in the processor's caches."""
        ad = self.placer.read_regular(text)
        # A record that is torn early leaves no name twice, only two on one line.
        if ad is None or " = " in "".join(ad[EXPR].values()) or has_torn_name(text):
            return self._mended_record(text, banner)
        return self.documents(ad, text, banner)

    def remains(self, reason: str, lines: list[str]) -> Rejected:
        """Keep what can be told to be no secret: a line without a name may be the rest of an Environment."""
        kept = []
        for line in join_strings(lines):
            if not (name := _NAMED.match(line)):
                kept += [] if is_filler(line) else [f"({len(line)} characters with no name)"]
            elif not is_secret(name[1]) and not self.placer.hides(custom_name(name[1])):
                kept.append(mask(line))
        return Rejected(reason, "\n".join(kept))

    def _mended_record(self, text: str, banner: str) -> Iterator[Document | Rejected]:
        lines = [line for line in join_strings(text.split("\n")) if line.strip()]
        torn, lines = split_torn(lines, self.placer.places.known.__contains__)
        if not all(map(is_filler, torn)):
            yield self.remains("a torn record: the writer stopped before its end", torn)
        lines = last_of_each_name(line for line in lines if not is_filler(line))
        ad = self.placer.read(lines)
        if any(ad[:BROKEN]):
            if ad[BROKEN]:
                reason = f"{len(ad[BROKEN])} unreadable lines left out of a record"
                yield self.remains(reason, [*ad[BROKEN], *_JOB_NUMBERS.findall(banner)])
            yield from self.documents(ad, "\n".join(lines), banner)
        elif lines:
            yield self.remains("not a ClassAd", lines)
