"""The epoch history: a record for each run of a job, and for each batch of file transfers."""

import re
from collections.abc import Iterator

from shipper.classads.lines import parse_lines
from shipper.documents.fields import Placer
from shipper.documents.jobs import run_document
from shipper.documents.places import Ad
from shipper.documents.transfers import transfer_documents
from shipper.formats import banners
from shipper.formats.format import Format, Origin
from shipper.records import Document
from shipper.settings import Settings

_BANNER_NUMBER = re.compile(r"(ClusterId|ProcId|RunInstanceId|CurrentTime)=(-?\d{1,18})\b")
_TRANSFERS = ("INPUT", "OUTPUT", "CHECKPOINT", "COMMON")


class _Converter(banners.BannerConverter):
    kind = "runs"

    def __init__(self, origin: Origin, settings: Settings) -> None:
        super().__init__(origin, settings)
        self._transfer_placer = Placer("transfers", settings.attributes)

    def documents(self, ad: Ad, text: str, banner: str) -> Iterator[Document]:
        found = banners.EPOCH_BANNER.match(banner)
        kind = found[1] if found else str(self.placer.value(ad, "epochadtype") or "EPOCH")
        # Older versions have these in the banner alone.
        numbers = {name: int(number) for name, number in _BANNER_NUMBER.findall(banner)}
        if written := numbers.pop("CurrentTime", None):
            numbers["EpochWriteDate"] = written
        if kind in _TRANSFERS:
            record = numbers | parse_lines(text.split("\n"))
            yield from transfer_documents(self._transfer_placer, kind, record, text, self.origin.schedd)
        else:
            self.placer.add_missing(ad, numbers)
            self.placer.replace(ad, "EpochAdType", kind)  # HTCondor leaves a job's own in place
            yield run_document(self.placer, ad, text, self.origin.schedd)


def _recognises(start: bytes) -> bool:
    return banners.EPOCH_BANNER.match(banners.first_banner(start)) is not None


FORMAT = Format(_recognises, banners.head, banners.boundary, _Converter)
