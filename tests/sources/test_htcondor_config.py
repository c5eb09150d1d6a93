import sys

import pytest

from shipper.errors import ConfigError
from shipper.sources import htcondor_config


def test_a_child_that_cannot_be_started_is_like_a_broken_configuration(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert htcondor_config.read_if_possible() == {}
    with pytest.raises(ConfigError, match=r"HTCondor's configuration cannot be read: .*No such file"):
        htcondor_config.read()
