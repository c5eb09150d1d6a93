"""Bytes to records: where a record ends, and what it says."""

from importlib import import_module

from shipper.errors import InputError
from shipper.formats.format import Format

# Each module holds a FORMAT. A file is the first of these that recognises it.
NAMES = {
    "dead-letters": "dead_letters",
    "events": "events",
    "epoch-history": "epoch_history",
    "startd-history": "startd_history",
    "history": "history",
    # After the histories: logs are known by phrases, which a job's arguments may hold too.
    "audit-log": "logs.audit",
    "daemon-log": "logs.daemon",
    "json-dump": "json_dump",
    "dump": "dump",
}


def named(name: str) -> Format:
    found: Format = import_module(f"{__name__}.{NAMES[name]}").FORMAT
    return found


def recognise(start: bytes) -> str | None:
    return next((name for name in NAMES if named(name).recognises(start)), None)


def require(name: str, start: bytes, file_name: str) -> None:
    """Refuse a file that is clearly of another kind. One that has only just begun may yet be of this one."""
    require_lines(start, file_name)
    if start.count(b"\n") < 3 or named(name).recognises(start):
        return
    found = recognise(start)
    # Half a first record looks like a dump, and an old startd's history like a schedd's.
    if found != "dump" and (name, found) != ("startd-history", "history"):
        what = f"is of the kind {found}" if found else "is not a file that HTCondor writes"
        raise InputError(f"{file_name} was named as {name}, but {what}.")


def require_lines(start: bytes, file_name: str) -> None:
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{file_name} is UTF-16 text, which HTCondor never writes. Save it as UTF-8.")
    # A lone CR cannot count as the end of a line, since a job's own text may hold one.
    first, cr, _ = (text := start.strip()).partition(b"\r")
    is_in_string = first.replace(b'\\"', b"").count(b'"') % 2
    if cr and b"\n" not in text and not is_in_string:
        raise InputError(
            f"{file_name} has lines that end in CR alone, which HTCondor never writes. "
            "Save it with LF or CRLF line ends."
        )
