"""Tries settings without starting an agent, and without disturbing one that is running."""

from shipper import outputs
from shipper.documents.site_rules import SiteRules
from shipper.settings import Settings
from shipper.sources import discovery, polls


def check(settings: Settings) -> None:
    """Raises what a new agent would, but for a port that is in use: the running one may hold it."""
    check_rules_and_outputs(settings, listen=False)
    polls.find(settings, discovery.read_htcondor(settings), "")
    if settings.url:
        outputs.named("cluster")(None, settings).close()


def check_rules_and_outputs(settings: Settings, *, listen: bool) -> None:
    """The outputs besides the cluster."""
    SiteRules(settings.attributes)
    for name, options in outputs.options(settings).items():
        if listen or name != "prometheus":
            outputs.named(name)(options, settings).close()
