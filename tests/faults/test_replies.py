"""What the agent does about each reply. The real server gives it wherever it can."""

import pytest

from tests.faults.site import OLD, global_ids, job, jobs, real_jobs
from tests.lab import proxy as faults
from tests.lab.machine import free_port
from tests.lab.proxy import Proxy

WAITS = {
    "answered HTTP 429: rejected_execution_exception": faults.status(429, "rejected_execution_exception"),
    "answered HTTP 500": faults.status(500),
    "answered HTTP 502 with an HTML page": faults.page(502),
    "answered HTTP 503": faults.status(503),
    "answered HTTP 504": faults.after_writing(faults.page(504)),
    "It wants credentials": faults.page(401),
    "The account lacks a right": faults.status(403, "security_exception"),
    "answered HTTP 404": faults.page(404),
    "answered HTTP 400": faults.status(400),
    "answered HTTP 200 with an HTML page": faults.page(200),
    "answered HTTP 200 with JSON that is cut off": faults.page(200, b'{"errors":false,"items":[{"index"'),
    "sent a reply that was cut off": faults.cut_off,
    "did not say what became of each document": faults.page(200, b'{"errors":false}'),
    "closed the connection": faults.after_writing(faults.reset),
    "did not answer within 3 s": faults.silence,
    "rejected_execution_exception: queue": faults.items(429, "rejected_execution_exception", "queue"),
    "unavailable_shards_exception": faults.items(503, "unavailable_shards_exception"),
    "security_exception: no permissions": faults.items(403, "security_exception", "no permissions"),
}


def index(site, month="2027.01"):
    return f"{site.cluster.prefix}-jobs-{month}"


def create_foreign_index(site, **properties):
    """An index with our templates, but with mappings that its owner put first."""
    site.shipper("setup")
    body = {"settings": {"index.mapping.ignore_malformed": False}, "mappings": {"properties": properties}}
    site.cluster.request("PUT", index(site), body)


def test_a_reply_that_blames_no_document_makes_the_agent_wait_and_say_why(site):
    site.configure(cluster_timeout_seconds=3)
    site.write([job(0)])
    agent = site.start()
    site.wait_until_complete(agent)
    for round, (said, fault) in enumerate(WAITS.items()):
        seen = len(agent.log)
        site.proxy.inject(fault, times=1, path=f"{index(site)}/_bulk")
        site.write(jobs(round * 10 + 1, round * 10 + 4))
        agent.wait_for(lambda seen=seen: "taking documents again" in agent.log[seen:], said)
        assert said in agent.log[seen:]
        site.wait_until_complete(agent)


@pytest.mark.parametrize(
    ("block", "lifted"),
    [
        (
            ("PUT", "_settings", {"index.blocks.write": True}),
            ("PUT", "_settings", {"index.blocks.write": None}),
        ),
        (("POST", "_close"), ("POST", "_open")),
    ],
    ids=["write block", "closed"],
)
def test_a_blocked_old_index_waits_without_holding_up_todays_jobs(site, block, lifted):
    site.shipper("setup")
    old = index(site, "2023.11")
    site.cluster.request("PUT", old)
    site.cluster.request(block[0], f"{old}/{block[1]}", *block[2:])
    site.write([job(1, seconds=OLD), job(2)])
    agent = site.start()
    agent.wait_for_log("Waiting for cluster (jobs-2023.11)")
    site.write([job(3, seconds=OLD), job(4)])
    agent.wait_for(lambda: site.cluster.count("jobs") == 2)
    assert set(site.by_number()) == {2, 4}
    agent.wait_for(lambda: site.saved("status")["outputs"][0]["error"])
    (problem,) = site.status(expect=1)["problems"]
    assert "jobs-2023.11" in problem
    assert "cluster_block_exception" in problem or "index_closed_exception" in problem

    site.cluster.request(lifted[0], f"{old}/{lifted[1]}", *lifted[2:])
    site.wait_until_complete(agent)


def test_ship_sends_the_other_months_when_one_is_read_only(site):
    site.shipper("setup")
    site.cluster.request("PUT", index(site, "2023.11"), {"settings": {"index.blocks.write": True}})
    old = site.shipper.directory / "old"
    old.write_bytes(b"".join(jobs(1, 40, seconds=OLD, Args=f'"{"x" * 60_000}"')))
    site.write(real_jobs(2000))
    said = site.shipper("ship", old, site.history, expect=1).stderr
    assert "Gave up on jobs-2023.11: cluster_block_exception" in said
    site.assert_complete()


