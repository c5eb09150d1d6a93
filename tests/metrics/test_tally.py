import classad2
import pytest

from shipper.metrics import tally
from shipper.settings.attributes import Attributes
from tests.metrics.cycles import Cycles, schedd, slot

BY_USER = '[ Name = "Cpus"; Aggregate = "SUM"; TargetType = "Machine"; Labels = [ user = RemoteUser ] ]'
RATE = '[ Name = "Starts"; Derivative = true; TargetType = "Scheduler"; %s ]'


def over_slots(aggregate, more=""):
    return f'[ Name = "M"; Aggregate = "{aggregate}"; Value = Cpus; TargetType = "Machine"; {more} ]'


@pytest.mark.parametrize(
    ("aggregate", "values", "expected"),
    [
        ("sum", [2**31, 2**31], {"M": 4294967296}),
        ("sum", [1, 0.5, "text", [1], True], {"M": 2.5}),
        ("sum", [2**62, 2**62, 2**62], {"M": 3 * 2.0**62}),
        ("sum", [1, float("nan"), float("inf")], {"M": 1}),
        ("avg", [1, 2], {"M": 1.5}),
        ("min", [3, -1], {"M": -1}),
        ("max", [3, -1], {"M": 3}),
        ("sum", [], {"M": 0}),
        ("avg", [], {}),
        ("max", [], {}),
    ],
)
def test_aggregates(tmp_path, aggregate, values, expected):
    assert Cycles(tmp_path, over_slots(aggregate))(*(slot(Cpus=value) for value in values)) == expected


def test_an_average_can_be_weighted(tmp_path):
    cycle = Cycles(tmp_path, over_slots("avg", "Weight = Memory"))
    assert cycle(slot(Cpus=1, Memory=3), slot(Cpus=5, Memory=1), slot(Cpus=9)) == {"M": 2}


def test_scale_does_not_truncate(tmp_path):
    assert Cycles(tmp_path, over_slots("sum", "Scale = 0.5"))(slot(Cpus=3)) == {"M": 1.5}


def test_a_shared_group_does_not_merge_two_metrics(tmp_path):
    text = """
        [ Name = "Cpus"; Aggregate = "SUM"; AggregateGroup = Arch; TargetType = "Machine" ]
        [ Name = "Memory"; Aggregate = "SUM"; AggregateGroup = Arch; TargetType = "Machine" ]"""
    assert Cycles(tmp_path, text)(slot(Cpus=2, Memory=100, Arch="arm")) == {
        "Cpus{aggregate_group=arm}": 2,
        "Memory{aggregate_group=arm}": 100,
    }


def test_a_series_that_ends_gets_one_last_zero(tmp_path):
    cycle, alice, bob = (
        Cycles(tmp_path, BY_USER),
        slot(RemoteUser="alice", Cpus=2),
        slot(RemoteUser="bob", Cpus=1),
    )
    assert cycle(alice, alice, bob) == {"Cpus{user=alice}": 4, "Cpus{user=bob}": 1}
    assert cycle(bob) == {"Cpus{user=alice}": 0, "Cpus{user=bob}": 1}
    assert cycle(bob) == {"Cpus{user=bob}": 1}


def test_an_average_or_a_text_that_ends_is_marked_absent_once_and_gets_no_zero(tmp_path):
    cycle = Cycles(tmp_path, over_slots("avg") + '[ Name = "Arch"; TargetType = "Machine" ]')
    assert cycle(slot(Cpus=2, Arch="arm")) == {"M": 2, "Arch{machine=slot1@a}": "arm"}
    assert [
        (m["name"], m["absent"], m.get("value"), m["ganglia"].get("type")) for m in cycle.documents()
    ] == [
        ("M", True, None, None),
        ("Arch", True, None, "string"),
    ]
    assert cycle() == {}


@pytest.mark.parametrize("aggregate", ["min", "max"])
def test_a_least_or_greatest_that_ends_gets_one_last_zero(tmp_path, aggregate):
    cycle = Cycles(tmp_path, over_slots(aggregate))
    assert [cycle(slot(Cpus=2)), cycle(), cycle()] == [{"M": 2}, {"M": 0}, {}]


