"""How long each kind is kept."""

from shipper.settings.table import Table


class Retention(Table):
    pass
