"""How to reach the cluster and prove who we are."""

from shipper.settings.table import Table


class Cluster(Table):
    pass