def test_a_last_zero_does_not_overwrite_a_living_series_of_the_same_ganglia_name(tmp_path):
    cycle = Cycles(tmp_path, '[ Name = "IdleJobs"; TargetType = "Submitter" ]')
    a, b = ({"MyType": "Submitter", "Name": name, "ScheddName": "ap1", "IdleJobs": 3} for name in "ab")
    cycle(a, b)
    assert list(cycle(a).values()) == [0, 3]


def test_a_damaged_memory_costs_only_the_last_zeros(tmp_path):
    cycle = Cycles(tmp_path, BY_USER)
    cycle.memory.write_text('{"version": 1, "series": {"x": [')
    assert cycle(slot(RemoteUser="bob", Cpus=1)) == {"Cpus{user=bob}": 1}


def test_a_rate_is_per_second_of_the_daemons_own_clock_and_never_negative(tmp_path):
    cycle = Cycles(tmp_path, RATE % "")

    def rates(starts, seconds, born=1):
        return list(cycle(schedd(Starts=starts, MyCurrentTime=seconds, DaemonStartTime=born)).values())

    assert rates(100, 1000) == []
    assert rates(700, 1300) == [2]
    assert rates(700, 1300) == [2]  # the collector still has the same ad
    assert rates(5, 1400) == [None]  # the last rate is withdrawn
    assert rates(9000, 1500, born=1450) == []
    assert rates(9030, 1560, born=1450) == [0.5]


def test_a_sum_of_rates_leaves_out_a_daemon_that_is_new(tmp_path):
    cycle = Cycles(tmp_path, RATE % 'Aggregate = "SUM"')
    assert cycle(schedd(Starts=0, MyCurrentTime=0)) == {}
    assert cycle(schedd(Starts=60, MyCurrentTime=60), schedd("ap2", Starts=999, MyCurrentTime=60)) == {
        "Starts": 1
    }


@pytest.mark.parametrize(("given", "seconds"), [("", 180), ("Lifetime = 600", 600), ("Lifetime = 0", 0)])
def test_lifetime_is_three_intervals_unless_given(tmp_path, given, seconds):
    (metric,) = Cycles(tmp_path, over_slots("sum", given)).documents()
    assert (metric["lifetime_seconds"], metric["@timestamp"]) == (seconds, "2027-01-15T08:00:00Z")


def test_submitters_of_one_schedd_are_separate_series(tmp_path):
    ads = [{"MyType": "Submitter", "Name": name, "ScheddName": "ap1", "IdleJobs": 3} for name in "ab"]
    assert Cycles(tmp_path, '[ Name = "IdleJobs"; TargetType = "Submitter" ]')(*ads) == {
        "IdleJobs{machine=ap1,submitter=a}": 3,
        "IdleJobs{machine=ap1,submitter=b}": 3,
    }


def test_owners_statistics_are_separate_series(tmp_path):
    cycle = Cycles(tmp_path, '[ Name = "JobsStarted"; TargetType = "OwnerStatistics" ]', scope="statistics")
    ads = [{"MyType": "OwnerStatistics", "Name": name, "Owner": name, "JobsStarted": 3} for name in "ab"]
    assert cycle(*ads) == {"JobsStarted{owner=a}": 3, "JobsStarted{owner=b}": 3}


def test_regex_stands_for_the_matched_attribute_in_requirements_and_labels(tmp_path):
    text = r"""[ Regex = "Total(\\w+)Jobs"; Name = "Jobs"; Requirements = Regex > 0; TargetType = "Scheduler";
                 Aggregate = "SUM"; Labels = [ state = toLower("\\1") ] ]"""
    assert Cycles(tmp_path, text)(schedd(TotalIdleJobs=2, TotalHeldJobs=0, SubTotalHeldJobs=1)) == {
        "Jobs{state=idle}": 2
    }


def test_aggregate_and_regex_can_depend_on_the_ad(tmp_path):
    text = r"""[ Name = strcat(Arch, "Cpus"); Value = Cpus; TargetType = "Machine";
                 Aggregate = Arch == "arm" ? "SUM" : "max" ]
               [ Regex = strcat(Arch, "_(\\w+)"); Name = "\\1"; Aggregate = "SUM"; TargetType = "Machine" ]"""
    ads = [
        slot(Arch=arch, Cpus=cpus, arm_Ports=1, x86_Ports=10) for arch in ("arm", "x86") for cpus in (2, 3)
    ]
    assert Cycles(tmp_path, text)(*ads) == {"armCpus": 5, "x86Cpus": 3, "Ports": 22}


