import itertools
import tracemalloc
from datetime import UTC

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper import formats
from shipper.classads.secrets import is_secret
from shipper.documents.fields import Placer
from shipper.formats.format import Origin
from shipper.settings import Settings
from shipper.sources import blocks
from tests.formats.reader import convert, job, record
from tests.lab import history


@pytest.fixture(scope="module")
def sample(samples):
    return b"".join(path.read_bytes() for path in sorted(samples.glob("spool/history*")))


def test_every_sample_job_has_every_value_that_classad2_finds(sample):
    documents, rejected = convert(sample)
    ads = [text.partition("\n")[2] for text in f"\n{sample.decode(errors='replace')}".split("\n***")[:-1]]
    assert (len(documents), rejected) == (127, [])
    for document, text in zip(documents, ads, strict=True):
        fields, ad = document.fields(), classad2.parseOne(text, classad2.ParserType.Old)
        groups = [fields, *fields.get("custom", {}).values()]
        values = {name.lower(): value for group in groups for name, value in group.items()}
        for name in ad:
            expected = ad.eval(name)
            if is_secret(name):
                assert name.lower() not in values
            elif name.lower() in fields.get("expr", {}):
                assert f"\n{name} = {fields['expr'][name.lower()]}\n" in f"\n{text}\n"
            elif isinstance(expected, classad2.ClassAd | list):
                assert name.lower() in values
            else:
                assert values[name.lower()] == expected, name


def test_the_sample_token_is_nowhere(sample):
    assert b"not-a-real-token" in sample
    assert not any(b"not-a-real-token" in document.body for document in convert(sample)[0])


def test_a_byte_that_is_not_utf8_costs_only_itself():
    documents, _ = convert(record().encode() + record(Args='"caf\xe9"').encode("latin-1") + record().encode())
    assert [document.fields().get("Args") for document in documents] == [None, "caf\ufffd", None]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n\n" + data.replace(b"\n***", b"\n\n***") + b"\n\n",
        lambda data: data.replace(b"\n", b" \n"),
        lambda data: data.rstrip(),
    ],
    ids=["crlf", "byte-order mark", "blank lines", "trailing spaces", "no last newline"],
)
def test_a_file_as_people_save_it_gives_the_same_documents(sample, saved):
    assert formats.recognise(saved(sample)) == "history"
    documents, rejected = convert(saved(sample))
    assert [(d.id, d.fields()) for d in documents] == [(d.id, d.fields()) for d in convert(sample)[0]]
    assert rejected == []


@pytest.mark.parametrize("filler", [b"", b"\0" * 700], ids=["glued", "nul bytes"])
def test_a_record_torn_anywhere_leaves_its_neighbours_intact(filler):
    before, torn, after, last = history.records(4, seed=5)
    expected = [document.fields() for document in convert(before + after + last)[0]]
    banner_start = torn.index(b"***")
    for cut in [*range(1, 60), *range(60, banner_start - 9, 5), *range(banner_start - 9, len(torn) - 1)]:
        documents, rejected = convert(before + torn[:cut] + filler + after + last)
        if cut >= banner_start + 3:  # the ad is whole, and only its banner is torn
            assert documents.pop(1).id == convert(torn)[0][0].id
        else:
            assert len(rejected) == 1, torn[:cut][-40:]
        assert [document.fields() for document in documents] == expected, torn[:cut][-40:]
        assert "not-a-real" not in str(rejected)


def test_a_torn_record_is_kept_without_its_secrets():
    torn = 'Args = "first"\nEnvironment = "KEY=hunter2"\nOwner = "bo'
    (document,), (rejected,) = convert(torn + 'Args = "second"\n' + record(Owner='"alice"'))
    assert (document.fields()["Args"], document.fields()["Owner"]) == ("second", "alice")
    assert rejected == ("a torn record: the writer stopped before its end", 'Args = "first"\nOwner = "bo')


def test_of_a_name_that_comes_twice_in_a_whole_record_the_last_value_counts():
    (document,), rejected = convert(record("JobPrio = 1", "RequestCpus = 2", "jobprio = 5"))
    assert (document.fields()["JobPrio"], "custom" in document.fields(), rejected) == (5, False, [])


