from pathlib import Path

from shipper.settings import Settings
from shipper.sources.discovery import discover


def test_a_setting_for_one_daemon_wins_as_it_does_in_htcondor():
    condor = {
        "DAEMON_LIST": "MASTER SCHEDD",
        "HISTORY": "/spool/history",
        "SCHEDD.HISTORY": "/data/history",
        "SCHEDD.EVENT_LOG": "/data/EventLog",
    }
    found = {location.name: location.path for location in discover(Settings(), condor)[0]}
    assert found == {"history": Path("/data/history"), "event_log": Path("/data/EventLog")}


def test_the_shadows_file_is_followed_beside_the_schedds():
    condor = {"EVENT_LOG": "/log/EventLog", "SCHEDD.EVENT_LOG": "/data/EventLog"}
    paths = [location.path for location in discover(Settings(), condor)[0] if location.name == "event_log"]
    assert paths == [Path("/data/EventLog"), Path("/log/EventLog")]
