"""`verify`, the agent's own verification, and `status`."""

import signal
import time
from datetime import UTC, datetime

from tests.faults.site import OLD, job, jobs, real_jobs
from tests.lab import proxy as faults


def delete(site, *numbers):
    query = {"query": {"terms": {"ClusterId": numbers}}}
    site.cluster.refresh()
    site.cluster.request("POST", f"{site.cluster.pattern('jobs')}/_delete_by_query", query, refresh=True)


def test_verify_names_the_missing_jobs_and_repair_ships_them_whole(site):
    site.write([job(1, Colour='"red"'), *real_jobs(2000)[:1500]])
    site.writer.rotate()
    site.write([job(2), job(3, JobStatus=3, CompletionDate=0, EnteredCurrentStatus=OLD)])
    site.run_once()
    before = site.by_number()
    assert site.verify()["checked"] == 1503

    delete(site, 1, 3)
    assert site.shipper("verify", "--history", site.history, expect=1).stdout.splitlines() == [
        "missing ap1#3.0#1#1700000500",
        "missing ap1#1.0#1#1798761600",
        "Checked 1,503 jobs in 2 files: 2 missing.",
    ]
    assert site.verify("--repair")["repaired"] == 2
    site.assert_complete()
    assert [site.by_number()[number] for number in (1, 3)] == [before[1], before[3]]


def test_verify_is_not_misled_by_a_job_written_twice_torn_records_or_odd_spellings(site):
    odd = job(3).replace(b"GlobalJobId", b"GLOBALJOBID").replace(b"CompletionDate", b"completiondate", 1)
    site.write([job(1)])
    site.run_once()
    for record in (job(1)[:60] + job(2), odd, job(4, GlobalJobId=None), job(1, seconds=OLD)):
        site.writer.rotate()
        site.writer.append(record)
    found = site.verify(expect=1)
    assert (found["checked"], found["missing"], found["unreadable"]) == (5, 4, 1)
    site.run_once(expect=1)
    assert site.verify()["checked"] == 5


def test_a_job_that_claims_the_id_of_an_indexed_one_is_still_missed(site):
    site.write([job(1)])
    site.run_once()
    site.writer.append(job(2, GlobalJobId='"ap1#1.0#1"'))
    assert site.verify(expect=1)["missing"] == 1


def test_jobs_in_the_spool_or_not_yet_read_are_not_called_lost(site):
    site.write(jobs(1, 5))
    site.proxy.inject(faults.status(429))
    agent = site.start()
    site.wait_until_read(agent)
    agent.send_signal(signal.SIGSTOP)
    site.write(jobs(6, 7))
    site.writer.rotate()
    site.write(jobs(8, 10))
    found = site.verify()
    assert (found["missing"], found["in_flight"]) == (0, 10)

    agent.kill()  # Now nothing is going to read the last five.
    found = site.verify(expect=1)
    assert (found["missing"], found["in_flight"]) == (5, 5)


def test_jobs_before_since_or_past_the_retention_are_not_called_lost(site):
    now = int(time.time())
    site.write([job(1, seconds=now - 400 * 86400), job(2, seconds=now - 100 * 86400), job(3, seconds=now)])
    site.run_once("--since", "200d")
    assert site.verify()["out_of_range"] == 1
    assert site.verify("--since", "500d", expect=1)["missing"] == 1
    delete(site, 2)
    assert site.verify(expect=1)["missing"] == 1
    assert site.verify("--since", "10d")["out_of_range"] == 2
    site.configure(retention_jobs_days=30)
    assert site.verify()["out_of_range"] == 2


def test_verify_fails_rather_than_guess_when_the_cluster_cannot_tell(site):
    site.write([job(1)])
    site.run_once()
    site.cluster.request("POST", f"{site.cluster.prefix}-jobs-2027.01/_close")
    result = site.shipper("verify", "--history", site.history, expect=1)
    assert "cannot tell which jobs it has. index_closed_exception" in result.stderr
    assert not result.stdout


def test_a_repair_that_the_cluster_refuses_fails(site):
    site.write(jobs(1, 2))
    site.proxy.inject(faults.items(400, "mapper_parsing_exception"), times=1)
    found = site.verify("--repair", expect=1)
    assert (found["missing"], found["repaired"]) == (2, 1)


def test_the_agent_finds_and_resends_what_the_index_has_lost_and_publishes_the_result(site):
    site.configure(sources_verify_every_seconds=0.5)
    site.write(jobs(1, 5))
    agent = site.start()
    site.wait_until_complete(agent)
    delete(site, 2)
    site.write([job(6)])
    agent.wait_for_log("The index lacks 1 jobs, such as 'ap1#2.0#1#1798761600'")
    site.wait_until_complete(agent)
    clean = {"checked": 6, "missing": 0, "error": ""}
    agent.wait_for(lambda: clean.items() <= (site.saved("status")["verification"] or {}).items())
    assert "6 jobs, 0 missing" in site.shipper("status").stdout
    agent.wait_for(lambda: site.cluster.count("metrics", {"term": {"name": "AgentVerifyMissing"}}))


def test_the_agent_does_not_resend_a_dead_letter_at_each_verification(site):
    site.configure(sources_verify_every_seconds=0.1)
    site.proxy.inject(faults.items(400, chosen=lambda _, text: b"ap1#2.0" in text))
    site.write(jobs(1, 3))
    agent = site.start()
    agent.wait_for(lambda: (site.saved("status").get("verification") or {}).get("missing"))
    assert agent.stop() == 0
    assert len(site.dead_letters()) == 1
    assert "The last verification found 1 jobs missing." in site.status(expect=1)["problems"]


def test_status_exits_0_only_while_all_is_well(site):
    assert site.status(expect=1)["problems"] == [
        f"No agent has run with the state directory {site.state_dir}."
    ]
    assert not site.state_dir.exists()

    site.write([job(1, seconds=OLD)])
    agent = site.start()
    agent.wait_for(lambda: site.saved("status").get("outputs", [{}])[0].get("delivered"))
    status = site.status(expect=0)
    assert (status["running"], status["pid"]) == (True, agent.pid)
    source = status["sources"][0]
    assert (source["offset"], source["unread_bytes"]) == (site.history.stat().st_size, 0)
    assert datetime.fromtimestamp(source["last_record_seconds"], UTC).year == 2023
    assert site.shipper("status").stdout.startswith(f"OK: the agent is running as pid {agent.pid}; lag ")
    assert f"Another agent, pid {agent.pid}" in site.run_once(expect=1).stderr

    site.proxy.inject(faults.page(401), path="")
    site.write([job(2)])
    agent.wait_for(lambda: site.saved("status")["outputs"][0]["error"])
    assert "It wants credentials" in site.shipper("status", expect=1).stdout

    site.proxy.heal()
    site.wait_until_complete(agent)
    assert agent.stop() == 0
    site.write([job(3)])
    status = site.status(expect=1)
    assert status["problems"] == ["The agent is not running."]
    assert status["sources"][0]["unread_bytes"] == len(job(3))

    site.run_once()
    assert site.status(expect=0)["running"] is False
