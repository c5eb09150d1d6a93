"""Bytes to records: where a record ends, and what it says."""

from importlib import import_module

from shipper.formats.format import Format

# Each module holds a FORMAT. A file is the first of these that recognises it.
NAMES = {
    "dead-letters": "dead_letters",
    "events": "events",
    "audit-log": "audit_log",
    "daemon-log": "daemon_log",
    "epoch-history": "epoch_history",
    "startd-history": "startd_history",
    "history": "history",
    "json-dump": "json_dump",
    "dump": "dump",
}


def named(name: str) -> Format:
    found: Format = import_module(f"{__name__}.{NAMES[name]}").FORMAT
    return found


def recognise(start: bytes) -> str | None:
    return next((name for name in NAMES if named(name).recognises(start)), None)
