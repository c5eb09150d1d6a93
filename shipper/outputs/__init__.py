"""Where documents go."""

from importlib import import_module

from shipper.outputs.output import Output

# The tables under [outputs]. Each module holds an OUTPUT.
NAMES = ("command", "files", "ganglia", "graphite", "influxdb", "prometheus")


def named(name: str) -> type[Output]:
    found: type[Output] = import_module(f"{__name__}.{name}").OUTPUT
    return found
