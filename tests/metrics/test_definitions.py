from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper.errors import ConfigError
from shipper.metrics.definitions import load
from shipper.settings.pool import Pool
from tests.metrics.cycles import Cycles, schedd, slot

GOOD = '[ Name = "Cpus"; TargetType = "Machine" ]\n'


def names(*paths, condor=None, **settings):
    return [
        each.name
        for each in load(Pool(definitions=paths or None, **{"stock": False} | settings), condor or {})
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[ TargetType = "Machine";\n Name = “Cpus” ]', "line 3: “ is a curly quote"),
        ('[\u00a0Name = "a" ]', "line 2: U+00A0 (NO-BREAK SPACE) is not allowed"),
        ('[ Name = "a"\n TargetType = "Machine" ]', "line 2: a ; is missing"),
        (
            '[ Name = "a";\n Requirements = State = "Claimed"; ]',
            "line 3: a ; is missing, or = stands where ==",
        ),
        ('[ Name = "a";\n\n Value = (1 + ; ]', "line 4: this is not Keyword = expression: Value = (1 +"),
        ('[ Name = "a;\n TargetType = "Machine"; ]', "line 2: a quote is not closed on this line"),
        ('[ Name = "a";', "line 2: this [ is never closed"),
        ("/* never", "line 2: this comment never ends"),
        ("# note", "line 2: a comment starts with //"),
        ('Name = "a"', "line 2: Name is outside any [ ... ]"),
        ('[ Name = "a" ]', "line 2: the definition has no TargetType"),
        ('[ TargetType = "Machine" ]', "line 2: the definition has no Name"),
        (
            '[ Name = "a";\n TargetType = Machine ]',
            "line 3: TargetType must be a string in quotes, not Machine",
        ),
        (
            '[ Name = "a"; TargetType = "Any";\n Aggregate = "mean" ]',
            'line 3: Aggregate is "mean", but must be',
        ),
        ('[ Name = "a"; TargetType = "Any"; Type = "long" ]', 'line 2: Type is "long"'),
        ('[ Name = "a"; TargetType = "Any"; Scale = "2" ]', "line 2: Scale must be a number"),
        (
            '[ Name = "a"; TargetType = "Any"; Aggregate = SUM ]',
            "line 2: Aggregate must be a string in quotes",
        ),
        ('[ Regex = "("; TargetType = "Any" ]', "line 2: Regex is not a regular expression"),
        ('[ Name = "a"; TargetType = "Any"; Labels = "user" ]', "line 2: write it as Labels = [ user"),
        ('[ Name = "a"; TargetType = "Job" ]', "line 2: a definition over jobs or events needs Aggregate"),
        ('[ Name = "a"; TargetType = "Job, Machine" ]', "line 2: these types come from different sources"),
    ],
)
def test_a_bad_definition_is_reported_with_file_line_and_cause(tmp_path, text, message):
    (path := tmp_path / "bad").write_text(GOOD + text)
    with pytest.raises(ConfigError) as raised:
        names(path)
    assert f"{path}, {message}" in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        GOOD * 2,
        "\ufeff" + (GOOD * 2).replace("\n", "\r\n"),
        f"{GOOD},\n\n{GOOD}, []",
        f'// a “note”; [\n{GOOD}/* ] " */'
        '[ NAME = "Cpus"; // why\n targettype = "MACHINE"; Desc = "é ]; //"; ; ]',
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "file").write_bytes(content.encode())
    assert names(tmp_path / "file") == ["Cpus", "Cpus"]


def test_utf16_and_a_missing_file_are_named(tmp_path):
    (tmp_path / "wide").write_text(GOOD, encoding="utf-16")
    with pytest.raises(ConfigError, match="UTF-16"):
        names(tmp_path / "wide")
    with pytest.raises(ConfigError, match="absent: No such file"):
        names(tmp_path / "absent")


PIECES = [
    *"[];\"'(){}\\\n,“",
    "//",
    "/*",
    "*/",
    "Name",
    "Regex",
    "Labels",
    "Value",
    "=",
    '"a"',
    "1",
    GOOD[1:-2],
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_is_read_or_refused_with_a_reason(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any-definitions"
    path.write_text("[" + "".join(pieces) + "]")
    with suppress(ConfigError):
        assert len(names(path)) <= pieces.count(GOOD[1:-2])


def test_gangliads_directory_is_read_once_and_without_leftovers(tmp_path):
    for name in ("site", "site~", "site.rpmsave", ".site.swp"):
        (tmp_path / name).write_text(GOOD + '[ Name = "Chatty"; Verbosity = 2; TargetType = "Any" ]')
    condor = {"GANGLIAD_METRICS_CONFIG_DIR": str(tmp_path)}
    assert names(condor=condor) == names(tmp_path, tmp_path / "site") == ["Cpus"]
    assert names(condor=condor | {"GANGLIAD_VERBOSITY": "2"}) == ["Cpus", "Chatty"]


def test_a_sites_definition_replaces_the_stock_one_of_its_name(tmp_path):
    (tmp_path / "site").write_text(
        '[ Name = "CpusInUse"; Aggregate = "SUM"; Value = Cpus; TargetType = "Machine" ]'
    )
    assert names(tmp_path, stock=True).count("CpusInUse") == 1


def test_gangliads_settings_apply_to_the_sites_definitions(tmp_path):
    condor = {
        "GANGLIAD_REQUIREMENTS": 'Name != "test"',
        "GANGLIAD_PER_EXECUTE_NODE_METRICS": "False",
        "GANGLIAD_DEFAULT_CLUSTER": 'strcat("farm-", Name)',
    }
    cycle = Cycles(tmp_path, '[ Name = "X"; TargetType = "Scheduler, Machine" ]', condor=condor)
    (metric,) = cycle.documents(schedd(X=1), schedd("test", X=2), slot(X=3))
    assert (metric["value"], metric["ganglia"]["cluster"]) == (1, "farm-ap1")
