"""What one cycle leaves for the next: the series that it published, and the readings of counters.

It is a file, so that it outlasts a reload, a restart and a killed child. Losing it costs one cycle's rates
and last zeros, and nothing else.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from shipper.metrics.tally import Reading, Series, Tally, Total

_VERSION = 1


class Memory(msgspec.Struct):
    version: int = _VERSION
    rules: str = ""  # series that were named under other rules for attributes must not come out again
    series: dict[str, Series] = {}
    counters: dict[str, Reading] = {}

    @classmethod
    def read(cls, path: Path | None, rules: str) -> "Memory":
        with suppress(OSError, msgspec.DecodeError):
            memory = msgspec.json.decode(path.read_bytes() if path else b"{}", type=cls)
            if (memory.version, memory.rules) == (_VERSION, rules):
                return memory
        return cls(rules=rules)

    def write(self, path: Path) -> None:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            fresh = path.with_suffix(".new")
            fresh.touch(mode=0o600)
            fresh.write_bytes(msgspec.json.encode(self))
            fresh.replace(path)

    def close(self, tally: Tally) -> Iterator[Total]:
        """The tally's totals, and one last 0 for each series that has ended. They are then remembered."""
        totals, before = tally.totals(), self.series
        self.series = {key: total.series for key, total in totals.items() if _ends_with_zero(total)}
        self.counters = tally.counters
        yield from totals.values()
        yield from (Total(series, "sum", 0) for key, series in before.items() if key not in totals)


def _ends_with_zero(total: Total) -> bool:
    """An average, least or greatest of nothing is not 0, and neither is a text."""
    return total.aggregate in ("sum", "") and not isinstance(total.value, str)
