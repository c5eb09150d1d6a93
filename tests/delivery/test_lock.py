import os

import pytest

from shipper.delivery import lock
from shipper.errors import ConfigError, ShipperError


def test_a_second_agent_is_refused_until_the_first_has_gone(tmp_path):
    with lock.hold(tmp_path):
        assert lock.holder(tmp_path) == os.getpid()
        with pytest.raises(ShipperError, match=f"Another agent, pid {os.getpid()}"), lock.hold(tmp_path):
            pass
    assert lock.holder(tmp_path) is None


def test_another_users_state_is_left_alone(tmp_path, monkeypatch):
    with lock.hold(tmp_path):
        assert (tmp_path / "dead-letters").is_dir()
    uid = os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: uid + 1)
    with pytest.raises(ConfigError, match=f"belongs to the agent of uid {uid}"), lock.hold(tmp_path):
        pass
