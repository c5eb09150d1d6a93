"""Which files to follow."""

from shipper.settings.table import Table


class Sources(Table):
    pass
