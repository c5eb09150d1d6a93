"""What to ship from daemon logs."""

from typing import Annotated

from msgspec import Meta

from shipper.settings.table import Table


class Logs(Table):
    every_line: Annotated[
        bool, Meta(description="Ship routine and debugging messages too, and fold no repeats.")
    ] = False
    time_format: Annotated[
        str | None,
        Meta(description="HTCondor's `DEBUG_TIME_FORMAT`, unless that is the default or ISO 8601."),
    ] = None
