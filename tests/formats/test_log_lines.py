import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shipper.formats.logs import entries as log_entries
from shipper.formats.logs import lines as log_lines
from shipper.records import Document
from tests.formats.log_reader import converted, converter, log

MESSAGES = (
    "** condor_schedd (CONDOR_SCHEDD) STARTING UP",
    "** PID = 7",
    "Routine",
    "Failed on port 4001",
    "Failed on port 4002",
    "(1.0) (5): Failed",
    'ERROR "it',
    "      Rejected 1.0 bob <1.2.3.4:5>: no match found",
    "[3] (1.0) doEvaluateState called: gmState GM_INIT, remoteState 0",
    "[3] GAHP[4] <- 'PING 2 x'",
    "[3] GAHP[4] -> '2' 'F'",
    "(pid:7) (cid:1) AuthMethod=FS, AuthId=bob, CondorId=bob",
    "(pid:7) (cid:1) Hold jobs 1.0",
    "(pid:7) (cid:1) Finished Hold jobs 1.0",
    "(pid:7) (cid:1) proxy path: /x",
)
STAMPS = (
    "10/25/26 02:30:00",
    "10/25/26 02:31:00",
    "10/25/26 02:05:00",
    "10/26/26 09:00:00",
    "13/13/26 00:00:00",
)
HEADERLESS = (
    b"one\n",
    b"two\r\n",
    b"\n",
    b'broke" at line 1 in file a.cpp\n',
    b"Caught signal 11: si_code=1\n",
    b"Stack dump for process 7 at timestamp 1792888300 (1 frames)\n",
    b"10/25/26 02:30:00 No newline",
    b"\xef\xbb\xbf",
    b"\0\0",
)
LINES = st.one_of(
    st.builds("{} {}\n".format, st.sampled_from(STAMPS), st.sampled_from(MESSAGES)).map(str.encode),
    st.builds("{} {}\n".format, st.just(STAMPS[0]), st.sampled_from(MESSAGES[3:5])).map(str.encode),
    st.sampled_from(HEADERLESS),
    st.binary(max_size=8),
)


def indexed(results):
    return {(item.index, item.id): item.fields() for item in results if isinstance(item, Document)}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(LINES, min_size=8, max_size=40),
    st.randoms(),
    st.sampled_from(["SchedLog", "AuditLog"]),
    st.booleans(),
)
def test_documents_depend_on_neither_blocks_nor_pauses_nor_rotation(lines, random, name, every_line):
    data = b"".join(lines)
    options = {"zone": "Europe/Paris", "every_line": every_line}
    reader, results, offset = converter(data, f"{name}.old", **options), [], 0
    while offset < len(data):
        end = data.find(b"\n", offset + random.randrange(60)) + 1 or len(data)
        results += reader.convert(data[offset:end], offset)
        results += reader.unsettled() if random.random() < 0.6 else []
        offset = end
    results += reader.unsettled()
    assert indexed(results) == indexed(converted(data, name, **options))
    assert reader.unsettled() == []


@pytest.mark.parametrize("name", ["AuditLog", "ShadowLog", "GridmanagerLog.alice"])
def test_a_copy_saved_on_windows_gives_the_same_documents(samples, name):
    data = (samples / "log" / name).read_bytes()
    copy = b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n")
    assert converted(copy, name, every_line=True) == converted(data, name, every_line=True)


@pytest.mark.parametrize("name", ["AuditLog", "MatchLog"])
def test_no_break_spaces_are_spaces(samples, name):
    text = (samples / "log" / name).read_text()
    assert converted(text.replace(" ", "\xa0"), name) == converted(text, name)


@pytest.mark.parametrize(
    "text", ["the end of a line\n" + log("Fine"), log("Fine") + "13/13/27 14:00:00 Failed\n"]
)
def test_a_line_that_is_part_of_no_message_is_a_dead_letter(text):
    (letter,) = converted(text)
    assert "no known form of time" in letter.reason


def test_a_files_identity_is_settled_by_its_banners_pid_or_else_its_first_line():
    banner = log("****", "** condor_starter (CONDOR_STARTER) STARTING UP", "** PID = 7", "More").encode()
    heads = [log_lines.head(banner[:length]) for length in range(len(banner) + 1)]
    settled = banner.index(b"7\n") + 2
    assert set(heads[:settled]) == {None}
    assert set(heads[settled:]) == {heads[-1]} != {log_lines.head(banner.replace(b"= 7", b"= 8"))}
    assert log_lines.head(log("One").encode()) == log_lines.head(log("One", "Two").encode()) is not None


@pytest.mark.parametrize(
    ("name", "message"), [("SchedLog", "Failed on {}"), ("AuditLog", "Hold by constraint {}")]
)
def test_memory_stays_flat_when_no_message_repeats(monkeypatch, name, message):
    monkeypatch.setattr(log_entries, "MAX_OPEN_ENTRIES", 100)
    monkeypatch.setattr(log_lines, "_MEMO_CHARACTERS", 20_000)
    letters = str.maketrans("0123456789", "abcdefghij")
    reader, count, used = converter(b"", name), 0, []
    tracemalloc.start()
    for first in range(0, 5000, 500):
        numbers = range(first, first + 500)
        lines = (
            f"01/02/27 14:00:00 (cid:{n}) {message.format(str(n).translate(letters))}\n" for n in numbers
        )
        count += len(reader.convert("".join(lines).encode(), 0))
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert count + len(reader.unsettled()) == 5000
    assert used[-1] < 2 * used[0]
