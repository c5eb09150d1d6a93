"""Figures as people read them."""

from shipper.views.measures import Unit

NO_KEY = "(none)"

_TIME_UNITS = (("h", 3600), ("min", 60))
_BYTE_UNITS = (("PiB", 2**50), ("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def scale(value: float, unit: Unit) -> tuple[float, str]:
    """What to divide by so that `value` is easy to read, and what to write after it."""
    if unit == "fraction":
        return 0.01, "%"
    if unit == "seconds":
        return next(((size, f" {name}") for name, size in _TIME_UNITS if value >= size), (1, " s"))
    if unit in ("bytes", "mib", "mib_hours"):
        given = 1 if unit == "bytes" else 2**20
        name, size = next((pair for pair in _BYTE_UNITS if abs(value) * given >= pair[1]), ("B", 1))
        return size / given, f" {name}" + (" h" if unit == "mib_hours" else "")
    return 1, ""


def figure(value: float | None, unit: Unit) -> str:
    if value is None:
        return "\N{EN DASH}"
    divisor, suffix = scale(value, unit)
    value /= divisor
    if 0 < value < 0.05:
        return f"<0.1{suffix}"
    return f"{value:,.{1 if abs(value) < 10 else 0}f}".removesuffix(".0") + suffix