def test_half_a_last_record_is_not_a_job():
    (_,), (rejected,) = convert(record() + record()[:60])
    assert rejected.reason == "a torn record: the file ends before its banner"


def test_a_line_that_is_no_attribute_costs_only_itself():
    (document,), (rejected,) = convert(record("what is this", "RequestCpus = 2"))
    assert document.fields()["RequestCpus"] == 2
    assert "1 unreadable lines" in rejected.reason


def test_a_record_past_the_limit_is_set_aside_between_intact_neighbours():
    huge = record(Args=f'"{"x" * blocks.MAX_RECORD_BYTES}"')
    documents, (rejected,) = convert(record(ExitCode=1) + huge + record(ExitCode=2))
    assert [document.fields()["ExitCode"] for document in documents] == [1, 2]
    assert rejected.reason.startswith("a record of more than 32 MiB")


def test_a_fault_in_converting_one_record_costs_only_that_record(monkeypatch):
    from shipper.documents import usage

    real = usage.job_usage
    monkeypatch.setattr(
        usage, "job_usage", lambda job, outcome: real(job, outcome) if job["ProcId"] != 5 else 1 / 0
    )
    documents, (rejected,) = convert("".join(record(ProcId=number) for number in range(9)))
    assert [document.fields()["ProcId"] for document in documents] == [0, 1, 2, 3, 4, 6, 7, 8]
    assert "ProcId = 5" in rejected.text


_DAMAGE = st.lists(
    st.sampled_from(
        [b'"', b"\\", b" = ", b"\n", b"\r", b"\0", b"\xff", b"[", b"]", b"{", b"Owner", b"9" * 30, b"***"]
    )
    | st.binary(max_size=4),
    max_size=6,
).map(b"".join)
_THREE = list(history.records(3))


@given(st.lists(st.tuples(st.integers(0, 3800), st.integers(0, 60), _DAMAGE), min_size=1, max_size=4))
def test_any_damage_inside_a_record_spares_the_others(edits):
    before, damaged, after = _THREE
    for start, length, inserted in edits:
        damaged = damaged[:-200][:start] + inserted + damaged[:-200][start + length :] + damaged[-200:]
    documents, rejected = convert(before + damaged + after)
    assert [documents[0].fields(), documents[-1].fields()] == [d.fields() for d in convert(before + after)[0]]
    assert "fault" not in "".join(letter.reason for letter in rejected)


def test_documents_do_not_depend_on_what_was_read_before():
    records = list(itertools.chain(history.records(150, wide=True), history.records(150, unique=True)))
    together = [document.fields() for document in convert(b"".join(records))[0]]
    assert together[::15] == [convert(text)[0][0].fields() for text in records[::15]]


@pytest.mark.parametrize(
    "line",
    [
        "StarterExitStatus = 0",
        'Args = "1 Now in new log file x"',
        'Args = "(cid:1) Command=QMGMT_WRITE_CMD, peer=x"',
    ],
)
def test_a_job_cannot_make_the_history_pass_for_another_kind_of_file(line):
    assert formats.recognise(record(line, JobFinishedHookDone=1700000000).encode() * 30) == "history"


def test_one_repeated_name_does_not_make_a_tear_of_a_name_that_ends_like_another():
    numbered = [f"Step{number} = 1" for number in range(20)]
    lines = ["EpochWriteDate = 1", *numbered, "MyRequestGpus = 1", "EpochWriteDate = 1700000000"]
    (document,), rejected = convert(record(*lines))
    assert (document.id, rejected) == ("ap1#1.0#1699990000#1700000000", [])


def test_a_first_attribute_whose_name_ends_like_another_is_no_tear_in_a_mended_record():
    (document,), rejected = convert("SiteRank = Mips * 2\n" + record(Note='"two\nlines"'))
    assert (document.fields()["expr"], rejected) == ({"siterank": "Mips * 2"}, [])


