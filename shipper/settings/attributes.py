"""A site's own rules for attributes."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from shipper.settings.table import Table


class Attributes(Table):
    pin: Annotated[
        dict[str, Literal["num", "str", "bool"]],
        Meta(description="Attributes that are always mapped and indexed, as `custom.<type>.<name>`."),
    ] = field(default_factory=dict)
    drop: Annotated[
        tuple[str, ...], Meta(description="Attributes that never leave the host. `*` matches anything.")
    ] = ()
    pseudonymise: Annotated[
        tuple[str, ...],
        Meta(description="Attributes whose values are replaced by a keyed hash. `*` as above."),
    ] = ()
    pseudonym_key_file: Annotated[
        Path | None, Meta(description="The key for `pseudonymise`. Use the same one on every schedd.")
    ] = None
    derive: Annotated[
        dict[str, str], Meta(description="New job attributes, each a ClassAd expression over the job's own.")
    ] = field(default_factory=dict)
    names_per_owner: Annotated[
        int, Meta(description="How many new custom fields one owner's jobs may add to an index.", ge=0)
    ] = 300
