import classad2
import pytest

from shipper.sources import worker


@pytest.fixture(scope="module")
def child():
    with worker.Worker() as child:
        yield lambda *arguments: child.call(*arguments, timeout_seconds=60)


@pytest.mark.parametrize(
    "text, clauses",
    [
        ("((a) && (b >= 1)) && c", ["a", "b >= 1", "c"]),
        ('(a || b) && x =?= "&& (" && f(y && z)', ["a || b", 'x =?= "&& ("', "f(y && z)"]),
        ("a && b || c", ["a && b || c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ("(a) + (b)", ["(a) + (b)"]),
    ],
)
def test_requirements_are_cut_only_at_their_outermost_and(child, text, clauses):
    assert child("shipper.sources.queued_job:clauses", text) == clauses


def test_a_busy_partitionable_slot_satisfies_but_is_not_free(child):
    job = classad2.ClassAd(
        '[ Need = 4096; Owner = "bob"; Requirements = TARGET.Cpus > 0 && TARGET.Memory >= Need ]'
    )
    slots = [
        "Memory = 1024; Requirements = true",
        'Memory = 8192; Requirements = TARGET.Owner == "alice"',
        'Memory = 8192; State = "Claimed"; Requirements = true',
        "Memory = 10; TotalSlotMemory = 8192; PartitionableSlot = true; Requirements = true",
        "Memory = 8192; Requirements = true",
    ]
    ads = [classad2.ClassAd(f'[ Cpus = 1; State = "Unclaimed"; {slot} ]') for slot in slots]
    assert child("shipper.sources.queued_job:count_slots", job, ads) == {
        "total": 5,
        "satisfy": 4,
        "accept": 3,
        "free": 1,
        "clauses": [
            {"clause": "TARGET.Cpus > 0", "slots": 5},
            {"clause": "TARGET.Memory >= Need", "slots": 4},
        ],
    }


def test_times_and_an_id_of_the_wrong_type_are_left_out(child):
    job = classad2.ClassAd(
        '[ GlobalJobId = 5; QDate = 1798891000; LastRejMatchTime = "x"; EnteredCurrentStatus = real("INF") ]'
    )
    assert child("shipper.sources.queued_job:attributes", job) == {"QDate": 1798891000}
