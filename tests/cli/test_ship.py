import gzip
import os
import pty
import subprocess
import sys

import pytest

from tests.formats.reader import record
from tests.lab import history


def test_what_is_printed_is_what_is_indexed(shipper, cluster, samples):
    files = sorted(samples.glob("spool/history*"))
    printed = shipper("ship", *files).json_lines()
    for _ in range(2):
        summary = shipper("ship", *files, *cluster.flags, "--json").json()
        assert summary == {"documents": 127, "kinds": {"jobs": 127}, "dead_letters": 0}
    by_id = {hit["_id"]: hit["_source"] for hit in cluster.hits("jobs")}
    assert by_id == {f"{job['GlobalJobId']}#{job['RecordTime']}": job for job in printed}


def test_every_sample_file_is_recognised_and_indexed_whole(shipper, cluster, samples):
    files = [path for folder in ("spool", "log", "collector") for path in (samples / folder).iterdir()]
    kinds = shipper("ship", *files, *cluster.flags, "--json").json()["kinds"]
    assert set(kinds) == {"jobs", "runs", "slotruns", "events", "logs", "pool"}
    assert [cluster.count(kind) for kind in ("jobs", "runs", "slotruns")] == [127, 125, 123]
    assert not any("overflow" in document for document in cluster.documents())


def test_gzip_and_standard_input_give_the_same(shipper, samples, tmp_path):
    data = (samples / "spool/history").read_bytes()
    (packed := tmp_path / "history.gz").write_bytes(gzip.compress(data))
    expected = shipper("ship", samples / "spool/history").json_lines()
    assert shipper("ship", packed).json_lines() == expected
    assert shipper("ship", "-", input=data).json_lines() == expected
    assert shipper("ship", "-", input=packed.read_bytes()).json_lines() == expected


def test_a_large_file_comes_out_whole_and_in_order(shipper, tmp_path):
    path = history.write(tmp_path / "history", 3000)
    printed = [job["GlobalJobId"] for job in shipper("ship", path).json_lines()]
    assert printed == [history.global_job_id(text) for text in history.records(3000)]


def test_a_cut_off_gzip_file_gives_what_it_has_and_says_so(shipper, tmp_path):
    (packed := tmp_path / "history.gz").write_bytes(gzip.compress(b"".join(history.records(3000)))[:-20_000])
    result = shipper("ship", packed, expect=1)
    assert "history.gz cannot be read past byte" in result.stderr
    assert len(result.json_lines()) > 2500


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Dear diary,\nnothing ran today.\n", "notes is not a file that HTCondor writes"),
        (bytes(range(256)) * 9, "notes is not a file that HTCondor writes"),
        (record().encode("utf-16"), "notes is UTF-16 text"),
    ],
    ids=["prose", "binary", "utf-16"],
)
def test_another_file_is_refused_by_name_and_the_rest_are_shipped(shipper, tmp_path, data, message):
    (tmp_path / "notes").write_bytes(data)
    (tmp_path / "history").write_text(record())
    result = shipper("ship", tmp_path / "notes", tmp_path / "history", expect=1)
    assert message in result.stderr
    assert (len(result.json_lines()), result.stderr.count("\n")) == (1, 1)


def test_a_missing_file_is_bad_usage(shipper):
    assert shipper("ship", "nowhere", expect=2).stderr == "condor-shipper: nowhere: there is no such file.\n"


@pytest.mark.parametrize("text", [None, "this is not a setting\n"], ids=["missing", "broken"])
def test_htcondors_configuration_does_not_stop_it(shipper, tmp_path, text):
    if text:
        (tmp_path / "condor_config").write_text(text)
    result = shipper("ship", "-", input=record(), env={"CONDOR_CONFIG": tmp_path / "condor_config"})
    assert (len(result.json_lines()), result.stderr) == (1, "")


def test_since_leaves_out_older_records(shipper):
    text = record(CompletionDate=1700000000) + record(CompletionDate=1800000000)
    assert [
        job["RecordTime"] for job in shipper("ship", "-", "--since", "2025-01-01", input=text).json_lines()
    ] == [1800000000]


def test_a_terminal_gets_a_progress_bar(shipper, samples):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "shipper", "ship", samples / "spool/history"]
    environment = {name: str(value) for name, value in shipper.env.items()} | {"TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
    assert b"100%" in os.read(ours, 65536)


def test_a_file_whose_name_is_not_utf8_has_its_dead_letters_kept(shipper, tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9")).write_text(record() + record()[:60])
    result = shipper("ship", path, expect=1)
    assert (len(result.json_lines()), "1 records were set aside" in result.stderr) == (1, True)


def test_run_leaves_a_pipe_to_ship(shipper, tmp_path):
    os.mkfifo(pipe := tmp_path / "history")
    result = shipper("run", "--once", "--history", pipe, expect=2)
    assert f"{pipe} is a pipe, which cannot be followed. Give it to `ship`." in result.stderr


def test_a_history_that_starts_with_a_huge_job_is_still_a_history(shipper):
    data = record(*(f'Text{number} = "{"x" * 90_000}"' for number in range(15)), ClusterId=1) + record(
        ClusterId=2
    )
    assert [job["ClusterId"] for job in shipper("ship", "-", input=data).json_lines()] == [1, 2]
