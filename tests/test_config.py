from pathlib import Path

import pytest

from shipper import config
from shipper.errors import ConfigError
from tests.generate import configuration


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "DEFAULT_FILE", tmp_path / "absent" / "config.toml")

    def load(text="", **flags):
        (path := tmp_path / "config.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return config.load(path, **flags)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load, monkeypatch):
    text = 'prefix = "file"\n[spool]\nmax_megabytes = 7'
    assert (load().prefix, load(text).prefix) == ("htcondor", "file")
    monkeypatch.setenv("CONDOR_SHIPPER_PREFIX", "variable")
    monkeypatch.setenv("CONDOR_SHIPPER_SPOOL_MAX_MEGABYTES", "9")
    assert (load(text).prefix, load(text).spool.max_megabytes) == ("variable", 9)
    assert load(text, prefix="flag").prefix == "flag"


def test_a_list_may_be_one_text_and_a_variable_may_hold_commas(load, monkeypatch):
    assert load('url = "http://a:9200"\n[sources]\nhistory = "/h"').sources.history == (Path("/h"),)
    monkeypatch.setenv("CONDOR_SHIPPER_URL", "http://a:9200, http://b:9200")
    assert load().url == ("http://a:9200", "http://b:9200")


def test_only_a_source_on_the_command_line_turns_discovery_off(load):
    assert load('[sources]\nhistory = ["/h"]').sources.discover
    assert not load(sources__history=(Path("/h"),)).sources.discover


def test_a_file_saved_on_windows_is_read(load):
    assert load(b'\xef\xbb\xbfprefix = "site"\r\n\r\n[spool]\r\nmax_megabytes = 7\r\n').prefix == "site"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('prefx = "a"', "unknown key prefx. Did you mean prefix?"),
        ('URL = "a"', "unknown key URL. Did you mean url?"),
        (
            '[cluster]\nurl = "a"',
            "unknown key cluster.url. Did you mean url? It goes above the first [table].",
        ),
        ("[spool]\nmax-megabytes = 5", "unknown key spool.max-megabytes. Did you mean spool.max_megabytes?"),
        ("zzz = 1", "unknown key zzz. Remove it; docs/configuration.md lists the keys."),
        ('[spool]\nmax_megabytes = "5 GB"', "spool.max_megabytes: expected a number, got text in quotes"),
        ("[sources]\nhistory = [5]", "sources.history: expected a path in quotes"),
        ("spool = 5", "spool: expected a table, got a whole number"),
        ('prefix = "My Pool"', "prefix: use lower-case letters, digits, and _ . - after the first"),
        ('[attributes.pin]\nTaskId = "int"', "attributes.pin: 'int' is not one of bool, num, str"),
    ],
)
def test_a_mistake_is_told_in_one_line_with_the_file_the_key_and_the_fix(load, tmp_path, text, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert str(raised.value) == f"{tmp_path}/config.toml: {message}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prefix = “a”", "not TOML.*line 1.*straight quotes"),
        ('prefix = "a"'.encode("utf-16"), "Save it as UTF-8"),
        (
            'state_dir = "~no-such-user/state"',
            "state_dir: that home directory is unknown",
        ),
        ('sources.history = "$(SPOOL)/history"', "sources.history: a path cannot hold"),
        ('sources.event_log = "/home/*/job.log"', "sources.event_log: a path cannot hold"),
        ('timezone = "Mars/Olympus"', "'Mars/Olympus' is unknown"),
        ('url = "https://bob:hunter2@example.org"', "must not hold a user or password"),
        ('[sources]\nsince = "last week"', "'last week' is neither a date"),
        ("[cluster]\n[cluster]", r"line 2.*each \[table\] once"),
        ("[cluster]\nverify_certificate = False", "line 2.*true or false"),
        ('attributes.drop = "Args, Arguments"', "'Args, Arguments' .* is not the name of one attribute"),
        ('attributes.drop = ["Args Arguments"]', "'Args Arguments' .* is not the name of one attribute"),
        ('attributes.drop = ["+Patient"]', r"'\+Patient' .* is not the name of one attribute"),
        ('attributes.pseudonymise = "MY.Owner"', "'MY.Owner' .* is not the name of one attribute"),
        ('attributes.pin."custom.str.site" = "str"', "'custom.str.site' .* is not the name of one attribute"),
        ('[attributes.derive]\nA = "1"\ndrop = "Args"', r"drop is a setting. It goes in \[attributes\]"),
    ],
)
def test_other_mistakes_name_the_file_and_their_cause(load, text, message):
    with pytest.raises(ConfigError, match=f"config.toml: .*{message}"):
        load(text)


def test_a_bad_variable_is_named(load, monkeypatch):
    monkeypatch.setenv("CONDOR_SHIPPER_SOURCES_DISCOVER", "perhaps")
    with pytest.raises(
        ConfigError, match=r"^CONDOR_SHIPPER_SOURCES_DISCOVER: sources.discover: expected true"
    ):
        load()


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("CONDOR_SHIPPER_USERNAME", "CONDOR_SHIPPER_CLUSTER_USERNAME"),
        ("CONDOR_SHIPPER_PASSWORD_FILE", "CONDOR_SHIPPER_CLUSTER_PASSWORD_FILE"),
        ("CONDOR_SHIPPER_ATTRIBUTES_PSEUDONYMIZE", "CONDOR_SHIPPER_ATTRIBUTES_PSEUDONYMISE"),
        ("condor_shipper_url", "CONDOR_SHIPPER_URL"),
    ],
)
def test_a_misspelt_variable_is_refused(load, monkeypatch, variable, meant):
    monkeypatch.setenv(variable, "x")
    with pytest.raises(ConfigError, match=f"^unknown variable {variable}. Did you mean {meant}"):
        load()


def test_secrets_and_the_variables_of_a_kubernetes_service_are_not_refused(load, monkeypatch):
    for name in ("PASSWORD", "API_KEY", "TOKEN", "PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_9118_TCP"):
        monkeypatch.setenv(f"CONDOR_SHIPPER_{name}", "x")
    assert load().prefix == "htcondor"


@pytest.mark.parametrize(
    ("since", "seconds"),
    [('"2026-01-01"', 1767222000), ("2026-01-01", 1767222000), ('"2026-01-01T00:00Z"', 1767225600)],
)
def test_since_is_in_the_configured_zone(load, since, seconds):
    assert config.since_seconds(load(f'timezone = "Europe/Paris"\n[sources]\nsince = {since}')) == seconds


def test_the_reference_in_the_docs_is_up_to_date():
    assert configuration.PAGE.read_text(encoding="utf-8") == configuration.page(), (
        "python -m tests.generate.configuration"
    )


def test_a_user_with_no_home_gets_the_systems_state_directory(load, monkeypatch):
    for variable in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    for function in ("getuid", "geteuid"):
        monkeypatch.setattr(f"os.{function}", lambda: 54321)
    assert load("").state_dir == Path("/var/lib/condor-shipper")
