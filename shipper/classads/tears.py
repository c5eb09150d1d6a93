"""Parts the remains of a half-written ad from the whole ad that was appended to them.

HTCondor repairs nothing after a crash or a full disk. The next record follows directly, usually inside a
line, so that its first attribute is glued to the torn one's last.
"""

import re
from collections.abc import Callable, Iterator

from shipper.classads.lines import split_line
from shipper.classads.names import MAX_NAME_LENGTH
from shipper.classads.values import STRING, Expression, parse_value

HOLE = "\0"  # a line that stands for the NUL bytes where data never reached the disk

# A tear inside one of the first two names leaves no name twice: `AccouAccountingGroup`.
_TORN_NAME = re.compile(r"([A-Z]\w{0,40})\1|(([A-Z])\w{0,255}+) = .*+\n\3\w{0,255}\2 = ")
_ONCE_IN_AN_AD = frozenset({"globaljobid", "cmd"})
_FEW_LINES = 10  # of a longer torn ad, many names come again
_NAME = re.compile(r"(?<![\w.])[\w.]++(?= = )")


def has_torn_name(text: str) -> bool:
    return _TORN_NAME.match(text) is not None


def split_torn(lines: list[str], is_known: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """The torn lines and the whole ad's. `is_known` tells HTCondor's own names, in lower case."""
    names = [pair[0].lower() if (pair := split_line(line)) else "" for line in lines]
    last_line_of = {name: at for at, name in enumerate(names)}
    repeated = [at for at, name in enumerate(names) if name and at < last_line_of[name]]
    # The whole ad begins after the last name that comes again, and before the first that has come already.
    earliest = repeated[-1] + 1 if repeated else 0
    torn_names = set(names[:earliest]) - {""}
    latest = next((at for at in range(earliest, len(lines)) if names[at] in torn_names), min(2, len(lines)))
    if repeated and HOLE in lines[earliest:latest]:
        hole = lines.index(HOLE, earliest)
        return lines[:hole], lines[hole + 1 :]

    # Old schedds write a cluster's attributes and then the job's, a few of them again.
    few_repeats = len(repeated) * 2 <= earliest and _ONCE_IN_AN_AD.isdisjoint(names[at] for at in repeated)
    if few_repeats:
        latest = min(latest, _FEW_LINES)
    plausible_name = bool(repeated) or has_torn_name("\n".join(lines[:2]))
    for at in reversed(range(max(earliest - 1, 0), latest)):
        for cut, name in _glued_names(lines[at], is_known, in_own_name=plausible_name):
            if last_line_of.get(name, -1) <= at:
                return [*lines[:at], lines[at][:cut]], [lines[at][cut:], *lines[at + 1 :]]
    if few_repeats:
        return [], lines
    # Torn between two lines. Where the writer sorts names, the order starts again there.
    steps_back = [at for at in range(earliest + 1, len(lines)) if names[at] < names[at - 1]]
    is_sorted = len(steps_back) <= 1 + len(lines) // 10  # not quite, since it sorts capitals first
    start = max((at for at in steps_back if at <= latest and is_sorted), default=earliest)
    return lines[:start], lines[start:]


def _glued_names(
    line: str, is_known: Callable[[str], bool], *, in_own_name: bool
) -> Iterator[tuple[int, str]]:
    """Where in a line another attribute may begin, and its name."""
    words = list(_NAME.finditer(line))
    if (pair := split_line(line)) and _is_one_value(pair[1]):  # any other word is inside a string
        words = words[:1] if in_own_name and not is_known(pair[0].lower()) else []
    for word in reversed(words):
        for cut in range(max(word.start(), word.end() - MAX_NAME_LENGTH, 1), word.end()):
            if line[cut].isupper() and is_known(name := line[cut : word.end()].lower()):
                yield cut, name
                break


def _is_one_value(value: str) -> bool:
    code = STRING.sub("", value)
    return not isinstance(parse_value(value), Expression) or ('"' not in code and " = " not in code)
