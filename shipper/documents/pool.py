"""A daemon's, slot's or queued job's ad as a snapshot."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from msgspec.structs import replace

from shipper.documents.fields import Placer
from shipper.documents.metrics import interval_start
from shipper.documents.places import TOP, Ad
from shipper.documents.site_rules import SiteRules
from shipper.records import Document, digest, document
from shipper.settings.attributes import Attributes

# What pin names is added to these. documents/catalog/pool.tsv maps them all.
SLOT_ATTRIBUTES = (  # noqa: SIM905
    "MyType Name Machine SlotType State Activity EnteredCurrentActivity Draining Offline BackfillSlot "
    "Cpus Memory Disk GPUs TotalSlotCpus TotalSlotMemory TotalSlotGPUs GPUs_DeviceName "
    "CPUsUsage MemoryUsage DiskUsage LoadAvg RemoteUser AccountingGroup GlobalJobId "
    "Arch OpSysAndVer CondorVersion DaemonStartTime LastHeardFrom "
    "DedicatedScheduler ParallelSchedulingGroup HasSingularity HasDocker GLIDEIN_Site"
).split()

# A submitter has one ad for each schedd, and one accounting ad for each negotiator.
IDENTITY = ("MyType", "Name", "ScheddName", "NegotiatorName", "SubmitterTag", "GlobalJobId", "StatisticsBy")

_TIMES = ("ServerTime", "LastHeardFrom", "MyCurrentTime", "EnteredCurrentStatus", "QDate")
_USER_ATTRIBUTES = (
    *("Owner", "User", "OsUser", "AcctGroupUser", "*RemoteOwner", "*RemoteUser"),
    *("PreemptingOwner", "PreemptingUser", "LastNegotiationCycleSubmitters*"),
)
_GROUP_AND_USER = ("AccountingGroup", "ChildAccountingGroup", "PreemptingAccountingGroup")
_NAMED_AFTER_USERS = ("submitter", "accounting", "ownerstatistics", "groupstatistics")


def pool_name(collectors: str) -> str:
    """The same for every order and usual spelling of a pool's collectors."""
    return min(collector_names(collectors), default="")


def collector_names(collectors: str) -> list[str]:
    hosts = (host.strip("<>").partition("?")[0] for host in collectors.replace(",", " ").split())
    return [host.lower().removesuffix(":9618").removesuffix(".") for host in hosts]


def rules_for(my_type: str, rules: Attributes) -> Attributes:
    """A site that hides `Owner` or `User` means the person, whom other ads name in other attributes."""
    own = ("Name",) if my_type.lower() in _NAMED_AFTER_USERS else _GROUP_AND_USER
    user: dict[str, Any] = {"Owner": "", "User": ""}
    SiteRules(rules).hide(user)
    if any(user.values()):
        return replace(rules, pseudonymise=(*rules.pseudonymise, *_USER_ATTRIBUTES, *own))
    return replace(rules, drop=(*rules.drop, *_USER_ATTRIBUTES, *own)) if len(user) < 2 else rules


def statistic_pattern(groups: Iterable[str] = ()) -> re.Pattern[str]:
    """Matches such names as `RecentOwner_alice_JobsStarted`. `groups` are those besides `Owner`."""
    by = "|".join(map(re.escape, ("Owner", *groups)))
    return re.compile(
        rf"(?P<recent>Recent)?(?P<by>{by})_(?P<who>\w+?)_(?P<name>[A-Z][A-Za-z]*(?:_\d+[smhd])?)", re.I
    )


def names_a_user(attribute: str) -> bool:
    return _OF_A_USER.fullmatch(attribute) is not None


_OF_A_USER = re.compile(rf"{statistic_pattern().pattern}|DIAG_C[CF]S.*", re.IGNORECASE)


class Snapshots:
    def __init__(self, rules: Attributes) -> None:
        self.placer = cache(lambda my_type: Placer("pool", rules_for(my_type, rules)))

    def document(
        self, my_type: str, ad: Ad, interval_seconds: int, pool: str = "", seconds: float | None = None
    ) -> Document:
        """`ad` comes from `placer(my_type)`. Its own pool and time are the defaults."""
        placer = self.placer(my_type)
        known = placer.evaluate(ad)[TOP]
        if my_type in (
            "Scheduler",
            "ScheddStatistics",
        ):  # OwnerStatistics has these, with the owner as a value
            for place in ad:
                for name in list(filter(names_a_user, place)):
                    del place[name]
        if seconds is None:
            seconds = next((known[name] for name in _TIMES if known.get(name)), 0)
        start = interval_start(seconds, interval_seconds)
        pool = pool or pool_name(str(known.get("CollectorHost") or known.get("COLLECTOR_HOST_STRING") or ""))
        named = "Name" in known or "GlobalJobId" in known
        # A slot keeps its identity from one job to the next.
        names = IDENTITY[:2] if my_type == "Machine" else IDENTITY
        identity = [known.get(name) for name in names] if named else [sorted(place.items()) for place in ad]
        fields = placer.finish(ad) | {"pool": pool, "interval_seconds": interval_seconds}
        return document("pool", digest(f"{pool}\n{identity}\n{start}"), start, fields)
