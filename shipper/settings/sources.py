"""Which files to follow."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from shipper.settings.table import Table

Paths = tuple[Path, ...] | None


class Sources(Table):
    discover: Annotated[
        bool, Meta(description="Find the sources that are not named here in HTCondor's configuration.")
    ] = True
    history: Annotated[
        Paths, Meta(description="Job history. Default: `HISTORY`. `[]` turns a source off.")
    ] = None
    epoch_history: Annotated[Paths, Meta(description="Runs and transfers. Default: `JOB_EPOCH_HISTORY`.")] = (
        None
    )
    startd_history: Annotated[Paths, Meta(description="Runs on this machine. Default: `STARTD_HISTORY`.")] = (
        None
    )
    event_log: Annotated[Paths, Meta(description="Event logs, global or a user's. Default: `EVENT_LOG`.")] = (
        None
    )
    daemon_log: Annotated[Paths, Meta(description="Default: the logs of the daemons on this host.")] = None
    audit_log: Annotated[Paths, Meta(description="Default: `SCHEDD_AUDIT_LOG`.")] = None
    history_dir: Annotated[
        Paths,
        Meta(description="One file for each job. Default: `PER_JOB_HISTORY_DIR`, if `HISTORY` is unset."),
    ] = None
    since: Annotated[
        str | None,
        Meta(description="`run` leaves out what is older: a date, or `30d` before its first start."),
    ] = None
    verify_every_seconds: Annotated[
        float,
        Meta(description="How often the agent compares the newest history with the index. 0: never.", ge=0),
    ] = 600
