"""Dead-letter files, so that `ship` can replay them."""

import re
from datetime import datetime

import msgspec
import orjson

from shipper.classads.secrets import mask
from shipper.delivery.dead_letters import FORMAT_VERSION
from shipper.errors import InputError
from shipper.formats.format import Converter, Format, Head, Origin
from shipper.records import PERIODS, Document, Rejected, digest
from shipper.settings import Settings

_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"dead_letter_format"')
_INDEX = re.compile(rf"(?:{'|'.join(PERIODS)})-(?:[\d.]+|undated)")


class _Converter(Converter):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        self._name = origin.name

    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        lines = [line.decode("utf-8-sig", "replace") for line in block.split(b"\n")]
        return [self._letter(line) for line in lines if line.strip()]

    def _letter(self, line: str) -> Document | Rejected:
        try:
            letter = orjson.loads(line)
            if letter["dead_letter_format"] > FORMAT_VERSION:
                raise InputError(f"{self._name} was written by a newer condor-shipper. Upgrade to replay it.")
            if "document" not in letter:
                return msgspec.convert([letter["reason"], letter["text"]], Rejected)
            datetime.fromisoformat(letter["document"]["@timestamp"])
            if _INDEX.fullmatch(letter["index"]) and 0 < len(letter["id"].encode()) <= 512:
                return Document(letter["index"], letter["id"], orjson.dumps(letter["document"]))
        except (msgspec.ValidationError, ValueError, KeyError, TypeError, AttributeError):
            pass
        return Rejected("a damaged dead letter", mask(line))


FORMAT = Format(
    recognises=lambda start: _START.match(start) is not None,
    head=lambda start: Head(digest(start.partition(b"\n")[0])) if b"\n" in start else None,
    boundary=lambda data: data.rfind(b"\n") + 1,
    converter=_Converter,
)
