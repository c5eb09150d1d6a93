import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.metrics.cycles import Cycles, slot

FREE = {
    "State": "Unclaimed",
    "Activity": "Idle",
    "PartitionableSlot": True,
    "Cpus": 4,
    "Memory": 8000,
    "Disk": 10**8,
}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "no_demand"),
        ({"Memory": 1023}, "low_memory"),
        ({"Disk": 1000}, "low_disk"),
        ({"Memory": 500, "PartitionableSlot": False}, "no_demand"),
        ({"State": "Drained", "Activity": "Retiring"}, "draining"),
        ({"State": "Owner"}, "owner"),
        ({"State": "Claimed"}, "claimed_idle"),
    ],
)
def test_unused_cores_have_a_reason(tmp_path, changes, reason):
    metrics = Cycles(tmp_path)(slot(**FREE | changes))
    assert metrics[f"CpusNotInUseByReason{{reason={reason}}}"] == metrics["CpusNotInUse"] == 4


def test_backfill_and_offline_slots_add_no_cores(tmp_path):
    ads = slot(**FREE), slot(**FREE, BackfillSlot=True), slot(**FREE, Offline=True)
    assert Cycles(tmp_path)(*ads)["CpusProvisioned"] == 4


def test_memory_efficiency_weighs_each_job_by_its_memory(tmp_path):
    busy = {"State": "Claimed", "Activity": "Busy"}
    small = slot(**busy, RemoteUser="a", Memory=100, MemoryUsage=100)
    large = slot(**busy, RemoteUser="b", Memory=900, MemoryUsage=100)
    metrics = Cycles(tmp_path)(small, large)
    assert (metrics["MemoryEfficiency"], metrics["MemoryEfficiencyByUser{user=a}"]) == (pytest.approx(0.2), 1)


SLOTS = st.fixed_dictionaries(
    {
        "State": st.sampled_from(
            ["Owner", "Unclaimed", "Matched", "Claimed", "Preempting", "Backfill", "Drained"]
        ),
        "Activity": st.sampled_from(["Idle", "Busy", "Suspended", "Retiring", "Vacating", "Benchmarking"]),
        "Cpus": st.integers(0, 64),
        "Memory": st.integers(0, 4000),
    },
    optional={
        "GPUs": st.integers(0, 4),
        "Disk": st.integers(0, 10**7),
        "PartitionableSlot": st.booleans(),
        "Draining": st.booleans(),
        "RemoteUser": st.sampled_from("ab"),
    },
)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return Cycles(tmp_path_factory.mktemp("stock"))


@settings(max_examples=50)
@given(st.lists(SLOTS, max_size=8))
def test_used_and_unused_add_up_to_what_is_provisioned(stock, slots):
    metrics = stock.documents(*(slot(**attributes) for attributes in slots))

    def total(name):
        return sum(metric["value"] for metric in metrics if metric["name"] == name)

    for name, attribute in [("Cpus", "Cpus"), ("Memory", "Memory"), ("Gpus", "GPUs")]:
        assert total(f"{name}Provisioned") == sum(attributes.get(attribute, 0) for attributes in slots)
        assert total(f"{name}InUse") + total(f"{name}NotInUse") == total(f"{name}Provisioned")
        assert total(f"{name}NotInUseByReason") == total(f"{name}NotInUse")
        assert total(f"{name}InUseByUser") == total(f"{name}InUse")
