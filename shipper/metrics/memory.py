"""What one cycle leaves for the next: the series that it published, and the readings of counters.

It is a file, so that it outlasts a reload, a restart and a killed child. Losing it costs one cycle's rates
and last zeros, and nothing else.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from shipper.metrics.tally import Reading, Series, Tally

_VERSION = 1


class Memory(msgspec.Struct):
    version: int = _VERSION
    rules: str = ""  # series that were named under other rules for attributes must not come out again
    series: dict[str, Series] = {}
    zeroless: set[str] = set()  # the series that are averages or texts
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

    def close(self, tally: Tally) -> list[tuple[Series, Any]]:
        """The tally's values, after one last 0, or None, for each series that had a value and now has none.

        Those come first, since in Ganglia several series can share a name, and the last one sent stands.
        """
        totals = tally.totals()
        values = {key: value for key, total in totals.items() if (value := total.result()) is not None}
        ended = [
            (series, None if key in self.zeroless or key in totals else 0)
            for key, series in self.series.items()
            if key not in values
        ]
        self.series = {key: totals[key].series for key in values}
        self.zeroless = {key for key in values if totals[key].aggregate == "avg" or type(values[key]) is str}
        self.counters = tally.counters
        return [*ended, *((self.series[key], value) for key, value in values.items())]
