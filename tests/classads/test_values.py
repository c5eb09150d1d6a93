import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper.classads.lines import parse_lines, split_line
from shipper.classads.plain import split_plain
from shipper.classads.values import Expression, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7", 7),
        ("-7", -7),
        ("4.0", 4.0),
        ("1E+20", 1e20),
        ("1.5E-300", 1.5e-300),
        ("18446744073709551616", 1.8446744073709552e19),
        ("TRUE", True),
        ("false", False),
        ('""', ""),
        (r'"x\"y"', 'x"y'),
        (r'"a\\"b"', r"a\"b"),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"no\newline"', r"no\newline"),
        ('"form\ffeed \u2028 é"', "form\ffeed \u2028 é"),
        ("{  }", []),
        ('{ 1,"a,b",[ x = 1 ] }', [1, "a,b", {"x": 1}]),
        ("[  ]", {}),
        ('[ a = 1; b = "x;y"; c = [ d = 3.5 ]; ]', {"a": 1, "b": "x;y", "c": {"d": 3.5}}),
        ("{ min(1,2),3 }", ["min(1,2)", 3]),
    ],
)
def test_a_literal_is_read_as_its_value(text, value):
    parsed = parse_value(text)
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    "text",
    [
        "undefined",
        "error",
        'real("NaN")',
        "1E999",
        "1 + 1",
        '"a" == "b"',
        "{ 1 }[0] + { 2 }",
        "[a=1].a",
        '"',
        "٣",
        "",
    ],
)
def test_anything_else_is_an_expression(text):
    assert type(parse_value(text)) is Expression


def test_deep_nesting_is_left_as_text():
    value = parse_value("{" * 100_000 + "}" * 100_000)
    for _ in range(16):
        (value,) = value
    assert type(value) is Expression


_CHARACTERS = st.one_of(st.sampled_from('"\\ =;,[]{}()\t'), st.characters(min_codepoint=32, codec="utf-8"))
_NAMES = st.from_regex(r"[A-Z][a-z0-9_]{0,6}_", fullmatch=True)
_NUMBERS = st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e300, 1e300, allow_subnormal=False)
_TEXTS = st.text(_CHARACTERS, max_size=12)
# HTCondor cannot read back a nested string that ends in a backslash either.
_NESTED = st.recursive(
    _NUMBERS | _TEXTS.filter(lambda text: not text.endswith("\\")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=6,
)
_ADS = st.dictionaries(_NAMES, _NUMBERS | _TEXTS | _NESTED, min_size=1, max_size=8)


def _plain(value):
    if isinstance(value, classad2.ExprTree):
        return _plain(value.eval())
    if isinstance(value, classad2.ClassAd | dict):
        return {name: _plain(member) for name, member in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else (type(value), value)


def _as_classad(value):
    if isinstance(value, list):
        return [_as_classad(item) for item in value]
    return (
        classad2.ClassAd({k: _as_classad(v) for k, v in value.items()}) if isinstance(value, dict) else value
    )


@given(_ADS)
def test_what_htcondor_writes_is_read_as_classad2_reads_it(attributes):
    text = _as_classad(attributes).printOld()
    assert _plain(parse_lines(text.split("\n"))) == _plain(classad2.parseOne(text, classad2.ParserType.Old))


_PIECES = st.sampled_from(
    ['"', "\\", " = ", "= ", "\n", "A", "B", "1", "0", ".", "true", ",", ":", "u0041", "{", "}"]
)
_LINES = st.lists(st.tuples(_NAMES, st.lists(_PIECES, max_size=6).map("".join)), min_size=1, max_size=4)


@given(
    _ADS.map(lambda ad: _as_classad(ad).printOld().strip())
    | _LINES.map(lambda ls: "\n".join(map(" = ".join, ls)))
)
def test_the_bulk_reader_agrees_with_the_line_reader(text):
    pairs, parts = list(map(split_line, text.split("\n"))), split_plain(text)
    if all(pairs) and parts and all(map(str.isidentifier, parts[0])):  # a layout checks the names
        values, others = parts
        read = {
            name: parse_value(others[value[0]].strip()) if isinstance(value, list) else value
            for name, value in values.items()
        }
        assert _plain(read) == _plain({name: parse_value(value) for name, value in pairs})


def test_a_string_with_a_tab_or_an_assignment_leaves_the_other_values_plain():
    assert split_plain('A = 1\nB = "x = y"\nC = "x\ty"\nD = "x"') == (
        {"A": 1, "B": [0], "C": [1], "D": "x"},
        ['"x = y"', '"x\ty"'],
    )
