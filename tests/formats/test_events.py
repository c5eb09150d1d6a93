"""Cutting an event log into events, and joining them to their companions."""

import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper import formats
from shipper.formats.events import FORMAT, classic
from shipper.formats.events import converter as converter_module
from shipper.records import Document
from tests.formats.event_reader import companion, convert, converter, event, fields, header, read, rejected
from tests.lab import events as event_log

JSON = '{\n  "Cluster": 8,\n  "EventTime": "2027-01-02T14:00:00",\n  "ToE": {\n    "Who": "itself"\n  },\n  "EventTypeNumber": 9\n}\n'  # noqa: E501
XML = (
    '<c>\n    <a n="Cluster"><i>9</i></a>\n    <a n="EventTime"><s>2027-01-02T14:00:00</s></a>\n'
    '    <a n="EventTypeNumber"><i>13</i></a>\n</c>\n'
)
HELD = event(12, "Job was held.\n\tno room\n\tCode 34 Subcode 0")
SYNTAXES = {"classic": HELD, "json": JSON, "xml": XML}


def numbers(converted):
    return [found["EventTypeNumber"] for found in fields(converted) if "Torn" not in found]


def test_the_rotated_global_log_has_each_event_once_with_its_owner(samples):
    events = [found for path in samples.glob("log/EventLog*") for found in read(path.read_bytes())]
    assert Counter(found["EventTypeNumber"] for found in events) == {
        0: 127,
        1: 125,
        4: 9,
        5: 117,
        6: 122,
        9: 10,
        10: 1,
        11: 1,
        12: 3,
        13: 1,
        14: 2,
        15: 1,
        21: 2,
        27: 1,
        40: 467,
        28: 1,  # rotation parted this companion from its event
    }
    assert {(found["Owner"], found["ScheddName"], found["GlobalLog"]) for found in events} == {
        ("alice", "ap1.example.org", True),
        ("bob", "ap1.example.org", True),
    }


def test_a_users_log_is_not_global_even_if_a_job_logs_a_header():
    forged = event(8, "Global JobLog: ctime=1 id=x sequence=1 size=0")
    assert [found["GlobalLog"] for found in read(forged + HELD)] == [False, False]


def test_two_identical_events_in_one_second_are_two_documents():
    assert len({document.id for document in convert(HELD + HELD)}) == 2


def test_logs_that_begin_alike_do_not_overwrite_each_others_events():
    assert convert(HELD + event(13, "Job was released."))[1].id != convert(HELD + event())[1].id


def test_a_companion_finds_its_event_past_those_of_other_jobs():
    other = {"job": "008.000.000"}
    log = HELD + event(**other) + companion(12, 'Owner = "alice"', "HoldReasonCode = 1", "Site = 5")
    held, resumed = read(log + companion(11, 'Owner = "bob"', **other))
    assert (held["Owner"], held["HoldReasonCode"], held["custom"]) == ("alice", 34, {"num": {"site": 5}})
    assert resumed["Owner"] == "bob"


def test_an_event_is_given_at_once_and_again_only_when_its_companion_adds_to_it():
    first, second = (header(1798899589) + HELD).encode(), companion(12, 'Owner = "alice"').encode()
    reader = converter(first)
    assert reader.convert(first, 0) == []
    (bare,) = reader.unsettled()
    assert reader.unsettled() == []
    (enriched,) = reader.convert(second, len(first))
    assert (enriched.id, enriched.index, enriched.fields()["Owner"]) == (bare.id, bare.index, "alice")
    assert reader.unsettled() == []


def test_a_companion_whose_event_is_in_the_previous_file_is_kept_under_its_own_type():
    (alone,) = read(header(1798899589) + companion(5, 'MyType = "JobTerminatedEvent"', 'Owner = "alice"'))
    assert (alone["EventTypeNumber"], alone["MyType"]) == (28, "JobAdInformationEvent")
    assert (alone["TriggerEventTypeNumber"], alone["Owner"]) == (5, "alice")


