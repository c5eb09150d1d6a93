import pytest

from shipper.documents.site_rules import SiteRules
from shipper.settings.attributes import Attributes
from tests.formats.log_reader import log, pick, read

AUDIT = log(
    "Command=ACT_ON_JOBS, peer=<10.0.0.1:4000>",
    "AuthMethod=SSL, AuthId=/CN=bob, CondorId=bob@x",
    'Remove by constraint Owner == "alice"',
    'Set Attribute for job 1.0, Iwd = "/scratch/bob"',
    "Set Attribute for job 1.0, Budget = 12345",
    "Received proxy for job 1.0",
    "proxy email: bob@x",
    header="(pid:7) (cid:1) ",
)


@pytest.fixture
def pseudonymise(tmp_path):
    (tmp_path / "key").write_text("0123456789abcdef")
    return lambda *names: Attributes(pseudonymise=names, pseudonym_key_file=tmp_path / "key")


@pytest.mark.parametrize("attribute", ["Owner", "User"])
@pytest.mark.parametrize("name", ["AuditLog", "MatchLog", "SchedLog", "ShadowLog"])
def test_no_sample_log_names_a_hidden_user(samples, pseudonymise, name, attribute):
    for rules in (pseudonymise(attribute), Attributes(drop=(attribute,))):
        text = str(read((samples / "log" / name).read_bytes(), name, rules=rules))
        assert "Message" in text
        assert "bob" not in text
        assert "alice" not in text


def test_an_audited_user_has_the_pseudonym_that_their_jobs_have(pseudonymise):
    rules = pseudonymise("Owner")
    documents = read(AUDIT, "AuditLog", rules=rules)
    assert set(pick(documents, "Owner")) == {(SiteRules(rules).pseudonym("bob"),)}
    assert pick(documents, "Message", "Constraint", "Value") == [
        ("Remove by constraint ***", 'Owner == "***"', None),
        ("Set Attribute for job 1.0, Iwd = ***", None, '"***"'),
        ("Set Attribute for job 1.0, Budget = 12345", None, "12345"),
        ("Received proxy for job 1.0 ***", None, None),
    ]


def test_an_edit_does_not_show_the_value_of_a_dropped_attribute():
    documents = read(AUDIT, "AuditLog", rules=Attributes(drop=("budget", "Peer")))
    assert pick(documents[2:3], "Message", "Value", "Peer", "User") == [
        ("Set Attribute for job 1.0, Budget = ***", "***", None, "bob@x")
    ]


def test_a_hidden_field_is_hidden_in_the_message_too(pseudonymise):
    rules = pseudonymise("Submitter")
    (fields,) = read(log("      Rejected 1.0 bob@x <1.2.3.4:5>: no match found"), "MatchLog", rules=rules)
    assert (
        fields["Message"] == f"Rejected 1.0 {SiteRules(rules).pseudonym('bob@x')} <1.2.3.4:5>: no match found"
    )


def test_secrets_are_masked_on_every_line_of_a_message():
    text = log("Env = A=1\nB=hunter2", 'Failed with this ad:\nClaimId = "hunter2"\nCpus = 1')
    assert pick(read(text, every_line=True), "Message") == [
        ("Env = ***",),
        ("Failed with this ad:\nClaimId = ***\nCpus = 1",),
    ]
