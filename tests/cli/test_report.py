import csv
import re
import shlex
import socketserver
import subprocess
import sys
import threading
from email import message_from_bytes
from html.parser import HTMLParser

import pytest

from tests.lab.machine import CHECKOUT
from tests.lab.week import record

MIDNIGHT, HOUR = 1795996800, 3600  # 2026-11-30
DAY = ("--since", "2026-11-30", "--until", "2026-12-01")


def job(number, start_hours=1, end_hours=2, **more):
    start, end = MIDNIGHT + start_hours * HOUR, MIDNIGHT + end_hours * HOUR
    ad = {
        "GlobalJobId": f"ap1#{number}.0#1",
        "ClusterId": number,
        "ProcId": 0,
        "Owner": "alice",
        "JobStatus": 4,
    }
    ad |= {"JobStartDate": start, "JobCurrentStartDate": start, "CompletionDate": end, "ExitCode": 0}
    return record(ad | {"RemoteWallClockTime": end - start, "NumJobStarts": 1, "RequestCpus": 2} | more)


@pytest.fixture
def history(tmp_path):
    def write(*jobs):
        (tmp_path / "history").write_text("".join(jobs))
        return tmp_path / "history"

    return write


@pytest.fixture(params=["files", "cluster"])
def source(request, history, shipper):
    """The arguments with which `report` reads these jobs."""

    def arguments(*jobs):
        if request.param == "files":
            return [history(*jobs)]
        flags = request.getfixturevalue("cluster").flags
        shipper("ship", history(*jobs), *flags)
        return flags

    return arguments


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_table_states_its_period_and_zone_and_ends_in_a_total(shipper, history):
    file = history(job(1), job(2, 3, 6, Owner="bob", ExitCode=1), job(1))
    lines = shipper("report", file, "--timezone", "Asia/Tokyo").stdout.splitlines()
    assert lines[0] == "Usage from 2026-11-30 00:00 up to 2026-12-01 00:00, time zone Asia/Tokyo."
    assert [" ".join(line.split()) for line in lines[4:7]] == [
        "bob 1 1 0 0 6.00 0.00 0.00 6.00 0.00 0.00 - - 3:00:00 3:00:00 3:00:00 3:00:00 3:00:00 0:00:00",
        "alice 1 1 0 0 2.00 2.00 0.00 0.00 0.00 0.00 - - 1:00:00 1:00:00 1:00:00 1:00:00 1:00:00 0:00:00",
        "Total 2 2 0 0 8.00 2.00 0.00 6.00 0.00 0.00 - - 1:00:00 1:00:00 3:00:00 3:00:00 2:00:00 1:00:00",
    ]


def test_the_real_samples_give_the_same_rows_from_files_and_from_the_cluster(shipper, samples, cluster):
    files = list(samples.glob("spool/history*"))
    shipper("ship", *files, *cluster.flags)
    read = shipper("report", *files, "--json").json()
    asked = shipper(
        "report", *cluster.flags, "--since", read["since"], "--until", read["until"], "--json"
    ).json()
    assert read["total"]["jobs"] == 127
    assert [*asked["rows"], asked["total"]] == [*read["rows"], read["total"]]


def test_spread_puts_hours_on_the_days_they_were_run(shipper, source):
    jobs = source(job(1, -6, 30), job(2, 20, 24, Owner="bob"))

    def rows(*options):
        report = shipper("report", *jobs, "--json", *options).json()
        return [(row.get("day") or row["user"], row["jobs"], row["core_hours"]) for row in report["rows"]]

    days = ("--by", "day", "--since", "2026-11-29", "--until", "2026-12-02")
    assert rows(*days) == [("2026-11-29", 0, 0), ("2026-11-30", 0, 0), ("2026-12-01", 2, 80)]
    assert rows(*days, "--spread") == [("2026-11-29", 0, 12), ("2026-11-30", 0, 56), ("2026-12-01", 2, 12)]
    assert rows(*DAY, "--spread") == [("alice", 0, 48), ("bob", 0, 8)]


def test_named_files_with_spread_cover_the_days_before_the_first_job_ended(shipper, history):
    report = shipper("report", history(job(1, -6, 30)), "--spread", "--json").json()
    assert (report["since"], report["total"]["core_hours"]) == ("2026-11-29T00:00:00Z", 72)


def test_no_user_is_left_out_of_50_000(shipper, source):
    jobs = source(*(job(number, Owner=f"user{number}") for number in range(50_000)))
    rows = list(csv.DictReader(shipper("report", *jobs, *DAY, "--csv").stdout.splitlines()))
    assert len({row["user"] for row in rows}) == len(rows) == 50_000
    assert {row["core_hours"] for row in rows} == {"2.0"}


def test_a_batch_name_stays_text(shipper, source, tmp_path):
    names = [
        "<script>alert(1)</script>",
        '"><img src=x>',
        "{{ 7*7 }}",
        "=1+1",
        " @SUM(A1)",
        "a;-1",
        "\x1b[2J",
        "é",
    ]
    written = (job(number, JobBatchName=name).replace("\\u001b", "\x1b") for number, name in enumerate(names))
    report = ("report", *source(*written, job(99)), *DAY, "--by", "batch")

    assert {row["batch"] for row in shipper(*report, "--json").json()["rows"]} == {*names, None}
    cells = {row["batch"] for row in csv.DictReader(shipper(*report, "--csv").stdout.splitlines())}
    assert cells == {*names[:3], "'=1+1", "' @SUM(A1)", "a;'-1", " [2J", "é", ""}
    table = shipper(*report, "--html", tmp_path / "page.html").stdout
    assert "\x1b" not in table
    assert "{{ 7*7 }}" in table
    page = Page((tmp_path / "page.html").read_text())
    assert set(names[:4]) <= set(page.texts)
    assert not page.tags & {"script", "img"}


