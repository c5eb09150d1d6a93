import socket
import time

import classad2
import pytest

from shipper.records import document
from shipper.settings import Settings
from shipper.settings.attributes import Attributes
from shipper.settings.pool import Pool as PoolSettings
from shipper.sources import activity, collector, htcondor_config, schedd
from shipper.sources.cycle import Orders
from shipper.sources.poller import Poller
from tests.lab import slots
from tests.lab.pool import Pool


class Watched:
    """A poller, and all that it has emitted."""

    def __init__(self, state_dir, condor=None, *, pin=None, **options):
        self.documents = []
        settings = Settings(
            state_dir=state_dir, pool=PoolSettings(**options), attributes=Attributes(pin=pin or {})
        )
        self.poller = Poller(settings, condor or {}, "ap1.example.org", self.documents.extend)

    def once(self):
        self.documents.clear()
        self.poller.once()
        return self

    def find(self, **wanted):
        every = [document.fields() for document in self.documents]
        return [fields for fields in every if wanted.items() <= (fields | fields.get("labels", {})).items()]

    def values(self, name, **labels):
        return [metric["value"] for metric in self.find(name=name, **labels)]


def slot_ad(name, more=""):
    busy = 'State = "Claimed"; Activity = "Busy"; Cpus = 2; Memory = 100'
    return f'[ MyType = "Machine"; Name = "{name}"; {busy}; {more} ]'


