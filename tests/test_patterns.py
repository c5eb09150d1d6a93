import re
from pathlib import Path

import shipper


def test_each_possessive_group_is_atomic_inside():
    """Python before 3.11.5, as in Debian 12, keeps part of a failed last round: `(?:ab?c)*+` takes all of
    "aca". `(?:(?>ab?c))*+` is right everywhere."""
    lines = [
        line for path in Path(shipper.__file__).parent.rglob("*.py") for line in path.read_text().split("\n")
    ]
    groups = {line: len(re.findall(r"(?<!\()\)(?:[*+?]|\{[\d,]+\})\+", line)) for line in lines}
    assert any(groups.values())
    assert [line for line, count in groups.items() if count != line.count("(?:(?>")] == []
