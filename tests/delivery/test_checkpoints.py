import pytest

from shipper.delivery.checkpoints import Checkpoints, DamagedError
from shipper.errors import ConfigError

STATE = {"offset": 9000, "seconds": 1e16, "name": 'caf\xe9 "state":'}


def test_one_that_was_never_saved_is_none(tmp_path):
    assert Checkpoints(tmp_path).load("history") is None


def test_no_changed_bit_and_no_cut_gives_another_state(tmp_path):
    Checkpoints(tmp_path).save("history", STATE)
    path = tmp_path / "checkpoints/history.json"
    whole = path.read_bytes()
    assert Checkpoints(tmp_path).load("history") == STATE
    harmed = [whole[:length] for length in range(len(whole) - 1)]
    harmed += [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(len(whole))]
    for text in harmed:
        path.write_bytes(text)
        with pytest.raises((DamagedError, ConfigError), match=r"history\.json"):
            Checkpoints(tmp_path).load("history")


def test_a_deleted_one_is_told_from_a_new_one_and_is_saved_again(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("history", STATE)
    (tmp_path / "checkpoints/history.json").unlink()
    with pytest.raises(DamagedError, match="was deleted"):
        checkpoints.load("history")
    checkpoints.save("history", STATE)
    assert checkpoints.load("history") == STATE


def test_one_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/history.json").write_text('{"format":2}')
    with pytest.raises(ConfigError, match="newer condor-shipper"):
        Checkpoints(tmp_path).load("history")