@pytest.mark.parametrize("syntax, sequence", [("json", None), ("xml", 1)])
def test_the_head_and_the_ids_survive_the_real_rewrite_of_a_header(samples, syntax, sequence):
    live, rotated = ((samples / f"events/{syntax}-{age}.log").read_bytes() for age in ("live", "rotated"))
    assert not rotated.startswith(live)
    assert FORMAT.head(live) == FORMAT.head(rotated)
    assert FORMAT.head(live).sequence == sequence
    assert convert(live) == convert(rotated)[:2]


def test_the_head_of_a_classic_log_survives_the_rewrite_of_its_header(samples):
    rotated = (samples / "log/EventLog.2").read_bytes()
    live = rotated[:294].replace(b"14:20:31", b"14:20:19").replace(b"size=150302", b"size=0")
    assert FORMAT.head(live) == FORMAT.head(rotated)
    assert FORMAT.head(live).sequence == 3
    assert FORMAT.head(live[:-1]) is None


def test_only_event_logs_are_recognised(samples):
    files = [path for path in samples.rglob("*") if path.is_file()]
    found = {path for path in files if FORMAT.recognises(path.read_bytes())}
    assert found == {*samples.glob("log/EventLog*"), samples / "log/user.log", *samples.glob("events/*")}


@pytest.mark.parametrize(
    "text", [HELD[30:] + HELD, '<?xml version="1.0"?>\n<classads>\n' + XML, "\n\n" + JSON]
)
def test_a_log_is_recognised_whatever_precedes_its_first_event(text):
    assert formats.recognise(text.encode()) == "events"