@pytest.fixture(autouse=True)
def no_htcondor_configuration(monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")


@pytest.fixture(scope="module")
def small_pool(wait_for):
    with Pool(slots.COLLECTOR_ONLY) as pool:
        ads = [slot_ad("a", "MemoryUsage = 50; NFS_Broken = true"), slot_ad("B"), slot_ad("c")]
        slots.advertise(pool, ads)
        listed = [
            f'[ MyType = "Scheduler"; Name = "{name}" ]' for name in ("ap1.example.org", "ap2.example.org")
        ]
        slots.advertise(pool, listed, "UPDATE_SCHEDD_AD")
        wait_for(lambda: len(pool.run("condor_status", "-schedd", "-af", "Name").split()) == 2)
        yield pool


@pytest.fixture
def silent_collector():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_a_schedds_agent_reports_its_queue_and_statistics_and_not_the_pool(tmp_path, monkeypatch, wait_for):
    with Pool("DAEMON_LIST = MASTER COLLECTOR SCHEDD") as pool:
        monkeypatch.setenv("CONDOR_CONFIG", str(pool.config_file))
        pool.submit("executable = /bin/true\naccounting_group = physics\nrequest_cpus = 2\nqueue 3")
        slow = 'regexp("(a+)+$", "' + "a" * 40 + 'b") ? 1 : 1'
        pool.submit(f"executable = /bin/true\nhold = true\nMY.AcctGroup = {slow}\nqueue", user="bob")
        watched = Watched(tmp_path, dict(htcondor_config.read(), DAEMON_LIST="MASTER SCHEDD"))
        wait_for(lambda: watched.once().find(MyType="OwnerStatistics", Owner="bob"))

    assert watched.values("QueueJobs", state="idle", user="alice@example.org", group="physics") == [3]
    assert watched.values("QueueCpus", state="idle", schedd="ap1.example.org") == [6]
    assert watched.values("QueueHeldJobs", user="bob@example.org", reason="submitted_on_hold") == [1]
    assert 0 <= watched.values("QueueOldestSeconds", state="held")[0] < 300
    assert watched.values("TransfersWaiting") == [0, 0]
    assert len(watched.find(MyType="ScheddStatistics")[0]["custom"]["num"]) > 300
    assert watched.values("CpusProvisioned") == watched.find(MyType="Scheduler") == []
    assert "--collector" in watched.poller.status()[-1]["off"]

    assert watched.once().values("AgentPollOk") == [0, 0]
    assert watched.values("QueueJobs") == []


def test_a_long_queue_is_read_in_slices_that_hold_each_job_once(monkeypatch):
    with Pool("DAEMON_LIST = MASTER COLLECTOR SCHEDD") as pool:
        for _ in range(2):
            pool.submit("executable = /bin/true\nqueue 10")
        address_file = pool.run("condor_config_val", "SCHEDD_ADDRESS_FILE").strip()
        queue = Watched(pool.directory).poller._all[1].orders.definitions
        monkeypatch.setattr(schedd, "_JOBS_PER_QUERY", 6)
        monkeypatch.setattr(schedd, "_JOBS_PER_COUNT", 2)
        steps = list(schedd.poll_queue(Orders(Settings(), queue, "pool", 0, addresses=[address_file])))
    metrics = [metric.fields() for step in steps if isinstance(step, list) for metric in step]
    assert [metric["value"] for metric in metrics if metric["name"] == "QueueJobs"] == [20]


def test_statistics_named_after_an_owner_or_a_group_become_ads_of_their_own():
    own = {
        "JobsStarted": 9,
        "Owner_a_b_FileTransferUploadBytesPerSecond_5m": 1.5,
        "RecentHost_n_1_JobsStarted": 2,
    }
    submitter = classad2.ClassAd({"Name": "a.b@example.org", "JobsStarted": 7, "MyAddress": "x"})
    assert list(map(dict, schedd.split_statistics(classad2.ClassAd(own), [submitter], ["Host"]))) == [
        {"MyType": "ScheddStatistics", "JobsStarted": 9},
        {"MyType": "OwnerStatistics", "Name": "a.b", "Owner": "a.b", "JobsStarted": 7}
        | {"FileTransferUploadBytesPerSecond_5m": 1.5},
        {"MyType": "GroupStatistics", "StatisticsBy": "Host", "Name": "n_1", "RecentJobsStarted": 2},
    ]


def test_two_agents_write_the_same_documents_for_one_pool(small_pool, tmp_path, free_port):
    options = {"interval_seconds": 86400, "slot_interval_seconds": 86400}
    one = Watched(tmp_path / "1", collectors=(f"farm/{small_pool.collector}",), **options).once()
    failing_over = f"farm/127.0.0.1:{free_port()},{small_pool.collector}"
    other = Watched(tmp_path / "2", collectors=(failing_over,), **options).once()
    assert one.values("CpusInUse") == other.values("CpusInUse") == [6]
    assert sorted(document.id for document in one.documents) == sorted(
        document.id for document in other.documents
    )


def test_two_agents_that_reach_a_collector_by_different_names_report_one_pool(small_pool, tmp_path):
    alias = small_pool.collector.replace("127.0.0.1", "localhost")
    for given, name in [
        (small_pool.collector,) * 2,
        (alias, small_pool.collector),
        (f"farm/{alias}", "farm"),
    ]:
        assert {found["pool"] for found in Watched(tmp_path, collectors=(given,)).once().find()} == {name}


def test_a_central_manager_reports_the_pools_that_monitor_collector_lists(small_pool, tmp_path, wait_for):
    with Pool(slots.COLLECTOR_ONLY) as directory:
        listed = [
            f'[ MyType = "Scheduler"; Name = "{name}"; CollectorHost = "{small_pool.collector}" ]'
            for name in ("a-test", "ce1", "ce2")
        ]
        slots.advertise(directory, listed, "UPDATE_SCHEDD_AD")
        wait_for(lambda: len(directory.run("condor_status", "-schedd", "-af", "Name").split()) == 3)
        condor = {"DAEMON_LIST": "COLLECTOR", "COLLECTOR_HOST": directory.collector}
        condor |= {
            "MONITOR_COLLECTOR": directory.collector,
            "MONITOR_COLLECTOR_CONSTRAINT": 'Name != "a-test"',
        }
        watched = Watched(tmp_path, condor).once()
    assert [(found["pool"], found["value"]) for found in watched.find(name="CpusInUse")] == [("ce1", 6)]
    watched.poller._next_listing_seconds = 0
    assert watched.once().values("CpusInUse", pool="ce1") == [6]


def test_slots_are_taken_less_often_and_with_pinned_attributes(small_pool, tmp_path):
    options = {"pin": {"NFS_Broken": "bool"}, "slot_interval_seconds": 604800}
    watched = Watched(tmp_path, collectors=(small_pool.collector,), **options).once()
    assert watched.find(Name="a")[0]["custom"] == {"bool": {"nfs_broken": True}}
    assert (len(watched.find(MyType="Machine")), len(watched.find(MyType="Scheduler"))) == (3, 2)
    assert (len(watched.once().find(MyType="Machine")), len(watched.find(MyType="Scheduler"))) == (0, 2)


def test_slots_are_read_in_slices_that_hold_each_once(small_pool, monkeypatch):
    monkeypatch.setattr(collector, "_SLOTS_PER_QUERY", 1)
    steps = collector.poll(Orders(Settings(), [], "pool", 0, addresses=[small_pool.collector], slots=True))
    batches = [[ad.fields()["Name"] for ad in step] for step in steps if isinstance(step, list)]
    assert batches[1:] == [["a"], ["B"], ["c"]]


def test_a_dead_collector_gives_a_gap_and_a_health_signal(small_pool, tmp_path, free_port):
    assert Watched(tmp_path, collectors=(f"farm/{small_pool.collector}",)).once().values("AgentPollOk") == [1]
    watched = Watched(tmp_path, collectors=(f"farm/127.0.0.1:{free_port()}",)).once()
    assert {metric["name"] for metric in watched.find()} == {"AgentPollOk", "AgentPollSeconds"}
    assert watched.values("AgentPollOk", source="collector farm") == [0]
    assert "does not answer" in watched.poller.status()[-1]["error"]


def test_a_silent_collector_leaves_time_for_its_fallback(small_pool, silent_collector, tmp_path):
    watched = Watched(tmp_path, collectors=(f"{silent_collector},{small_pool.collector}",), timeout_seconds=8)
    assert watched.once().values("CpusInUse") == [6]


def test_a_silent_pool_does_not_keep_another_from_its_cycles(
    small_pool, silent_collector, tmp_path, wait_for
):
    both = (f"silent/{silent_collector}", f"farm/{small_pool.collector}")
    watched = Watched(tmp_path, collectors=both, interval_seconds=1, timeout_seconds=6)
    watched.poller.start()
    try:
        wait_for(lambda: len(watched.values("AgentPollOk", pool="silent")) >= 2)
    finally:
        watched.poller.stop()
    assert len(watched.values("CpusInUse", pool="farm")) > len(watched.values("AgentPollOk", pool="silent"))


def test_a_costly_expression_in_a_slot_costs_one_cycle(tmp_path, wait_for):
    huge = 'replaceall("x", ' * 12 + '"x"' + ', "xxxxxxxxxx")' * 12
    with Pool(slots.COLLECTOR_ONLY) as pool:
        slots.advertise(pool, [slot_ad("good", "MemoryUsage = Memory / 2")])
        slots.advertise(pool, [slot_ad("bad", f"MemoryUsage = size({huge})")])
        wait_for(lambda: len(pool.run("condor_status", "-af", "Name").split()) == 2)
        watched = Watched(tmp_path, collectors=(pool.collector,), timeout_seconds=4).once()
        assert "too costly" in watched.find(name="AgentPollOk", value=0)[0]["text"]
        assert watched.values("CpusInUse") == []
        assert (watched.once().values("CpusInUse"), watched.values("MemoryEfficiency")) == ([4], [0.5])


def test_a_burst_is_counted_as_it_comes_and_an_unread_event_log_gives_no_zeros(
    tmp_path, monkeypatch, wait_for
):
    monkeypatch.setattr(activity, "_FULL_BYTES", 1000)
    watched = Watched(tmp_path, interval_seconds=1)
    watched.poller.start()
    try:
        for batch in range(5):
            watched.poller.observe([document("jobs", f"{batch}.{job}", 0, {}) for job in range(100)])
            time.sleep(0.1)
        wait_for(lambda: sum(watched.values("FinishedJobs")) >= 500)
    finally:
        watched.poller.stop()
    assert (sum(watched.values("FinishedJobs")), watched.values("JobHolds")) == (500, [])


def test_a_single_run_holds_no_jobs_for_counting(tmp_path):
    poller = Watched(tmp_path).once().poller
    poller.observe([document("jobs", "1", 0, {})])
    assert [poll.inbox.take(ends_interval=True) for poll in poller._all[2:4]] == [[], []]


def test_the_index_shows_a_schedd_without_an_agent_and_a_broken_machine(small_pool, shipper, cluster):
    config = shipper.directory / "config.toml"
    config.write_text('schedd = "ap1.example.org"\n[attributes.pin]\nNFS_Broken = "bool"\n')
    shipper("run", "--once", "--config", config, "--collector", small_pool.collector, *cluster.flags)

    def schedds(name):
        return {
            metric["labels"]["schedd"] for metric in cluster.documents("metrics", {"term": {"name": name}})
        }

    assert schedds("ScheddListed") - schedds("AgentHeartbeat") == {"ap2.example.org"}
    assert [ad["Name"] for ad in cluster.documents("pool", {"term": {"custom.bool.nfs_broken": True}})] == [
        "a"
    ]
    lacking = {
        "filter": {"term": {"MyType": "Machine"}},
        "must_not": {"exists": {"field": "ParallelSchedulingGroup"}},
    }
    assert cluster.count("pool", {"bool": lacking}) == 3
