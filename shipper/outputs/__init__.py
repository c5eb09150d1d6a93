"""Where documents go."""

from contextlib import ExitStack
from importlib import import_module

from shipper import config
from shipper.errors import ConfigError
from shipper.outputs.output import Output
from shipper.settings import Settings
from shipper.settings.table import Table

# The tables under [outputs]. Each module holds an OUTPUT.
NAMES = ("command", "files", "ganglia", "graphite", "influxdb", "prometheus")


def named(name: str) -> type[Output]:
    found: type[Output] = import_module(f"{__name__}.{name}").OUTPUT
    return found


def options(settings: Settings, origin: str = "The configuration") -> dict[str, Table]:
    """The checked table of each output that is on, besides the cluster. With no cluster, files are."""
    tables = settings.outputs if settings.url else {"files": {}} | settings.outputs
    if unknown := set(tables).difference(NAMES):
        raise ConfigError(
            f"{origin}: unknown table [outputs.{min(unknown)}]. Choose from {', '.join(NAMES)}."
        )
    return {
        name: config.convert(table, named(name).options, f"{origin}, in [outputs.{name}]")
        for name, table in tables.items()
    }


def open_all(settings: Settings, stack: ExitStack) -> dict[str, Output]:
    """The main output comes first. `stack` closes them."""
    opened: dict[str, Output] = {}
    tables: dict[str, Table | None] = {"cluster": None} if settings.url else {}
    for name, table in (tables | options(settings)).items():
        opened[name] = named(name)(table, settings)
        stack.callback(opened[name].close)
    return opened
