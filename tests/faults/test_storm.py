"""Short storms. `python -m tests.faults` runs the long one."""

import random
import threading
import time
from collections import Counter

import pytest

from tests.faults.site import Site, global_ids, job
from tests.faults.storm import PROXY_FAULTS, Outcome, Plan, Storm, has_passed
from tests.lab.client import Cluster
from tests.lab.opensearch import Nodes
from tests.lab.pool import Pool
from tests.lab.proxy import Proxy, relay, together


def test_the_index_ends_with_exactly_what_was_written(private_site, node):
    plan = Plan(4000, 1_200_000, kills=8, stops=1, reloads=1, server_restarts=1, proxy_faults=16, outage=0.4)
    storm = Storm(private_site, plan, seed=1, node=node)
    assert storm.run() == Outcome(lost=0, extra=0, gaps=0, dead_letters=0)
    assert storm.counts["history backups deleted in the outage"] > 3  # More than the schedd keeps.
    assert storm.counts["EventLog backups deleted"] > 0
    assert storm.counts["spoilt requests"] > 0


@pytest.mark.parametrize(
    "mutant", ["position_saved_before_the_spool", "cursor_saved_before_the_acknowledgement"]
)
def test_an_agent_that_saves_its_checkpoint_too_soon_is_caught(site, mutant, monkeypatch):
    options = site.shipper._options

    def mutated(arguments, env):
        found = options(arguments, env)
        found["args"][2:3] = ["tests.faults.mutants", mutant]
        return found

    monkeypatch.setattr(site.shipper, "_options", mutated)
    outcome = Storm(site, Plan(500, 800_000, kills=5, outage=1), seed=3).run()
    assert outcome.lost > 0
    assert outcome.extra == 0


def test_a_cluster_of_three_loses_the_node_with_the_primary_shard_and_no_record(shipper):
    with Nodes(3) as nodes:
        cluster = Cluster(nodes.urls[0])
        index = f"{cluster.prefix}-jobs-2027.01"
        shipper("setup", *cluster.flags)
        cluster.request("PUT", index)
        shards = cluster.request("GET", f"_cat/shards/{index}", format="json")
        primary = next(shard["node"] for shard in shards if shard["prirep"] == "p")
        lost, *others = sorted(nodes, key=lambda node: node.settings["node.name"] != primary)
        cluster.url = others[0].url

        def kill_in_mid_request(exchange):
            if len(site.written) > 500 and lost.process.poll() is None:
                cluster.request("GET", "_cluster/health", wait_for_status="green", timeout="100s")
                threading.Timer(0.03, lost.kill).start()
            relay(exchange)

        with Proxy(lost.url) as proxy:
            site = Site(shipper, cluster, proxy)
            storm = Storm(site, Plan(1500, 1_200_000, kills=3), seed=1)
            site.configure(
                url=",".join([proxy.url, *(node.url for node in others)]), cluster_timeout_seconds=60
            )
            proxy.inject(kill_in_mid_request, path=f"{index}/_bulk")
            assert storm.run() == Outcome(lost=0, extra=0, gaps=0, dead_letters=0)
        assert cluster.request("GET", "_cluster/health")["number_of_nodes"] == 2
        assert any(f"Now using {others[0].url}" in agent.log for agent in shipper.agents)


def test_a_real_schedd_rotates_while_the_agent_is_killed_and_requests_fail(site):
    knobs = "MAX_HISTORY_LOG = 40000\nMAX_HISTORY_ROTATIONS = 2\nEVENT_LOG_MAX_SIZE = 4000\n"
    chance, rounds, each = random.Random(1), 7, 12
    with Pool(f"{knobs}EVENT_LOG_MAX_ROTATIONS = 30\nDAEMON_LIST = MASTER COLLECTOR SCHEDD") as pool:
        site.shipper.env |= pool.env
        site.configure(sources_verify_every_seconds=0, cluster_timeout_seconds=3)
        held = [pool.submit(f"executable = /bin/true\nhold = true\nqueue {each}") for _ in range(rounds)]
        written = pool.run("condor_q", "-allusers", "-af", "GlobalJobId").split()
        agent, seen = site.shipper.start("run"), set()
        for cluster_id in held:
            backups = sorted(pool.spool.glob("history.*"))
            seen.update(backups)
            for oldest in backups[:-1]:
                agent.wait_for(lambda oldest=oldest: has_passed(site.state_dir, oldest))
            site.proxy.inject(chance.choice(PROXY_FAULTS), times=2)
            pool.run("condor_rm", cluster_id, user="alice")
            pool.wait_for_history(cluster_id, each)
            time.sleep(chance.uniform(1, 1.5))  # A second rotation within a second overwrites the first.
            agent.kill()
            agent = site.shipper.start("run")
        assert any(not backup.exists() for backup in seen)
        site.proxy.heal()
        aborts = {"term": {"EventTypeNumber": 9}}
        agent.wait_for(
            lambda: site.cluster.count("jobs") == site.cluster.count("events", aborts) == len(written)
        )
        assert site.shipper("verify", "--json").json()["missing"] == 0
        assert agent.stop() == 0
    assert len(written) == rounds * each
    assert global_ids(site.cluster) == sorted(written)
    assert Counter(event["ClusterId"] for event in site.cluster.documents("events", aborts)) == dict.fromkeys(
        held, each
    )
    assert site.status()["gaps"] == []


def test_twenty_agents_start_at_once_with_clashing_ids_and_types(cluster, shipper):
    values = ["7", "0.5", '"0-3"', "true", "Mips", "[ a = 1 ]", '{ "x" }']
    written, agents = [], []
    for number in range(20):
        path, schedd = shipper.directory / f"history-{number}", f"ap{number}"
        value = values[number % len(values)]
        path.write_bytes(b"".join(job(id, schedd=schedd, TaskId=value, ExitCode=value) for id in range(50)))
        written += [f"{schedd}#{id}.0#1" for id in range(50)]
    # Each is held at its first request until all have made one, so that they do race for the templates.
    with Proxy(cluster.url) as proxy:
        proxy.inject(together(20), times=20, path="")
        for number in range(20):
            flags = "--url", proxy.url, "--prefix", cluster.prefix, "--state-dir", f"state-{number}"
            agents.append(shipper.start("run", "--once", "--history", f"history-{number}", *flags))
        assert [agent.wait(200) for agent in agents] == [0] * 20
    assert global_ids(cluster) == sorted(written)
    assert not any("overflow" in document for document in cluster.documents("jobs"))
    assert cluster.count("jobs", {"term": {"custom.num.taskid": 7}}) == 150
    assert cluster.count("jobs", {"term": {"custom.str.taskid": "0-3"}}) == 150
    assert cluster.count("jobs", {"term": {"ExitCode": 7}}) == 150
    assert len(cluster.indices("jobs")) == 1
