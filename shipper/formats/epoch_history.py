"""The epoch history: a record for each run of a job, and for each batch of file transfers."""

import re
from collections.abc import Iterator, Mapping

from shipper.classads.lines import parse_lines
from shipper.classads.values import Value, parse_value
from shipper.documents.fields import Placer
from shipper.documents.jobs import run_document
from shipper.documents.places import Ad
from shipper.documents.transfers import transfer_documents
from shipper.formats import banners
from shipper.formats.format import Format, Origin
from shipper.records import Document
from shipper.settings import Settings

_IN_BANNER = re.compile(r' (ClusterId|ProcId|RunInstanceId|CurrentTime|Owner)=(-?\d{1,18}\b|"[^"?]++")')
_TRANSFERS = ("INPUT", "OUTPUT", "CHECKPOINT", "COMMON")
_SPAWN_SECONDS = 5


class EpochConverter(banners.BannerConverter):
    kind = "runs"

    def __init__(self, origin: Origin, settings: Settings) -> None:
        super().__init__(origin, settings)
        self._transfer_placer = Placer("transfers", settings.attributes)

    def documents(
        self, ad: Ad, text: str, banner: str, parsed: Mapping[str, Value] | None = None
    ) -> Iterator[Document]:
        """`parsed` is the attributes of a `text` that is not in lines."""
        found = banners.EPOCH_BANNER.match(banner)
        kind = found[1] if found else self._kind_without_banner(ad)
        # Older versions have these in the banner alone.
        told = {name: parse_value(value) for name, value in _IN_BANNER.findall(banner)}
        if written := told.pop("CurrentTime", None):
            told["EpochWriteDate"] = written
        if kind in _TRANSFERS:
            record = {**told, **(parsed or parse_lines(text.split("\n")))}
            yield from transfer_documents(self._transfer_placer, kind, record, text, self.origin.schedd)
        else:
            self.placer.add_missing(ad, told)
            self.placer.replace(ad, "EpochAdType", kind)  # HTCondor leaves a job's own in place
            yield run_document(self.placer, ad, text, self.origin.schedd)

    def _kind_without_banner(self, ad: Ad) -> str:
        """A job can claim any type, but cannot shed the attributes that only a whole job ad has."""

        def has(name: str) -> bool:
            return self.placer.value(ad, name.lower()) is not None

        listed = (kind for kind in _TRANSFERS if has(f"{kind}PluginResultList"))
        claimed = str(self.placer.value(ad, "epochadtype") or next(listed, "UNKNOWN"))
        if claimed == "SPAWN" and self._has_just_begun(ad):
            return claimed
        return "EPOCH" if has("QDate") or (has("JobStatus") and claimed not in _TRANSFERS) else claimed

    def _has_just_begun(self, ad: Ad) -> bool:
        born, written = self.placer.value(ad, "shadowbday"), self.placer.value(ad, "epochwritedate")
        return isinstance(born, int) and isinstance(written, int) and 0 <= written - born <= _SPAWN_SECONDS


def _recognises(start: bytes) -> bool:
    return banners.EPOCH_BANNER.match(banners.first_banner(start)) is not None


FORMAT = Format(_recognises, banners.head, banners.boundary, EpochConverter)
