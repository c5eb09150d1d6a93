import pytest

from shipper import config
from shipper.adstash import checkpoint, knobs


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ({"SE_HOST": "es.example"}, "http://es.example:9200"),
        ({"SE_HOST": "es.example:443", "SE_USE_HTTPS": "True"}, "https://es.example:443"),
        ({"SE_HOST": "es.example", "SE_URL_PREFIX": "/os/"}, "http://es.example:9200/os"),
        ({"SE_HOST": "es.example", "INTERFACE": "JsonFile"}, None),
    ],
)
def test_the_url_is_the_one_that_adstash_uses(given, url):
    assert knobs.translate("ADSTASH", given)[0].get("url") == url


@pytest.mark.parametrize(
    ("index", "prefix"),
    [
        ("htcondor-000001", "condor-shipper"),
        ("htcondor", "condor-shipper"),
        ("htcondor-jobs-2027.01", "condor-shipper"),
        ("osg-schedd-write", "htcondor"),
    ],
)
def test_a_pattern_for_adstashs_index_does_not_take_in_ours(index, prefix):
    assert knobs.translate("ADSTASH", {"SE_INDEX_NAME": index})[0]["prefix"] == prefix


def test_variables_win_and_the_old_spelling_wins_only_in_the_files():
    both = {"ADSTASH_SE_HOST": "new", "ADSTASH_ES_HOST": "old"}
    assert knobs.read("ADSTASH", both, {}) == {"SE_HOST": "old"}
    assert knobs.read("ADSTASH", {}, both) == {"SE_HOST": "new"}
    assert knobs.read("ADSTASH", both, {"ADSTASH_ES_HOST": "variable"}) == {"SE_HOST": "variable"}


def test_the_file_loads_names_what_has_no_equivalent_and_holds_no_password(shipper, tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")
    (tmp_path / "condor_config").write_text(
        f'LOG = {tmp_path}\nADSTASH_SE_HOST = es.example\nADSTASH_SE_USERNAME = o"brien\\x\n'
        f"ADSTASH_SE_PASSWORD_FILE = {tmp_path}/secret\nADSTASH_SE_TIMEOUT = 30\nADSTASH_SE_BUNCH_SIZE = 5\n"
        'ADSTASH_ENVIRONMENT = "ADSTASH_SE_PASSWORD=hunter2"\nADSTASH_SE_CA_CERTS = /etc/ca.pem\n'
    )
    output = tmp_path / "config.toml"
    output.write_text("# the example\n[cluster]\n")
    env = {"CONDOR_CONFIG": tmp_path / "condor_config", "ADSTASH_ES_PASSWORD": "hunter2"}
    result = shipper("from-adstash", "--output", output, env=env)

    settings = config.load(output)
    assert (settings.url, settings.sources.since) == (("http://es.example:9200",), None)
    assert (settings.cluster.username, settings.cluster.timeout_seconds) == ('o"brien\\x', 30)
    assert (str(settings.cluster.ca_file), settings.cluster.allow_cleartext_credentials) == (
        "/etc/ca.pem",
        False,
    )
    assert "hunter2" not in output.read_text() + result.stdout + result.stderr
    lacking = [line.split()[0] for line in result.stderr.splitlines() if "has no equivalent" in line]
    assert lacking == ["ADSTASH_ENVIRONMENT", "ADSTASH_SE_BUNCH_SIZE"]
    assert "there is no checkpoint at" in result.stderr
    assert "holds settings already" in shipper("from-adstash", "--output", output, env=env, expect=2).stderr


def test_a_password_in_the_host_is_refused_and_not_repeated(shipper):
    result = shipper("from-adstash", env={"ADSTASH_SE_HOST": "al:hunter2@es.example:9200"}, expect=2)
    assert "ADSTASH_SE_HOST must not hold a user or password" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_the_checkpoint_of_a_dry_run_bounds_nothing(tmp_path):
    with pytest.raises(checkpoint.NoBoundError, match="stores nothing"):
        checkpoint.safe_since_seconds(tmp_path / "checkpoint.json", {"INTERFACE": "Null"}, {})
