"""Event logs, global and per user, in the classic, JSON and XML syntaxes."""

from shipper.formats.events import framing
from shipper.formats.events.converter import EventConverter
from shipper.formats.format import Format

FORMAT = Format(framing.recognises, framing.head, framing.boundary, EventConverter, joins=True)