def test_a_deleted_index_and_deleted_templates_are_made_again(site):
    site.write([job(1)])
    agent = site.start()
    site.wait_until_complete(agent)
    site.wait_until_read(agent)
    site.cluster.clean()
    site.written.clear()
    site.write([job(2)])
    site.wait_until_complete(agent)
    mappings = site.cluster.request("GET", f"{index(site)}/_mapping")[index(site)]["mappings"]
    assert mappings["_meta"]["managed_by"] == "condor-shipper"


def test_a_value_that_does_not_fit_the_mapping_costs_only_that_field(site):
    strict = {"type": "long"}
    create_foreign_index(site, Iwd=strict, custom={"properties": {"str": {"properties": {"task": strict}}}})
    site.write([job(1), job(2, Iwd='"/home"', Task='"0-3"', Colour='"red"'), job(3)])
    assert "do not fit its mapping of Iwd" in site.run_once().stderr
    site.assert_complete()
    mended = site.by_number()[2]
    assert mended["overflow"] == {"Iwd": "/home", "task": "0-3"}
    assert mended["custom"] == {"str": {"colour": "red"}}
    assert site.status(expect=0)["outputs"][0]["overflowed"] == 1


def test_an_immense_term_costs_only_that_field(site):
    create_foreign_index(site, Args={"type": "keyword"})
    site.write([job(1, Args=f'"{"x" * 40_000}"', Colour='"red"'), job(2)])
    site.run_once()
    site.assert_complete()
    assert site.by_number()[1]["overflow"] == {"Args": "x" * 40_000}


def test_at_the_field_limit_new_names_overflow_and_mapped_ones_stay(site):
    site.write([job(0, Colour='"red"')])
    site.run_once()
    site.cluster.request("PUT", f"{index(site)}/_settings", {"index.mapping.total_fields.limit": 10})
    site.write([job(number, Colour='"red"', **{f"New{number}": number}) for number in (1, 2, 3)])
    assert "it has reached index.mapping.total_fields.limit" in site.run_once().stderr
    site.assert_complete()
    assert site.by_number()[3]["overflow"] == {"new3": 3}
    assert site.cluster.count("jobs", {"term": {"custom.str.colour": "red"}}) == 4


def test_one_owners_thousands_of_names_leave_the_mapping_bounded_and_room_for_others(site):
    site.configure(attributes_names_per_owner=20)
    site.write([job(number, **{f"IO_site{number}": number}) for number in range(1, 3001)])
    site.write([job(0, Owner='"bob"', Events=7)])
    assert "'alice' has more names than attributes.names_per_owner allows" in site.run_once().stderr
    site.assert_complete()
    mappings = site.cluster.request("GET", f"{index(site)}/_mapping")[index(site)]["mappings"]
    names = mappings["properties"]["custom"]["properties"]["num"]["properties"]
    assert set(names) == {"events", *(f"io_site{number}" for number in range(1, 21))}
    assert site.by_number()[3000]["overflow"] == {"io_site3000": 3000}
    assert site.status(expect=0)["outputs"][0]["overflowed"] == 2980


def test_what_cannot_be_indexed_is_kept_with_the_reason_and_ship_replays_it(site):
    only_whole_seconds = {"type": "date", "format": "yyyy-MM-dd'T'HH:mm:'00Z'"}
    create_foreign_index(site, **{"@timestamp": only_whole_seconds})
    site.write([job(1), job(2, seconds=1798761601, Environment='"TOKEN=hunter2"'), job(3)])
    assert "1 new dead letters" in site.run_once(expect=1).stderr
    assert set(site.by_number()) == {1, 3}
    (letter,) = site.dead_letters()
    assert letter["id"] == "ap1#2.0#1#1798761601"
    assert "failed to parse field [@timestamp]" in letter["reason"]
    assert "hunter2" not in str(letter)
    assert site.status(expect=1)["dead_letters"] == 1

    site.cluster.request("DELETE", index(site))
    (file,) = site.state_dir.glob("dead-letters/*")
    site.shipper("ship", file.rename(site.shipper.directory / file.name))
    assert site.cluster.documents("jobs") == [letter["document"]]
    assert site.status(expect=0)["dead_letters"] == 0


def test_refused_jobs_wait_in_the_spool_while_the_dead_letters_are_full(site):
    (site.state_dir / "dead-letters").mkdir(parents=True)
    with (earlier := site.state_dir / "dead-letters" / "earlier.jsonl").open("wb") as file:
        file.truncate(200_000_000)
    site.proxy.inject(faults.items(400, chosen=lambda _, text: b"ap1#2.0" in text))
    site.write(jobs(1, 3))
    agent = site.start()
    agent.wait_for_log("dead-letters is full")
    earlier.unlink()
    agent.wait_for(lambda: site.dead_letters())
    assert [letter["id"] for letter in site.dead_letters()] == ["ap1#2.0#1#1798761600"]
    assert set(site.by_number()) == {1, 3}


