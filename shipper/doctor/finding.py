"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "problem"]  # a problem loses or holds up data
    text: str
    fix: str = ""


def from_error(check: str, error: Exception) -> Finding:
    """Our errors give the cause in one sentence, and then the fix."""
    cause, stop, fix = str(error).partition(". ")
    return Finding(check, "problem", cause + stop.strip(), fix)
