import socket
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from shipper.errors import OutputError
from shipper.outputs.ganglia import Ganglia, Options
from shipper.outputs.output import Receipt
from shipper.settings import Settings
from tests.lab.machine import free_port, wait_for
from tests.outputs.receivers import awkward_metrics, metric, running

CONFIG = """
globals {{ daemonize = no  setuid = no  mute = yes  deaf = no  allow_extra_data = yes }}
cluster {{ name = "test" }}
udp_recv_channel {{ bind = 127.0.0.1  port = {port} }}
tcp_accept_channel {{ bind = 127.0.0.1  port = {port} }}
"""


@pytest.fixture
def gmond(tmp_path):
    port = free_port()
    (tmp_path / "gmond.conf").write_text(CONFIG.format(port=port))

    def shown():
        with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as stream:
            tree = ElementTree.parse(stream)
        return [
            {"HOST": host.get("NAME"), "IP": host.get("IP")}
            | found.attrib
            | {extra.get("NAME"): extra.get("VAL") for extra in found.iter("EXTRA_ELEMENT")}
            for host in tree.iter("HOST")
            for found in host.iter("METRIC")
        ]

    def deliver(*documents, expected=None):
        assert not output.send(documents).refused
        wait_for(lambda: len(shown()) >= (expected or len(documents)), timeout_seconds=20)
        return shown()

    output = Ganglia(Options(port=port), Settings())
    with running("gmond", "--foreground", "--conf", tmp_path / "gmond.conf", port=port, folder=tmp_path):
        yield SimpleNamespace(deliver=deliver, output=output)


def test_a_value_arrives_under_its_own_host_with_its_metadata(gmond):
    ganglia = {"name": "Running", "machine": "s1@ap.example", "ip": "192.0.2.7", "type": "uint32"}
    ganglia |= {"title": "Jobs running", "desc": "Now", "units": "%", "group": "Schedd", "cluster": "c"}
    [shown] = gmond.deliver(metric("jobs", 7, {"state": "running"}, ganglia=ganglia))
    del shown["TN"]
    shown.pop("SOURCE", None)
    assert shown == {
        "HOST": "s1.ap.example",
        "IP": "192.0.2.7",
        "NAME": "Running",
        "VAL": "7",
        "TYPE": "uint32",
        "UNITS": "%",
        "TMAX": "120",
        "DMAX": "180",
        "SLOPE": "both",
        "TITLE": "Jobs running",
        "DESC": "Now",
        "GROUP": "Schedd",
        "CLUSTER": "c",
    }


def test_labels_fold_into_the_name_and_the_pool_is_the_default_host(gmond):
    [shown] = gmond.deliver(metric("jobs", 0.5, {"user": "al@example.org", "state": "idle"}, pool="cm:9618"))
    assert (shown["HOST"], shown["NAME"]) == ("cm", "jobs--state.idle--user.al@example.org")
    assert (shown["VAL"], shown["TYPE"]) == ("0.5", "double")


def test_a_name_with_spaces_stays_as_condor_gangliad_sends_it(gmond):
    name = "Idle Jobs in Pool (%)"
    assert gmond.deliver(metric(name, 1, ganglia={"name": name}))[0]["NAME"] == name


def test_a_metric_of_no_pool_belongs_to_the_sending_host(gmond):
    assert gmond.deliver(metric("lag", 1, pool=""))[0]["IP"] == "127.0.0.1"


def test_a_value_too_big_for_its_type_is_sent_as_a_double(gmond):
    [shown] = gmond.deliver(metric("bytes", 2**40, ganglia={"type": "int32"}))
    assert (shown["VAL"], shown["TYPE"]) == ("1099511627776", "double")


def test_awkward_series_stay_apart(gmond):
    documents = awkward_metrics()
    documents += [metric("awkward--k.x", len(documents)), metric("awkward", len(documents) + 1, {"k.a": "b"})]
    assert sorted(int(shown["VAL"]) for shown in gmond.deliver(*documents)) == list(range(len(documents)))


def test_text_cannot_break_the_xml(gmond):
    [shown] = gmond.deliver(metric("note", '"/><x a="é\n', ganglia={"title": "R&D", "machine": 'a"b'}))
    assert (shown["VAL"], shown["TITLE"]) == ("%22/%3E%3Cx a=%22%C3%A9%0A", "R%26D")
    assert shown["HOST"].startswith("a_b_")


def test_the_longest_of_everything_still_fits(gmond):
    long = "x" * 5000
    ganglia = dict.fromkeys(("title", "desc", "units", "group", "cluster", "machine", "ip"), long)
    first, second = gmond.deliver(*(metric(long + end, long, ganglia=ganglia) for end in "ab"))
    assert first["VAL"] == "x" * 597 + "..."
    assert first["CLUSTER"] == second["CLUSTER"] == "x" * 61 + "..."


def test_after_an_outage_only_living_values_are_sent_with_the_life_they_have_left(gmond):
    dead, living = metric("dead", 1, age_seconds=241), metric("living", 2, age_seconds=140)
    [shown] = gmond.deliver(dead, living, expected=1)
    assert shown["NAME"] == "living"
    assert 70 < int(shown["DMAX"]) <= 100


def test_an_absent_series_is_overwritten_with_a_zero_that_expires(gmond):
    gmond.deliver(metric("mean", 2))
    shown = gmond.deliver(metric("mean", None, absent=True), metric("other", 1))
    assert [(each["VAL"], each["DMAX"]) for each in shown if each["NAME"] == "mean"] == [("0", "1")]


def test_nan_is_refused(gmond):
    nan = metric("ratio", float("nan"))
    reason = "The metric has neither a finite value nor a text."
    assert gmond.output.send([nan]) == Receipt(refused=[(nan, reason)])


def test_a_closed_port_is_reported():
    with pytest.raises(OutputError, match=r"Connection refused. Check host and port in \[outputs.ganglia\]"):
        Ganglia(Options(port=free_port()), Settings()).send([metric("jobs", 1)])
