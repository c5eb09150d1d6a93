"""Snapshots and metrics."""

from shipper.settings.table import Table


class Pool(Table):
    pass
