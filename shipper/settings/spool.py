"""The spool's share of the disk."""

from shipper.settings.table import Table


class Spool(Table):
    pass
