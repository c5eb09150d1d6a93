"""Which pools this agent reports, and what they are called."""

from collections.abc import Mapping

from shipper.documents.pool import collector_names, pool_name
from shipper.errors import ConfigError
from shipper.settings import Settings
from shipper.sources.htcondor_config import daemons


def own_name(settings: Settings, condor: Mapping[str, str]) -> str:
    """The pool that this host belongs to."""
    return settings.pool.name or pool_name(condor.get("COLLECTOR_HOST", ""))


def reported(
    settings: Settings, condor: Mapping[str, str], *, anywhere: bool = False
) -> dict[str, list[str]]:
    """Each pool's collectors, in the order to try them. By default only a central manager has any."""
    own = condor.get("COLLECTOR_HOST", "")
    given = settings.pool.collectors
    if not given and settings.sources.discover and (anywhere or "COLLECTOR" in daemons(condor)):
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


def _hosts(text: str) -> list[str]:
    return text.replace(",", " ").split()
