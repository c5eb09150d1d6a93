"""Files in which a `***` banner ends each record: the history of jobs, epochs and the startd."""

import re
from collections.abc import Iterable
from itertools import chain

from shipper.classads.tears import HOLE
from shipper.formats.ads import AdConverter, is_filler, text_of
from shipper.formats.format import Head
from shipper.records import Document, Rejected, digest

EPOCH_BANNER = re.compile(r"\*\*\* ([A-Z]+) ClusterId=")

_BANNER = re.compile(rb"\n\*\*\*[^\n]*\n")
_BANNER_NAMES = (" CompletionDate", " CurrentTime", " Owner", " ProcId", " ClusterId", " Offset")
_HEAD_BYTES = 65536


def first_banner(start: bytes) -> str:
    found = _BANNER.search(start)
    return text_of(found[0]).strip() if found else ""


def head(start: bytes) -> Head | None:
    if found := _BANNER.search(start, 0, _HEAD_BYTES):
        return Head(digest(start[: found.end()]))
    return Head(digest(start[:_HEAD_BYTES])) if len(start) >= _HEAD_BYTES else None


def boundary(data: bytes) -> int:
    """A damaged banner is none: the ad before it would be left without an end."""
    start = data.rfind(b"\n")
    while (start := data.rfind(b"\n***", 0, max(start, 0))) >= 0:
        end = data.index(b"\n", start + 1) + 1
        if b"\0" not in (banner := data[start:end]) and _is_whole_banner(text_of(banner)):
            return end
    return 0


class BannerConverter(AdConverter):
    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        records: list[Iterable[Document | Rejected]] = []
        text, start = text_of(block, f"\n{HOLE}\n"), 0
        while (end := _end_of_ad(text, start)) >= 0:
            after = text.find("\n", end + 1) + 1 or len(text)
            banner = text[end + 1 : after]
            if not (whole := _is_whole_banner(banner)):
                banner = ""
            records.append(self.record(text[start:end], banner))
            start = after if whole else end + 1
        rest = text[start:].split("\n")
        if not all(map(is_filler, rest)):
            records.append([self.remains("a torn record: the file ends before its banner", rest)])
        return [*chain.from_iterable(records)]


def _end_of_ad(text: str, start: int) -> int:
    # Finding one character is twenty times faster than finding four, and the first star is usually the one.
    end = text.find("*", start + 1) - 1
    return end if end < 0 or text.startswith("\n***", end) else text.find("\n***", end)


def _is_whole_banner(banner: str) -> bool:
    """A banner that lost its end has the next record's first attribute glued to it."""
    before, equals, _ = banner.rpartition(" = ")
    return not equals or before.endswith(_BANNER_NAMES)