def test_the_next_url_takes_over_and_hands_back(site):
    with Proxy(site.cluster.url) as spare:
        site.configure(url=f"http://127.0.0.1:{free_port()},{site.proxy.url},{spare.url}")
        site.write(jobs(1, 3))
        agent = site.start()
        site.wait_until_complete(agent)
        assert not spare.bulks

        site.proxy.inject(faults.page(503), path="")
        site.write(jobs(4, 6))
        site.wait_until_complete(agent)
        assert f"Now using {spare.url}" in agent.log

        site.proxy.heal()
    site.write(jobs(7, 9))
    site.wait_until_complete(agent)


def test_a_request_that_is_too_large_is_halved_and_a_lone_huge_job_is_set_aside(private_site):
    site = private_site
    site.configure(url=site.cluster.url)
    site.write(real_jobs(2000)[:500])
    site.writer.append(job(1, **{f"Text{number}": f'"{"x" * 90_000}"' for number in range(15)}))
    site.write(real_jobs(2000)[500:1000])
    site.run_once(expect=1)
    assert global_ids(site.cluster) == sorted(site.written)
    (letter,) = site.dead_letters()
    assert letter["document"]["ClusterId"] == 1
    assert "413" in letter["reason"]


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"cluster.max_shards_per_node": 1}, "shards open"),
        ({"action.auto_create_index": False}, "index_not_found_exception"),
        ({"cluster.blocks.read_only_allow_delete": True}, "cluster_block_exception"),
    ],
    ids=["shard limit", "no index may be created", "read-only cluster"],
)
def test_a_cluster_that_cannot_take_a_new_index_is_waited_for(private_site, setting, said):
    site = private_site
    site.shipper("setup")
    site.cluster.request("PUT", index(site, "2023.11"))
    site.write(jobs(1, 3))
    site.cluster.request("PUT", "_cluster/settings", {"persistent": setting})
    try:
        agent = site.start()
        agent.wait_for_log("Waiting for cluster (jobs-2027.01)")
    finally:
        site.cluster.request("PUT", "_cluster/settings", {"persistent": dict.fromkeys(setting)})
    assert said in agent.log
    site.wait_until_complete(agent)


def test_a_cluster_whose_disk_is_full_is_waited_for_across_a_restart(private_site):
    site = private_site
    site.write([job(1)])
    site.run_once()
    # What the server sets at its flood stage. This node does not watch its disk, so does not lift it again.
    site.cluster.request("PUT", f"{index(site)}/_settings", {"index.blocks.read_only_allow_delete": True})
    site.write(jobs(2, 5))
    agent = site.start()
    agent.wait_for_log("cluster_block_exception")
    site.wait_until_read(agent)
    agent.kill()
    site.cluster.request("PUT", f"{index(site)}/_settings", {"index.blocks.read_only_allow_delete": None})
    site.run_once()
    site.assert_complete()


@pytest.mark.parametrize(
    ("arguments", "path", "printed"),
    [
        (("report", "--since", "2023-11", "--until", "2023-12"), "_search", "alice"),
        (("job", "1.0"), "_search", "alice"),
        (("verify", "--json", "--history", "history"), "_mget", '"checked":1,"missing":0'),
        (("setup",), "_index_template", "jobs"),
        (("prune",), "jobs-2023.11", "jobs-2023.11"),
    ],
    ids=["report", "job", "verify", "setup", "prune"],
)
def test_a_command_waits_for_a_cluster_that_is_short_of_heap(site, arguments, path, printed):
    site.write([job(1, seconds=OLD)])
    site.run_once()
    site.cluster.refresh()
    if "prune" in arguments:
        site.configure(retention_jobs_days=30)
    site.proxy.inject(faults.status(429, "circuit_breaking_exception", "Data too large"), times=2, path=path)
    result = site.shipper(*arguments)
    assert site.proxy.spoilt == 2
    assert printed in result.stdout
    assert result.stderr.count("HTTP 429: circuit_breaking_exception: Data too large") == 1


def test_a_command_does_not_wait_for_a_full_disk(site):
    site.proxy.inject(faults.status(429, "cluster_block_exception", "disk usage exceeded"), path="")
    assert "disk usage exceeded" in site.shipper("setup", expect=1).stderr
    assert site.proxy.spoilt == 1
