"""Snapshots and metrics."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from shipper.settings.table import Table


class Pool(Table):
    name: Annotated[
        str | None,
        Meta(description="What documents call this host's pool. Default: its `COLLECTOR_HOST`."),
    ] = None
    collectors: Annotated[
        tuple[str, ...],
        Meta(
            description="The pools to report, each as `[name/]host[:port][,fallback...]`. "
            "Default: on a central manager its own, elsewhere none."
        ),
    ] = ()
    interval_seconds: Annotated[
        int, Meta(description="Time between metrics, and between snapshots of daemons.", ge=1, le=86400)
    ] = 60
    slot_interval_seconds: Annotated[
        int, Meta(description="Time between snapshots of slots. 0 turns them off.", ge=0, le=604800)
    ] = 900
    timeout_seconds: Annotated[
        float, Meta(description="How long a cycle over one pool or schedd may take.", gt=0, le=86400)
    ] = 50
    definitions: Annotated[
        tuple[Path, ...] | None,
        Meta(
            description="Files or directories of metric definitions. Default: `GANGLIAD_METRICS_CONFIG_DIR`."
        ),
    ] = None
    stock: Annotated[bool, Meta(description="Evaluate the stock definitions too.")] = True
    verbosity: Annotated[
        int | None,
        Meta(description="Leave out definitions with a higher `Verbosity`. Default: `GANGLIAD_VERBOSITY`."),
    ] = None
