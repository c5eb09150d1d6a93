"""The base of every table in the configuration file."""

import msgspec


class Table(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Fields are `Annotated[type, Meta(description=...)]`, from which the reference in the docs is made."""
