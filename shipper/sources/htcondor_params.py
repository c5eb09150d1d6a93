"""Prints HTCondor's settings as JSON, for `htcondor_config`. It imports little, so that it starts quickly."""

import json
import os
import sys
from contextlib import suppress


def _print_settings() -> None:
    named = os.environ.get("CONDOR_CONFIG", "ONLY_ENV")
    if named != "ONLY_ENV" and not named.endswith("|") and not os.access(named, os.R_OK):
        sys.exit(f"CONDOR_CONFIG names {named}, which is missing or unreadable")
    import htcondor2

    unconfigured = os.environ.get("CONDOR_CONFIG") == os.devnull
    settings = {}
    for name in () if unconfigured else htcondor2.param:
        with suppress(KeyError, UnicodeError):
            settings[name.upper()] = str(htcondor2.param[name])
    sys.stdout.write("\n" + json.dumps(settings))


if __name__ == "__main__":
    _print_settings()
