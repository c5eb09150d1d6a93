"""What to ship from daemon logs."""

from shipper.settings.table import Table


class Logs(Table):
    pass
