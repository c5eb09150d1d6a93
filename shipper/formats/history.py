"""The schedd's history: one record for each job that has left the queue."""

from collections.abc import Iterator

from shipper.documents.jobs import job_document
from shipper.documents.places import Ad
from shipper.formats import banners
from shipper.formats.ads import STARTS_WITH_AD, text_of
from shipper.formats.format import Format
from shipper.records import Document


class _Converter(banners.BannerConverter):
    def documents(self, ad: Ad, text: str, banner: str) -> Iterator[Document]:
        yield job_document(self.placer, ad, text, self.origin.schedd)


def _recognises(start: bytes) -> bool:
    banner = banners.first_banner(start)
    if banners.EPOCH_BANNER.match(banner):
        return False
    return "ClusterId" in banner or bool(banner and STARTS_WITH_AD.match(text_of(start)))


FORMAT = Format(_recognises, banners.head, banners.boundary, _Converter)
