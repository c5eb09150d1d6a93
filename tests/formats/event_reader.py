from datetime import datetime
from zoneinfo import ZoneInfo

from shipper.formats.events import FORMAT
from shipper.formats.format import Origin
from shipper.records import Document, Rejected
from shipper.settings import Settings
from shipper.settings.attributes import Attributes


def converter(data, *, zone="UTC", modified="2027-01-02T15:00Z", name="job.log", **rules):
    head = FORMAT.head(data)
    modified_seconds = datetime.fromisoformat(modified).timestamp()
    origin = Origin("ap1", ZoneInfo(zone), name, modified_seconds, head.identity if head else "")
    return FORMAT.converter(origin, Settings(attributes=Attributes(**rules)))


def convert(data, **options):
    data = data.encode() if isinstance(data, str) else data
    reader = converter(data, **options)
    return reader.convert(data, 0) + reader.unsettled()


def read(data, **options):
    """The fields of each event. Nothing may be rejected."""
    converted = convert(data, **options)
    assert not rejected(converted)
    return fields(converted)


def fields(converted):
    return [record.fields() for record in converted if isinstance(record, Document)]


def rejected(converted):
    return [record for record in converted if isinstance(record, Rejected)]


def event(number=11, text="Job was unsuspended.", time="2027-01-02 14:00:00", job="007.000.000"):
    return f"{number:03} ({job}) {time} {text}\n...\n"


def companion(trigger, *lines, **frame):
    body = "\n".join(["Job ad information event triggered.", *lines, f"TriggerEventTypeNumber = {trigger}"])
    return event(28, body, **frame)


def header(ctime, time="01/01 00:00:00"):
    return event(8, f"Global JobLog: ctime={ctime} id=0.1.2 sequence=4 size=0", time, "-01.-01.-01")
