"""Every later release must open what an earlier one stored. Never change stored/1: add stored/2 beside it.

It is the state of an agent that was killed in an outage. Jobs 1 and 2 are in a backfill lane of the spool,
3 to 5 in the live lane and in `history`, and 6 and a torn record in the dead letters.
"""

import shutil
from pathlib import Path

from shipper.sources.source import Location
from tests.faults.site import job

STORED = Path(__file__).with_name("stored") / "1"


def checkpoint_name(path):
    return Location("history", "history", "jobs", Path(path)).checkpoint


def test_format_1_opens_whole(cluster, shipper):
    history = Path(shutil.copy(STORED / "history", shipper.directory))
    shutil.copytree(STORED / "state", shipper.state_dir)
    original = checkpoint_name("/var/lib/condor/spool/history")
    for path in list(shipper.state_dir.glob(f"*/{original}.*")):
        path.rename(path.with_name(path.name.replace(original, checkpoint_name(history))))
    status = shipper("status", "--json", expect=1).json()
    assert (status["dead_letters"], status["sources"][0]["offset"]) == (2, history.stat().st_size)

    with history.open("ab") as file:
        file.write(job(7))
    shipper("run", "--once", "--history", history, *cluster.flags)
    assert shipper("status", "--json", expect=1).json()["documents_read"] == {"jobs": 1}
    assert cluster.count("jobs", {"term": {"custom.str.colour": "red"}}) == 2

    letters = sorted(STORED.glob("state/dead-letters/*"))
    replayed = shipper("ship", "--json", *letters, *cluster.flags, expect=1).json()
    assert (replayed["documents"], replayed["dead_letters"]) == (1, 1)
    assert cluster.ids("jobs") == [f"ap1#{number}.0#1#1798761600" for number in range(1, 8)]
