"""With the real condor_adstash."""

import json
import subprocess
import tomllib
from urllib.parse import urlsplit

from tests.faults.site import OLD, job
from tests.lab import adstash
from tests.lab.pool import Pool

DAY = 86400


def test_both_give_a_job_the_same_id_and_the_same_values(cluster, shipper, samples, tmp_path):
    history = tmp_path / "history"
    history.write_bytes(b"".join(path.read_bytes() for path in sorted(samples.glob("spool/history*"))))
    adstash.ship(history, cluster.url, tmp_path, f"{cluster.prefix}-adstash-1")
    shipper("ship", history, *cluster.flags)
    theirs, ours = (
        {hit["_id"]: hit["_source"] for hit in cluster.hits(kind)} for kind in ("adstash", "jobs")
    )

    assert len(ours) == 127 and ours.keys() == theirs.keys()
    shared = [
        (name, theirs[id][name], ours[id][name]) for id in ours for name in ours[id].keys() & theirs[id]
    ]
    names = {name for name, *_ in shared}
    assert len(names) > 150
    assert {
        "RecordTime",
        "ScheddName",
        "StartdName",
        "StartdSlot",
        "Status",
        "Universe",
        "MemoryUsage",
    } <= names
    # docs/adstash.md explains each. `expr` is an attribute of a sample job.
    assert {name for name, a, b in shared if a != b} == {"Args", "JobBatchId", "Requirements", "expr"}
    lower = [(theirs[id]["activationduration"], ours[id]["ActivationDuration"]) for id in ours
             if "activationduration" in theirs[id]]  # fmt: skip
    assert len(lower) == 118 and all(text == str(number) for text, number in lower)


def test_the_agent_takes_over_from_adstashs_checkpoint_with_no_gap(cluster, shipper, tmp_path):
    index = f"{cluster.prefix}-adstash-1"
    knobs = {
        "SE_HOST": urlsplit(cluster.url).netloc,
        "INTERFACE": "opensearch",
        "SE_INDEX_NAME": index,
        "SCHEDD_HISTORY": "true",
        "SE_LOG_MAPPINGS": "false",
        "CHECKPOINT_FILE": tmp_path / "checkpoint.json",
        "READ_POOLS": "$(COLLECTOR_HOST)",
    }
    settings = "".join(f"ADSTASH_{name} = {value}\n" for name, value in knobs.items())
    with Pool(f"DAEMON_LIST = MASTER COLLECTOR SCHEDD\n{settings}") as pool:

        def finish(path, days):
            with path.open("ab") as file:
                file.writelines(job(number, seconds=OLD + day * DAY) for number, day in days.items())

        def since():
            printed = shipper("from-adstash", env=pool.env).stdout
            (tmp_path / "config.toml").write_text(printed)
            return tomllib.loads(printed).get("sources", {}).get("since")

        finish(pool.history, {101: 0, 102: 10, 103: 30})
        call = adstash.invocation(None, cluster.url, tmp_path)
        call["args"] = [*call["args"][:3], "--log_file", tmp_path / "adstash.log"]
        subprocess.run(**call | {"env": call["env"] | pool.env}, check=True)
        assert json.loads(knobs["CHECKPOINT_FILE"].read_text()) == {
            pool.schedd: {"ClusterId": 103, "ProcId": 0}
        }

        finish(pool.history, {104: 31, 105: 20})  # 105 finished before the checkpoint's job, and left later
        backup = pool.history.rename(pool.spool / "history.20231215T000000")
        finish(pool.history, {106: 32})
        assert since() == "2023-12-04T21:21:40Z"

        lingering = pool.submit("executable = /bin/true\nhold = true\nleave_in_queue = true\nqueue")
        pool.run("condor_rm", lingering)
        pool.run("condor_qedit", lingering, "CompletionDate", OLD + 15 * DAY)
        assert since() == "2023-11-29T21:21:40Z"

        flags = ("--config", tmp_path / "config.toml", "--prefix", cluster.prefix, "--history", pool.history)
        shipper("run", "--once", *flags)
        assert sorted(job["ClusterId"] for job in cluster.documents("adstash")) == [101, 102, 103]
        assert sorted(job["ClusterId"] for job in cluster.documents("jobs")) == [103, 104, 105, 106]

        backup.unlink()
        assert since() is None
        assert "job 103.0, the last that condor_adstash" in (tmp_path / "config.toml").read_text()
