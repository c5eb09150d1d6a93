"""Feeds a log to its format as the follower does."""

from zoneinfo import ZoneInfo

from shipper import formats
from shipper.formats.format import Origin
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.attributes import Attributes
from shipper.settings.logs import Logs

SCHEDD = "ap1.example.org"


def converter(data, name="SchedLog", zone="UTC", modified_seconds=0, schedd=SCHEDD, rules=None, **logs):
    format = formats.named("audit-log" if "Audit" in name else "daemon-log")
    head = format.head(data)
    origin = Origin(schedd, ZoneInfo(zone), name, modified_seconds, head.identity if head else "")
    return format.converter(origin, Settings(logs=Logs(**logs), attributes=rules or Attributes()))


def converted(data, *arguments, **options):
    data = data.encode() if isinstance(data, str) else data
    reader = converter(data, *arguments, **options)
    return reader.convert(data, 0) + reader.unsettled()


def read(data, *arguments, **options):
    """The fields of each document, in time order."""
    documents = converted(data, *arguments, **options)
    assert all(isinstance(document, Document) for document in documents)
    assert len({document.id for document in documents}) == len(documents)
    return [document.fields() for document in sorted(documents, key=lambda document: document.seconds)]


def log(*messages, header=""):
    """One message a second."""
    stamps = (f"01/02/27 14:{second // 60:02}:{second % 60:02}" for second in range(3600))
    return "".join(f"{stamp} {header}{message}\n" for stamp, message in zip(stamps, messages, strict=False))


def pick(documents, *names):
    return [tuple(fields.get(name) for name in names) for fields in documents]