def test_crlf_and_a_byte_order_mark_change_neither_fields_nor_ids():
    clean = (HELD + JSON + XML + HELD).encode()
    assert convert(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")) == convert(clean)
    assert numbers(convert(clean)) == [12, 9, 13, 12]


def test_spaces_at_the_ends_of_lines_change_only_positions():
    clean = HELD + companion(12, 'Owner = "alice"') + JSON + XML
    spaced = clean.replace("\n", " \t\n")
    assert FORMAT.boundary(spaced.encode()) == len(spaced)
    assert [found | {"Position": 0} for found in read(spaced)] == [
        found | {"Position": 0} for found in read(clean)
    ]


def test_blank_lines_and_a_missing_last_newline_cost_nothing():
    assert len(read(f"\n{HELD}\n\n{JSON} \n{HELD}".rstrip())) == 3


@pytest.mark.parametrize("filler", ["", "\0\0\0"])
@pytest.mark.parametrize("following", SYNTAXES)
@pytest.mark.parametrize("torn", SYNTAXES)
def test_an_event_torn_at_any_byte_costs_no_neighbour(torn, following, filler):
    for length in range(1, len(SYNTAXES[torn]) - 1):
        converted = convert(event() + SYNTAXES[torn][:length] + filler + SYNTAXES[following] + event())
        assert numbers(converted) == [11, *numbers(convert(SYNTAXES[following])), 11], length
        assert len(converted) == 4, length


def test_a_torn_event_keeps_its_whole_lines():
    torn, _ = read(HELD[: HELD.index("4 Subcode")] + event())
    assert (torn["Torn"], torn["HoldReason"], torn["Text"]) == (True, "no room", "Code 3")
    assert "HoldReasonCode" not in torn


def test_an_event_says_that_its_companion_was_damaged():
    (held,) = read(HELD + companion(12, 'Owner = "alice"', 'hunter2"'))
    assert (held["Torn"], held["Owner"], "hunter2" in str(held)) == (True, "alice", False)


@pytest.mark.parametrize("text", ["by user bob", 'Owner == "bob"', "in /home/bob", "Submitter: bob@x"])
def test_a_hidden_owner_is_not_named_in_a_reason(text):
    (removed,) = read(event(9, f"Job was aborted.\n\t{text}"), drop=("Owner",))
    assert removed["Reason"] == text.replace("bob@x", "bob").replace("bob", "***")


@pytest.mark.parametrize(
    "number, text",
    [
        (12, "Job was held.\n\t{}\n\tCode 1 Subcode 0"),
        (9, "Job was aborted.\n\t{} (by user bob)"),
    ],
)
def test_a_reason_that_quotes_an_event_stays_text(number, text):
    quoted = "see 005 (001.000.000) 2027-01-02 14:00:00 Job terminated."
    (only,) = read(event(number, text.format(quoted)))
    assert quoted in only.get("HoldReason", only.get("Reason"))


@pytest.mark.parametrize(
    "torn",
    [
        companion(12, 'Owner = "bob"', 'Environment = "A=1\nB=hunter2"')[:-20],
        '{\n  "Owner": "bob",\n  "Environment": "B=hunter2",\n',
        '<c>\n    <a n="Owner"><s>bob</s></a>\n    <a n="Env"><s>B=hunter2',
        'hunter2"\nOwner = "bob"\n...\n',
    ],
)
def test_what_is_rejected_holds_no_secret(torn):
    (letter,) = rejected(convert(torn + HELD))
    assert "bob" in letter.text
    assert "hunter2" not in letter.text


def test_xml_entities_are_never_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("hunter2")
    doctype = f'<!DOCTYPE c [<!ENTITY e SYSTEM "file://{secret}"><!ENTITY f "boom">]>\n'
    converted = convert(doctype + XML.replace("</c>", '<a n="Reason"><s>&e;&f;</s></a>\n</c>') + XML)
    assert [found.get("Reason") for found in fields(converted)] == [None]
    assert len(rejected(converted)) == 1


PIECES = [
    *SYNTAXES.values(),
    header(1640995000),
    event(time="12/31 23:59:50"),
    event(time="01/01 00:00:05", job="008.000.000"),
    event(1, "Job executing on host: <192.0.2.8:9618>\n\tSlotName: slot1@né.org\n\tCpus = 1"),
    event(5, "Job terminated.\n\t7  -  Run Bytes Sent By Job").replace("\n", "\r\n"),
    companion(11, 'Owner = "alice"', 'EventTime = "2022-01-01T00:00:05"', "Site = 5"),
    companion(12, 'GlobalJobId = "ap9#7.0#1"'),
    *("...\n", "\n", "\0\0", "\ufeff", "}\n", HELD[:50], JSON[:40]),
]
LOGS = st.lists(st.sampled_from(PIECES), max_size=14).map(lambda pieces: "".join(pieces).encode())


@given(LOGS, st.lists(st.tuples(st.integers(1, 400), st.booleans())), st.sampled_from([2, 2000]))
def test_final_documents_do_not_depend_on_blocks_or_on_when_unsettled_is_called(data, reads, window):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(converter_module, "WINDOW_EVENTS", window)
        reader, converted, offset, written = converter(data), [], 0, 0
        for size, caught_up in reads:
            written += size
            block = data[offset:written][: FORMAT.boundary(data[offset:written])]
            converted += reader.convert(block, offset) + (reader.unsettled() if caught_up else [])
            offset += len(block)
        converted += reader.convert(data[offset:], offset) + reader.unsettled()
        whole = convert(data)
    last = {record.id: record for record in converted if isinstance(record, Document)}
    assert list(last.values()) == [record for record in whole if isinstance(record, Document)]
    assert rejected(converted) == rejected(whole)


@given(st.data())
def test_any_damage_costs_at_most_the_events_that_it_touches(samples, data):
    name = data.draw(st.sampled_from(["every-type.log", "json-live.log", "xml-live.log"]))
    clean = (samples / "events" / name).read_bytes()
    at = data.draw(st.integers(0, len(clean)))
    damaged = clean[:at] + data.draw(st.binary(max_size=8)) + clean[at + data.draw(st.integers(0, 8)) :]
    assert len(fields(convert(damaged))) >= len(convert(clean)) - 2


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(converter_module, "WINDOW_EVENTS", 50)
    monkeypatch.setattr(classic, "_MEMO_CHARACTERS", 20_000)
    monkeypatch.setattr(event_log, "_CONCURRENT_JOBS", 20)
    event_log.write(tmp_path / "log", jobs=1500)
    data, peaks = (tmp_path / "log").read_bytes(), []
    reader, offset = converter(data), 0
    tracemalloc.start()
    while length := FORMAT.boundary(data[offset : offset + 20_000]):
        reader.convert(data[offset : offset + length], offset)
        offset += length
        peaks.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(peaks) < 2 * max(peaks[: len(peaks) // 10])