def test_of_a_name_in_two_letter_cases_the_last_value_counts():
    assert job(Size=1, SIZE='"big"')["custom"] == {"str": {"size": "big"}}


def test_an_attribute_whose_name_is_too_long_is_kept_in_a_dead_letter():
    _, (rejected,) = convert(record("N" * 300 + " = 5", "N" * 300 + 'Token = "abc"'))
    assert rejected.text == "N" * 300 + " = 5\nClusterId = 1\nProcId = 0"


@pytest.mark.parametrize("line", ['x": [5]', 'x": {}'])
def test_a_line_that_looks_like_json_is_no_attribute(line):
    (document,), (rejected,) = convert(record(line, Twice="2 * 2"))
    assert document.fields()["custom"] == {"num": {"twice": 4}}
    assert rejected.reason == "1 unreadable lines left out of a record"


@pytest.mark.parametrize("banner", ["*** Offset = 0 Clu", "*** Offset = 0 Clu\0\0\0"])
def test_a_job_before_a_torn_banner_is_whole_wherever_the_file_is_cut(banner):
    first = record(ProcId=0, banner=banner)
    data = (first + record(ProcId=1)).encode()
    ends = {formats.named("history").boundary(data[:length]) for length in range(len(data) + 1)}
    assert ends == {0, len(data)}
    assert [document.fields()["ProcId"] for document in convert(data)[0]] == [0, 1]


def test_files_with_byte_order_marks_may_be_joined():
    documents, rejected = convert("\ufeff" + record(ProcId=0) + "\ufeff" + record(ProcId=1))
    assert ([document.id for document in documents], rejected) == (["ap1#1.0#1699990000#1700000000"] * 2, [])


def test_an_assignment_inside_a_string_is_no_tear():
    (document,), rejected = convert('About = strcat("RequestGpus = ", 2)\n' + record())
    assert (document.fields()["custom"], rejected) == ({"str": {"about": "RequestGpus = 2"}}, [])


def test_ads_with_thousands_of_names_of_their_own_are_not_remembered():
    names = range(5000)
    data = "".join(record(*(f"J{job}x{name} = 1" for name in names)) for job in range(12)).encode()
    origin = Origin("ap1", UTC, "history", 0, "")
    converter = formats.named("history").converter(origin, Settings())
    tracemalloc.start()
    documents = converter.convert(data, 0)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert [len(document.fields()["custom"]["num"]) for document in documents] == [5000] * 12
    assert held_bytes < 10 * 2**20


_PIECES = st.sampled_from(
    ['"', " = ", "= ", "\n", "\\", ",", ":", "0", "1.5", "true", "A", " ", "\t", "}", "é"]
)
_VALUES = st.lists(_PIECES, max_size=4).map("".join)
_NAMES = st.sampled_from(["A", "a", "Owner", "QDate", "RequestCpus", "", "A "])


@given(
    st.lists(st.tuples(_NAMES, _VALUES | _VALUES.map('"{}"'.format)).map(" = ".join), min_size=1, max_size=3)
)
def test_reading_in_bulk_gives_what_reading_line_by_line_does(lines):
    placer, text = Placer("jobs", Settings().attributes), "\n".join(lines)
    assert placer.read_regular(text) in (None, placer.read(text.split("\n")))


def test_a_dead_letter_lacks_what_the_site_hides():
    text = record("junk") + 'Owner = "alice"\nCmd = "a"\nArgs = "private"\n'
    _, rejected = convert(text, drop=["Owner", "Args"])
    assert [letter.text for letter in rejected] == [
        "(4 characters with no name)\nClusterId = 1\nProcId = 0",
        'Cmd = "a"',
    ]


def test_names_that_share_a_field_give_the_same_whatever_was_read_before():
    ad = record("A_b = 2", "A.b = 1")
    assert convert(record("A.b = 1", "A_b = 2") + ad)[0][1] == convert(ad)[0][0]


def test_a_byte_order_mark_inside_a_string_is_kept():
    assert job(Args='"a\ufeffb"')["Args"] == "a\ufeffb"
