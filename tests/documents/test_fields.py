import hmac

import pytest

from shipper.errors import ConfigError
from tests.formats.reader import convert, job, record


def at(fields, path):
    for key in path.split("."):
        fields = fields[key]
    return fields


@pytest.mark.parametrize(
    ("line", "path", "value"),
    [
        ("REQUESTGPUS = 2", "RequestGpus", 2),
        ("RequestCpus = 0.5", "RequestCpus", 0.5),
        ("NumJobStarts = 2.0", "NumJobStarts", 2),
        ("NumJobStarts = 2.5", "custom.num.numjobstarts", 2.5),
        ("NumJobStarts = true", "custom.bool.numjobstarts", True),
        ('NumJobStarts = "many"', "custom.str.numjobstarts", "many"),
        ("NumJobStarts = 1E+30", "custom.num.numjobstarts", 1e30),
        ("QDate = 999999999999999", "custom.num.qdate", 999999999999999),
        ("Owner = 5", "custom.num.owner", 5),
        ("TaskId = 7", "custom.num.taskid", 7),
        ('TaskId = "0-3"', "custom.str.taskid", "0-3"),
        ("My.Flag = false", "custom.bool.my_flag", False),
        ('Sites = { "a","b" }', "custom.str.sites", ["a", "b"]),
        ('Mixed = { 1,"two",[ x = undefined ] }', "custom.str.mixed", '[1,"two",{"x":null}]'),
        ('ToE = [ How = "x"; HowCode = 0 ]', "ToE", {"How": "x", "HowCode": 0}),
        ('ToE = [ HowCode = "x" ]', "custom.str.toe", '{"HowCode":"x"}'),
        ('Outcome = "great"', "custom.str.outcome", "great"),
        ('Outcome = "great"', "Outcome", "succeeded"),
        ("RecordTime = 5", "RecordTime", 1700000000),
        ("usage = 5", "custom.num.usage", 5),
        ("Rank = Mips", "expr.rank", "Mips"),
        ("Gone = undefined", "expr.gone", "undefined"),
        ("  Spaced=  7 ", "custom.num.spaced", 7),
        (r'Iwd = "C:\new\u0041\"', "Iwd", "C:\\new\\u0041\\"),
        ('Args = "a = 1"', "Args", "a = 1"),
        ('Args = "tab\there"', "Args", "tab\there"),
        ('Args = "two\nlines = 2"', "Args", "two\nlines = 2"),
    ],
)
def test_name_and_type_decide_the_place(line, path, value):
    assert at(job(line), path) == value


def test_one_jobs_types_do_not_affect_the_next():
    documents, _ = convert(
        record(ExitCode=1) + record(ExitCode='"one"') + record(ExitCode="true") + record(ExitCode=1)
    )
    assert [(d.fields().get("ExitCode"), d.fields().get("custom")) for d in documents] == [
        (1, None),
        (None, {"str": {"exitcode": "one"}}),
        (None, {"bool": {"exitcode": True}}),
        (1, None),
    ]


def test_long_text_is_cut_and_the_document_says_so():
    fields = job(Args=f'"{"x" * 5_000_000}"', Note=f'"{"y" * 100_001}"', Whole=f'"{"z" * 100_000}"')
    assert (len(fields["Args"]), len(fields["custom"]["str"]["whole"])) == (100_000, 100_000)
    assert fields["truncated"] == ["Args", "custom.str.note"]


@pytest.mark.parametrize(
    "line",
    [
        'Environment = "A=hunter2"',
        'ENV = "hunter2"',
        'claimid = "hunter2"',
        'Environment = "A=1\nB = hunter2"',
        'Environment = strcat("A=","hunter2")',
        'Outer = [ Inner = { [ environment = "hunter2" ] } ]',
        'X = TARGET.Y + [ Environment = "hunter2" ].Environment',
        'Args = "--token hunter2"',
        'HoldReason = "cannot get https://bob:hunter2@example.org/x"',
        'Inputs = { "https://example.org/x?access_token=hunter2" }',
        'X = strcat("https://bob:hunter2","@example.org/")',
    ],
)
def test_secrets_stay_on_the_host(line):
    assert "hunter2" not in str(job(line))


def test_a_site_drops_derives_and_pseudonymises(tmp_path):
    (key := tmp_path / "key").write_text("0123456789abcdef\r\n")
    rules = {
        "drop": ("iwd", "Secret*", "ImageSize"),
        "pseudonymise": ("Owner",),
        "pseudonym_key_file": key,
        "derive": {"Area": 'regexps("^/([a-z]+)",Iwd,"\\\\1")', "Billed": "Missing * 2"},
    }
    fields = job(
        Owner='"alice"',
        Iwd='"/scratch/x"',
        SecretSauce=5,
        Copy="Owner",
        ImageSize=2048,
        RequestMemory="ImageSize / 1024",
        Billed=0,
        rules=rules,
    )
    assert fields["Owner"] == hmac.new(b"0123456789abcdef", b"alice", "sha256").hexdigest()[:16]
    assert fields["custom"] == {"str": {"area": "scratch"}}
    assert (fields["expr"], fields["RequestMemory"]) == ({"copy": "Owner"}, 2)
    assert not {"Iwd", "ImageSize"} & set(fields)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"derive": {"Age": "time() - QDate"}}, "attributes.derive.Age .* time would give another value"),
        ({"derive": {"X": "“a”"}}, "attributes.derive.X .* '“'"),
        ({"derive": {"X": "splitUserName(User)[0]"}}, "the agent does not have splitusername"),
        ({"derive": {"X": "1 +"}}, "attributes.derive.X .* not a ClassAd expression"),
        ({"derive": {"X": "size(Environment)"}}, "environment, which never leaves the host"),
        ({"pseudonymise": ("Owner",)}, "needs attributes.pseudonym_key_file"),
    ],
)
def test_a_bad_rule_is_named(rules, message):
    with pytest.raises(ConfigError, match=message):
        job(rules=rules)