def test_the_page_draws_the_panels_and_needs_no_network(shipper, history):
    text = shipper("report", history(job(1, ProjectName="Genomes")), "--html", "-").stdout
    page = Page(text)
    assert text.lstrip().startswith("<!DOCTYPE html>")
    assert {"Monday 30 November 2026", "Core hours by outcome", "Genomes"} <= set(page.texts)
    assert "2026-11-30 02:00\nGood: 2" in page.texts
    assert "GPU hours by user" not in page.texts
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not re.search(r"url\(|@import|https?:", text)


def test_a_period_with_no_jobs_gives_zeros(shipper, source, tmp_path):
    period = ("--since", "2020-01", "--until", "2021-01")
    report = shipper("report", *source(job(1)), *period, "--json", "--html", tmp_path / "page.html").json()
    assert (report["rows"], report["total"]["core_hours"], report["total"]["cpu_efficiency"]) == ([], 0, None)
    assert "No job ended in this period." in report["caveats"]


def test_with_no_cluster_and_no_file_it_reads_this_hosts_history(shipper, history, tmp_path):
    history(job(1)).rename(tmp_path / "history.20261130T030000")
    environment = {"CONDOR_SHIPPER_SOURCES_HISTORY": history(job(2, 3, 4))}
    report = shipper("report", *DAY, "--json", env=environment).json()
    assert report["total"]["jobs"] == 2
    assert report["caveats"] == [
        "The files begin at 2026-11-30 02:00. Earlier jobs may have been rotated away."
    ]


@pytest.mark.parametrize(
    ("zone", "since", "until", "hours"),
    [
        ("Europe/Paris", "2026-10-24", "2026-10-27", [24, 25, 24]),
        ("America/Santiago", "2026-09-05", "2026-09-08", [24, 23, 24]),  # a day with no midnight
        ("America/Havana", "2026-10-31", "2026-11-03", [24, 25, 24]),  # and one with two
    ],
)
def test_a_day_on_which_the_clocks_change_is_billed_its_own_hours(shipper, source, zone, since, until, hours):
    jobs = source(job(1, -100 * 24, 1, RequestCpus=1))
    period = ("--since", since, "--until", until, "--timezone", zone)
    report = shipper("report", *jobs, *period, "--by", "day", "--spread", "--json").json()
    assert [row["core_hours"] for row in report["rows"]] == hours


def test_no_figures_are_given_from_a_part_of_the_indices(shipper, cluster, history):
    shipper("ship", history(job(1), job(2, 30, 40)), *cluster.flags)
    november, foreign = f"{cluster.prefix}-jobs-2026.11", f"{cluster.prefix}-jobs-foreign"
    cluster.request("POST", f"{november}/_close")
    assert f"{november} holds jobs of this period" in shipper("report", *cluster.flags, *DAY, expect=1).stderr
    december = ("report", *cluster.flags, "--since", "2026-12", "--until", "2027-01", "--json")
    assert shipper(*december).json()["total"]["core_hours"] == 20

    # No template fits its name, so its shard cannot group by user.
    cluster.request("PUT", f"{foreign}/_doc/1", {"@timestamp": "2026-12-02", "Owner": "bob"}, refresh=True)
    failed = shipper(*december, expect=1)
    assert (failed.stdout, "Owner" in failed.stderr) == ("", True)


def test_errors_name_their_cause(shipper, cluster, samples, history):
    assert "Check --prefix" in shipper("report", *cluster.flags, expect=1).stderr
    assert "Give --url, or name files" in shipper("report", expect=2).stderr
    assert "reads a schedd's history" in shipper("report", samples / "log/user.log", expect=1).stderr
    decades = ("--since", "1990-01", "--by", "day")
    assert "at most 4,000" in shipper("report", history(job(1)), *decades, expect=2).stderr
    assert "Only one of" in shipper("report", "--csv", "--json", expect=2).stderr
    assert (
        "Cannot write no/page.html"
        in shipper("report", history(job(1)), "--html", "no/page.html", expect=1).stderr
    )


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mail = message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


def test_the_commands_of_the_example_service_mail_the_table_and_the_page(
    shipper, history, needs_program, tmp_path
):
    needs_program("s-nail")
    unit = (CHECKOUT / "deploy/condor-shipper-report.service").read_text()
    unit = unit.replace("$$", "$").replace(
        "/opt/condor-shipper/bin/condor-shipper", f"{sys.executable} -m shipper"
    )
    with socketserver.TCPServer(("127.0.0.1", 0), _Mailbox) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        environment = {name: str(value) for name, value in shipper.env.items()} | {
            "CONDOR_SHIPPER_SOURCES_HISTORY": str(history(job(1))),
            "MAIL_SERVER": f"smtp://127.0.0.1:{server.server_address[1]}",
            "MAIL_FROM": "agent@example.org",
            "MAIL_TO": "admin@example.org",
        }
        for command in re.findall("^ExecStart=(.*)", unit, re.MULTILINE):
            subprocess.run(shlex.split(command), cwd=tmp_path, env=environment, check=True)
    table, page = server.mail.get_payload()
    assert table.get_payload(decode=True).startswith(b"Usage from")
    assert (page.get_filename(), page.get_content_type()) == ("report.html", "text/html")
