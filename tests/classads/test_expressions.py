from pathlib import Path

import pytest

from shipper.classads.expressions import Evaluator
from tests.formats.reader import convert, job, record


@pytest.mark.parametrize(
    ("expression", "group", "value"),
    [
        ("RequestMemory * 2", "num", 256),
        ("MY.requestmemory / 3.0", "num", 128 / 3),
        ("ifThenElse(Missing =!= undefined,Missing,(RequestMemory + 1023) / 1024)", "num", 1),
        ("Twice + 1", "num", 257),
        ("RequestMemory > 5 || TARGET.Memory > 5", "bool", True),
        ("Broken is error && Nothing is undefined", "bool", True),
        (r'strcat("C:\new","//",toUpper("a\"b"))', "str", r'C:\new//A"B'),
        ('strcat("my.",My.RequestMemory)', "str", "my.128"),
    ],
)
def test_an_expression_is_stored_as_its_value(expression, group, value):
    fields = job(
        X=expression, RequestMemory=128, Twice="RequestMemory * 2", Broken="1/0", Nothing="undefined"
    )
    assert fields["custom"][group]["x"] == value
    assert "x" not in fields["expr"]


@pytest.mark.parametrize(
    "expression",
    [
        "TARGET.Memory + 1",
        "1 / 0",
        'real("NaN")',
        "1 +",
        "X + 1",
        "time() - 5",
        "Time () - 5",
        "CurrentTime - 5",
        "Clock =?= undefined",
        'eval(strcat("ti","me()"))',
        '/* " */ time() /* " */',
        "random(10)",
        'stringListMember("b","a, b")',
        'regexp("(a+)+$","aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!")',
        "[ a = strcat(b,b); b = strcat(c,c); c = 1 ].a",
        "1 + " * 999 + "1",
        "1 + " * 20_000 + "1",
        "(" * 1500 + "1" + ")" * 1500,
        "size(List)",
        'substr("é",1)',
    ],
    ids=lambda text: text[:30],
)
def test_an_expression_with_no_safe_value_is_stored_as_text(expression):
    fields = job(X=expression, Clock="time()", List="{ 1,2 }", RequestCpus=2)
    assert fields["expr"]["x"] == expression
    assert fields["RequestCpus"] == 2


def test_doubling_strings_stop_at_the_limit():
    fields = job(*(f"S{n + 1} = strcat({f'S{n},' * 9}S{n})" for n in range(60)), S0='"x"')
    assert fields["custom"]["str"]["s4"] == "x" * 10_000
    assert set(fields["expr"]) == {f"s{n}" for n in range(5, 61)}


def test_a_wide_and_deep_web_of_references_is_evaluated_once():
    layers = [
        f"L{n}_{m} = " + " + ".join(f"L{n + 1}_{k}" for k in range(30)) for n in range(7) for m in range(30)
    ]
    fields = job(*layers, *(f"L7_{m} = 1" for m in range(30)))
    assert fields["custom"]["num"]["l0_0"] == 30**7


def test_a_reference_cannot_carry_a_secret_away():
    fields = job(Environment='"KEY=hunter2"', X="Environment", Y='strcat("e:",ENVIRONMENT)')
    assert "hunter2" not in str(fields)
    assert fields["expr"]["x"] == "Environment"


def test_the_text_that_one_ads_expressions_make_is_bounded():
    copies = [f"Copy{number} = Long" for number in range(1000)]
    fields = job(*copies, "Sum = 1 + 1", Long=f'"{"x" * 4000}"')
    assert (len(fields["custom"]["str"]), len(fields["expr"])) == (1 + 250, 750)
    assert fields["custom"]["num"] == {"sum": 2}


def test_my_is_known_in_a_process_that_has_not_imported_htcondor2(shipper):
    (fields,) = shipper("ship", "-", input=record(DiskUsage=7, RequestDisk="MY.DiskUsage * 2")).json_lines()
    assert fields["RequestDisk"] == 14


def test_an_expression_means_the_same_once_it_has_become_common():
    text = "".join(record(N=n, X='strcat("a\\b",MY.N + 1)', Y="N +") for n in range(300))
    fields = [document.fields() for document in convert(text)[0]]
    assert [job["custom"]["str"]["x"] for job in fields] == [f"a\\b{n + 1}" for n in range(300)]
    assert all(job["expr"] == {"y": "N +"} for job in fields)


def test_what_a_job_asks_of_a_machine_stays_text():
    fields = job(Requirements='TARGET.Machine =!= "bad"', Rank="ifThenElse(isUndefined(Mips),0,Mips)")
    assert fields["expr"] == {
        "requirements": 'TARGET.Machine =!= "bad"',
        "rank": "ifThenElse(isUndefined(Mips),0,Mips)",
    }


def test_expressions_that_never_come_again_leave_no_memory_behind():
    def resident_kb():
        return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])

    evaluator, sizes = Evaluator(dict.get), []
    for round in range(2):
        for number in range(round * 50_000, (round + 1) * 50_000):
            assert evaluator.values({"a": 1}, {"x": f"a + {number}"}) == {"x": number + 1}
        sizes.append(resident_kb())
    assert sizes[1] - sizes[0] < 4000  # a tree for each would take 23,000


@pytest.mark.parametrize("expression", ['MY["Cmd"]', 'eval my.("cmd")', "time my.()"])
def test_my_without_a_name_reaches_neither_an_earlier_ad_nor_the_clock(expression):
    documents, _ = convert(record(Cmd='"first"', Y="Cmd") + record(X=expression))
    assert documents[1].fields()["expr"] == {"x": expression}


def test_a_hidden_expression_whose_value_is_unknown_stays_hidden():
    chain = {f"A{number}": f"A{number + 1}" for number in reversed(range(10))}
    fields = job(A10=1, **chain, Group='strcat("alice",A0)', X="Group", rules={"drop": ["Group"]})
    assert "alice" not in str(fields)


def test_a_reference_that_fails_is_looked_up_once():
    asked = []
    evaluator = Evaluator(lambda ad, name: asked.append(name) or [])
    assert (evaluator.values(None, {"x": "list", "y": "list + 1"}), asked) == ({}, ["list"])
