"""Which pools this agent reports, and what they are called."""

import re
from collections.abc import Mapping

from shipper.documents.pool import collector_names, pool_name
from shipper.errors import ConfigError
from shipper.settings import Settings
from shipper.sources.htcondor_config import daemons

_LOOPBACK = ("127.", "localhost")


def own_name(settings: Settings, condor: Mapping[str, str]) -> str:
    """The pool that this host belongs to."""
    return settings.pool.name or pool_name(condor.get("COLLECTOR_HOST", ""))


def reported(
    settings: Settings, condor: Mapping[str, str], *, anywhere: bool = False
) -> dict[str, list[str]]:
    """Each pool's collectors, in the order to try them. By default only a central manager has any."""
    own = condor.get("COLLECTOR_HOST", "")
    given = settings.pool.collectors
    if _follows_htcondor(settings, condor, anywhere):
        given = (*_hosts(condor.get("MONITOR_MULTIPLE_COLLECTORS", "")),) or ((own,) if own else ())
    pools: dict[str, list[str]] = {}
    for entry in given:
        name, _, hosts = entry.strip().rpartition("/")
        if not _hosts(hosts) or name.endswith(":/"):
            raise ConfigError(
                f"pool.collectors has {entry!r}. Write a collector as host, host:port or name/host."
            )
        is_own = set(collector_names(hosts)) & set(collector_names(own)) or (len(given) == 1 and not own)
        name = name or (is_own and own_name(settings, condor)) or pool_name(hosts)
        pools[name] = list(dict.fromkeys(pools.get(name, []) + _hosts(hosts)))
    return pools


def are_listed(settings: Settings, condor: Mapping[str, str], *, anywhere: bool = False) -> bool:
    """Whether another collector lists the pools to report."""
    return bool(condor.get("MONITOR_COLLECTOR")) and _follows_htcondor(settings, condor, anywhere)


def is_named(name: str, settings: Settings, condor: Mapping[str, str]) -> bool:
    """Whether the site chose this name."""
    entries = (*settings.pool.collectors, *_hosts(condor.get("MONITOR_MULTIPLE_COLLECTORS", "")))
    return name == settings.pool.name or any(entry.strip().startswith(f"{name}/") for entry in entries)


def shared_name(collector: str, its_collector_host: str) -> str:
    """What the pool's own central manager calls it; empty if another pool could have that name too."""
    name = pool_name(its_collector_host)
    is_main = port(collector) in map(port, collector_names(its_collector_host))
    is_local = name.startswith(_LOOPBACK) and not pool_name(collector).startswith(_LOOPBACK)
    return name if is_main and "." in name and not is_local else ""


def port(collector: str) -> str:
    found = re.search(r":(\d+)$", pool_name(collector))
    return found[1] if found else "9618"


def _follows_htcondor(settings: Settings, condor: Mapping[str, str], anywhere: bool) -> bool:
    is_manager = anywhere or "COLLECTOR" in daemons(condor)
    return not settings.pool.collectors and settings.sources.discover and is_manager


def _hosts(text: str) -> list[str]:
    return text.replace(",", " ").split()