@pytest.mark.parametrize(
    ("keywords", "in_ganglia"),
    [
        ('Name = "Cpus"; PrometheusLabels = [ user = RemoteUser ]', "Cpus"),
        ('Name = RemoteUser; Aggregate = "SUM"; PrometheusLabels = [ user = RemoteUser ]', "alice"),
        ('Name = "Cpus"; Aggregate = "SUM"; PrometheusLabels = [ user = RemoteUser ]', None),
        ('Name = "Cpus"; Labels = [ user = RemoteUser ]', None),
    ],
)
def test_prometheus_labels_leave_the_ganglia_name_unless_they_split_it(tmp_path, keywords, in_ganglia):
    cycle = Cycles(tmp_path, f'[ {keywords}; Value = Cpus; TargetType = "Machine" ]')
    (metric,) = cycle.documents(slot(Cpus=1, RemoteUser="alice"))
    assert (metric["labels"]["user"], metric["ganglia"].get("name")) == ("alice", in_ganglia)


def test_a_byte_that_is_not_utf8_costs_only_that_character(tmp_path):
    ad = r'[ MyType = "Machine"; Cpus = 1; RemoteUser = "ren\351" ]'
    assert Cycles(tmp_path, BY_USER)(ad) == {"Cpus{user=ren\ufffd}": 1}


def test_no_secret_reaches_a_name_label_or_text(tmp_path):
    text = """[ Name = strcat("n", Capability); Value = substr(ClaimId, 1); TargetType = "Machine";
                Labels = [ alias = Alias; url = Url ] ]"""
    ad = slot(
        Capability="hunter2",
        ClaimId="hunter2",
        Alias=classad2.ExprTree("ClaimId"),
        Url="https://a:hunter2@b/",
    )
    (metric,) = Cycles(tmp_path, text).documents(ad)
    assert "hunter2" not in str(metric)


@pytest.mark.parametrize("rule", ["drop", "pseudonymise"])
def test_a_site_that_hides_owner_hides_users_in_every_metric(tmp_path, rule):
    (tmp_path / "key").write_text("k" * 32)
    text = (
        BY_USER
        + """[ Name = strcat("Idle", Name); Value = IdleJobs; TargetType = "Submitter" ]
                        [ Regex = "Owner_"; TargetType = "Scheduler" ]"""
    )
    ads = [
        slot(RemoteUser="alice@example.org", Cpus=2),
        {"MyType": "Submitter", "Name": "alice@example.org", "IdleJobs": 1},
        schedd(Owner_alice_FileTransferUploadBytes=5),
    ]
    assert str(Cycles(tmp_path, text)(*ads)).count("alice") == 4
    rules = Attributes(**{rule: ("Owner",)}, pseudonym_key_file=tmp_path / "key")
    hidden = Cycles(tmp_path, text, attributes=rules)(*ads)
    assert "alice" not in str(hidden)
    assert sorted(hidden.values()) == {"drop": [2], "pseudonymise": [1, 2, 5]}[rule]


def test_users_cannot_make_unbounded_series_and_the_sum_stays_right(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "MAX_SERIES_OF_JOBS", 2)
    text = '[ Name = "J"; Aggregate = "SUM"; Value = 1; TargetType = "Job"; Labels = [ group = AcctGroup ] ]'
    jobs = [{"MyType": "Job", "AcctGroup": group} for group in "abcda"]
    assert Cycles(tmp_path, text, scope="queue")(*jobs) == {
        "J{group=a}": 2,
        "J{group=b}": 1,
        "J{group=other}": 2,
    }


def test_when_wary_plain_expressions_count_and_others_do_not(tmp_path):
    plain = '[ MyType = "Machine"; Cpus = Half * 2; Half = 2 ]'
    risky = '[ MyType = "Machine"; Cpus = regexp("a", "a") ? 100 : 0 ]'
    assert Cycles(tmp_path, over_slots("sum"))(plain, risky, wary=True) == {"M": 4}
