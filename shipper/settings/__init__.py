"""Every setting, with its type, default and description."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from shipper.settings.attributes import Attributes
from shipper.settings.cluster import Cluster
from shipper.settings.logs import Logs
from shipper.settings.pool import Pool
from shipper.settings.retention import Retention
from shipper.settings.sources import Sources
from shipper.settings.spool import Spool
from shipper.settings.table import Table


class Settings(Table):
    url: Annotated[
        tuple[str, ...],
        Meta(description="The cluster. With several URLs, the next takes over when one fails."),
    ] = ()
    prefix: Annotated[
        str,
        Meta(description="Start of every index and template name.", pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}\Z"),
    ] = "htcondor"
    state_dir: Annotated[Path, Meta(description="Holds checkpoints, the spool and dead letters.")] = Path(
        "/var/lib/condor-shipper"
    )
    schedd: Annotated[
        str | None,
        Meta(description="The schedd's name, for records that lack it. Default: as HTCondor names it."),
    ] = None
    timezone: Annotated[
        str | None,
        Meta(description="Zone of times written without one, such as `Europe/Paris`. Default: this host's."),
    ] = None
    cluster: Cluster = field(default_factory=Cluster)
    sources: Sources = field(default_factory=Sources)
    attributes: Attributes = field(default_factory=Attributes)
    logs: Logs = field(default_factory=Logs)
    pool: Pool = field(default_factory=Pool)
    spool: Spool = field(default_factory=Spool)
    retention: Retention = field(default_factory=Retention)
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)
