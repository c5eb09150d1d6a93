"""How long each kind is kept."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from shipper.records import PERIODS
from shipper.settings.table import Table

Days = Annotated[int, Meta(ge=1, le=36500)] | None


class Retention(Table):
    """Days for which `prune` keeps each kind. A kind that is not named is kept for ever."""

    jobs_days: Annotated[Days, Meta(description="Finished jobs.")] = None
    runs_days: Annotated[Days, Meta(description="Runs, from the epoch history.")] = None
    slotruns_days: Annotated[Days, Meta(description="Runs, from the startd history.")] = None
    transfers_days: Annotated[Days, Meta(description="File transfers.")] = None
    events_days: Annotated[Days, Meta(description="Job events.")] = None
    logs_days: Annotated[Days, Meta(description="Daemon logs.")] = None
    pool_days: Annotated[Days, Meta(description="Collector snapshots.")] = None
    metrics_days: Annotated[Days, Meta(description="Metrics and heartbeats.")] = None

    def retained_since(self, kind: str, now: datetime) -> datetime | None:
        """The start of the oldest index that `prune` keeps, or None if it keeps them all."""
        days = getattr(self, f"{kind}_days")
        if days is None:
            return None
        day = (now - timedelta(days=days)).astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        return day.replace(day=1) if PERIODS[kind] == "month" else day - timedelta(days=day.weekday())
