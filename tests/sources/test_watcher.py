import queue
from contextlib import closing

import pytest

from shipper.sources.watcher import Watcher


@pytest.mark.parametrize("name", ["spool", "link"])
def test_a_rotation_is_told_under_the_name_that_was_watched(tmp_path, name):
    (tmp_path / "spool").mkdir()
    (tmp_path / "link").symlink_to("spool")
    (live := tmp_path / "spool" / "history").touch()
    told = queue.SimpleQueue()
    with closing(Watcher(told.put)) as watcher:
        watcher.watch(tmp_path / name)
        live.rename(live.with_suffix(".old"))
        assert told.get(timeout=20) == tmp_path / name / "history.old"
