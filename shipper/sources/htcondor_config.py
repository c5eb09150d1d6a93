"""HTCondor's own configuration. A child process reads it, because a syntax error there ends the process."""

import json
import pwd
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from shipper.errors import ConfigError
from shipper.settings import Settings

_TIMEOUT_SECONDS = 30


def read() -> Mapping[str, str]:
    """Every setting, expanded, by its name in upper case. Empty where HTCondor is not configured."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.htcondor_params"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"HTCondor's configuration took more than {_TIMEOUT_SECONDS} s to read.") from None
    except OSError as error:
        raise ConfigError(f"HTCondor's configuration cannot be read: {error}") from None
    if child.returncode or not child.stdout.endswith(b"}"):
        said = " ".join((child.stderr + child.stdout).decode(errors="replace").split())[-400:]
        raise ConfigError(f"HTCondor's configuration cannot be read: {said}")
    settings: dict[str, str] = json.loads(child.stdout.rpartition(b"\n")[2])
    return settings


def read_if_possible() -> Mapping[str, str]:
    try:
        return read()
    except ConfigError:
        return {}


def schedd_name(condor: Mapping[str, str]) -> str:
    """The name that this host's schedd has, or would have, whether or not it is running."""
    host = condor.get("FULL_HOSTNAME") or socket.gethostname()
    if name := condor.get("SCHEDD_NAME"):
        return name if "@" in name else host if name in (host, condor.get("HOSTNAME")) else f"{name}@{host}"
    with suppress(OSError, KeyError):
        uid = Path(condor["SPOOL"]).stat().st_uid
        user = pwd.getpwuid(uid)
        is_service = (
            uid < 1000 or user.pw_name == "condor" or condor.get("CONDOR_IDS", "").startswith(f"{uid}.")
        )
        if not is_service:  # a personal pool
            return f"{user.pw_name}@{host}"
    return host


def with_defaults(settings: Settings, condor: Mapping[str, str]) -> Settings:
    """Fill in what the settings leave to HTCondor's configuration."""
    time_format = settings.logs.time_format or condor.get("DEBUG_TIME_FORMAT")
    logs = structs.replace(settings.logs, time_format=time_format)
    return structs.replace(settings, schedd=settings.schedd or schedd_name(condor), logs=logs)


def value(condor: Mapping[str, str], daemon: str, knob: str) -> str:
    """As that daemon sees it: SCHEDD.HISTORY wins over HISTORY."""
    return condor.get(f"{daemon}.{knob}") or condor.get(knob, "")


def daemons(condor: Mapping[str, str]) -> set[str]:
    return set(condor.get("DAEMON_LIST", "").upper().replace(",", " ").split())
