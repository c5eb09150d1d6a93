"""Converts a file's bytes in this process, as `ship` would."""

from datetime import UTC

from shipper import formats
from shipper.formats.format import Origin
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.attributes import Attributes
from shipper.sources import blocks

BANNER = '*** Offset = 0 ClusterId = 1 ProcId = 0 Owner = "alice" CompletionDate = 1700000000\n'


def record(*lines, banner=BANNER, **attributes):
    """The text of a history record. Each attribute's value is ClassAd text; None leaves it out."""
    defaults = {"GlobalJobId": '"ap1#1.0#1699990000"', "JobStatus": 4, "CompletionDate": 1700000000}
    named = [f"{name} = {value}" for name, value in (defaults | attributes).items() if value is not None]
    return "".join(f"{line}\n" for line in [*named, *lines]) + banner


def convert(data, kind="history", **rules):
    """The documents, and the rejected records."""
    data = data.encode() if isinstance(data, str) else data
    format = formats.named(kind)
    origin = Origin("schedd.example.org", UTC, "history", 0, "")
    converter = format.converter(origin, Settings(attributes=Attributes(**rules)))
    source = blocks.all_blocks(lambda size, offset: data[offset : offset + size], format.boundary, final=True)
    records = [item for block in source for item in blocks.convert(converter, format.boundary, block)]
    documents = [item for item in records if isinstance(item, Document)]
    return documents, [item for item in records if not isinstance(item, Document)]


def job(*lines, rules=None, **attributes):
    """The fields of one finished job's document."""
    (document,), rejected = convert(record(*lines, **attributes), **rules or {})
    assert rejected == []
    return document.fields()
