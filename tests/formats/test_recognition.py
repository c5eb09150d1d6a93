import pytest

from shipper import formats
from shipper.errors import InputError


@pytest.mark.parametrize("last", [b"", b"\n"])
@pytest.mark.parametrize(
    "name", ["spool/history", "collector/slots.ads", "log/AuditLog", "log/SchedLog", "events/xml-live.log"]
)
def test_lines_that_end_in_cr_alone_are_refused_with_that_cause(samples, name, last):
    start = (samples / name).read_bytes().replace(b"\n", b"\r") + last
    with pytest.raises(InputError, match="copy has lines that end in CR alone"):
        formats.require_lines(start, "copy")
    with pytest.raises(InputError, match="copy has lines that end in CR alone"):
        formats.require("history", start, "copy")


def test_metrics_name_that_cause_too(shipper):
    dump = b'MyType = "Machine"\rName = "slot1"\r'
    assert "end in CR alone" in shipper("metrics", "--ads", "-", input=dump, expect=1).stderr


def test_half_of_a_first_crlf_is_not_refused():
    assert formats.recognise(b"01/02/27 14:00:00 Starting\r") == "daemon-log"


def test_blank_lines_after_a_brace_are_no_event_log():
    assert formats.recognise(b"{" + b"\n" * 60_000) is None


def test_a_cr_inside_a_long_first_string_is_not_refused():
    assert formats.require_lines(b'Args = "a \\" b\rc', "history") is None
