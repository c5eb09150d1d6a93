import tomllib

import pytest

from shipper import config, outputs
from shipper.errors import ConfigError
from shipper.settings.cluster import Cluster
from tests.lab.machine import CHECKOUT


@pytest.mark.parametrize("name", sorted(set(outputs.NAMES) - {"command"}))
def test_an_empty_table_takes_the_defaults(name):
    options = outputs.named(name).options
    assert config.convert({}, options, "config.toml") == options()


@pytest.mark.parametrize(
    ("table", "values"),
    [(outputs.named("files").options, {"keep_files": 0}), (Cluster, {"username": "al:hunter2"})],
)
def test_an_optional_value_is_checked_and_not_repeated(table, values):
    with pytest.raises(ConfigError, match=next(iter(values))) as caught:
        config.convert(values, table, "config.toml")
    assert "hunter2" not in str(caught.value)


def test_the_manuals_examples_are_valid():
    blocks = (CHECKOUT / "docs/outputs.md").read_text().split("```toml")[1:]
    tables = tomllib.loads("".join(block.partition("```")[0] for block in blocks))["outputs"]
    loaded = {
        name: config.convert(table, outputs.named(name).options, name) for name, table in tables.items()
    }
    assert loaded["command"].command == ("/usr/local/bin/forward-metrics", "--site", "physics")
