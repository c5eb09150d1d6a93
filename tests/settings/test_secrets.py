from pathlib import Path

import pytest

from shipper.errors import ConfigError
from shipper.settings.secrets import PASSWORD, Secret


@pytest.fixture(autouse=True)
def credentials_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.delenv(PASSWORD, raising=False)


def read(name):
    return Secret(PASSWORD, Path(name), "cluster.password_file").read()


@pytest.mark.parametrize("saved", ["pä ss", "pä ss \n", "\ufeffpä ss\r\n\r\n", "\n\tpä ss\n \n"])
def test_surrounding_white_space_and_a_byte_order_mark_are_no_part_of_the_secret(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved.encode())
    assert read("password") == read(tmp_path / "password") == "pä ss"


def test_the_variable_wins_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "password").write_text("from the file")
    monkeypatch.setenv(PASSWORD, "from the variable")
    assert read("password") == "from the variable"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\n", "is empty"),
        (b"al\nhunter2\n", "must be one line"),
        ("hunter2".encode("utf-16"), "must be one line of UTF-8"),
        pytest.param(b"hunter2" * 10000, "must be one line of UTF-8 text, under 64 kB", id="long"),
    ],
)
def test_a_bad_file_is_explained_without_its_content(tmp_path, saved, cause):
    (tmp_path / "password").write_bytes(saved)
    with pytest.raises(ConfigError, match=f"cluster.password_file {cause}") as caught:
        read("password")
    assert "hunter2" not in str(caught.value)


def test_a_password_typed_in_place_of_its_file_is_not_repeated():
    with pytest.raises(ConfigError, match=r"cluster\.password_file names: No such file") as caught:
        read("hunter2")
    assert "hunter2" not in str(caught.value)


def test_the_error_says_where_a_relative_name_is_looked_for(tmp_path):
    with pytest.raises(ConfigError, match=f"It is looked for in {tmp_path}; or give a full path"):
        read("absent")
