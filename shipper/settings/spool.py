"""The spool's share of the disk."""

from typing import Annotated

from msgspec import Meta

from shipper.settings.table import Table


class Spool(Table):
    max_megabytes: Annotated[float, Meta(description="The most that the spool holds.", ge=1)] = 5000
    keep_free_megabytes: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="Space to leave on its disk. Default: a twentieth of the disk, at most 2,000."),
    ] = None
