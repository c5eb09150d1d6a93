"""The startd's history: one record for each run on this machine."""

from collections.abc import Iterator

from shipper.documents.jobs import slot_run_document
from shipper.documents.places import Ad
from shipper.formats import banners
from shipper.formats.format import Format
from shipper.records import Document


class _Converter(banners.BannerConverter):
    kind = "slotruns"

    def documents(self, ad: Ad, text: str, banner: str) -> Iterator[Document]:
        yield slot_run_document(self.placer, ad, text, self.origin.schedd)


def _recognises(start: bytes) -> bool:
    """The banners are the same. Each daemon adds an attribute, which a job can imitate but not remove."""
    records = [b"\n" + record for record in start.lower().split(b"\n***")[:-1][:20]]
    if all(b"\njobfinishedhookdone = " in record for record in records):  # the schedd's
        return False
    return all(b"\nstarterexitstatus = " in record for record in records)


FORMAT = Format(_recognises, banners.head, banners.boundary, _Converter)
