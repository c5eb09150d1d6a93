import subprocess
import sys
import tomllib

import pytest

from shipper import config, outputs
from shipper.errors import ConfigError
from tests.lab.machine import CHECKOUT


@pytest.mark.parametrize("name", sorted(set(outputs.NAMES) - {"command"}))
def test_an_empty_table_takes_the_defaults(name):
    options = outputs.named(name).options
    assert config.convert({}, options, "config.toml") == options()


def test_an_optional_value_is_checked():
    with pytest.raises(ConfigError, match="keep_files"):
        config.convert({"keep_files": 0}, outputs.named("files").options, "config.toml")


def test_reading_the_options_loads_no_http_client():
    code = "import sys; from shipper.outputs import *; [*map(named, NAMES)]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True).split()
    assert "shipper.outputs.influxdb" in loaded
    assert {"opensearchpy", "urllib3"}.isdisjoint(loaded)


def test_the_manuals_examples_are_valid():
    blocks = (CHECKOUT / "docs/outputs.md").read_text().split("```toml")[1:]
    tables = tomllib.loads("".join(block.partition("```")[0] for block in blocks))["outputs"]
    loaded = {
        name: config.convert(table, outputs.named(name).options, name) for name, table in tables.items()
    }
    assert loaded["command"].command == ("/usr/local/bin/forward-metrics", "--site", "physics")
    # The service looks a relative name up among its credentials, which are the cluster's.
    assert loaded["influxdb"].password_file.is_absolute()
