"""Turns condor_adstash's settings into ours. No password, and no value that may hold one, is passed on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from shipper.errors import ConfigError
from shipper.settings.urls import parse_url

_PREFIXES = ("htcondor", "condor-shipper", "shipped")
_DEFAULT_TIMEOUTS = ("120", "240")
_ON_EACH_HOST = "the agent reads its own host's files, so install it on each of them"
_PROJECTION = "the agent ships every attribute but secrets. Name any to withhold in attributes.drop"
# The default of each, and what takes its place.
_NO_EQUIVALENT = {
    "SAMPLE_INTERVAL": ("1200", "records are shipped as they are written"),
    "NUM_THREADS": ("1", "there is nothing to tune"),
    "SE_BUNCH_SIZE": ("250", "the agent sizes its own requests"),
    "DEBUG": ("D_ALWAYS", "the agent logs to the journal"),
    "READ_SCHEDDS": ("*", _ON_EACH_HOST),
    "READ_STARTDS": ("*", _ON_EACH_HOST),
    "SCHEDD_HISTORY_MAX_ADS": ("10000", "no record is skipped"),
    "STARTD_HISTORY_MAX_ADS": ("10000", "no record is skipped"),
    "SCHEDD_HISTORY_TIMEOUT": ("240", "history is read from files"),
    "STARTD_HISTORY_TIMEOUT": ("240", "history is read from files"),
    "SCHEDD_HISTORY_PROJECTION": ("", _PROJECTION),
    "STARTD_HISTORY_PROJECTION": ("", _PROJECTION),
    "AD_FILE": ("", "give that file to `condor-shipper ship`"),
    "CUSTOM_FIELD_PROPERTIES": ("", "name the site's attributes in attributes.pin"),
    "CUSTOM_INDEX_SETTINGS": ("", "put them in the site's component template (docs/indices.md)"),
    "ARGS": ("", "flags are not read. Give any that matter as variables, and run this again"),
    "ENVIRONMENT": ("", "it is not read. Export any variables that matter, and run this again"),
}
_UNDERSTOOD = re.compile(
    r"SE_(HOST|URL_PREFIX|USERNAME|PASSWORD(_FILE)?|USE_HTTPS|CA_CERTS|TIMEOUT|INDEX_NAME|LOG_MAPPINGS)"
    r"|INTERFACE|JSON_DIR|CHECKPOINT_FILE|LOG|STANDALONE|READ_POOLS|CUSTOM_IGNORE_ATTRS|\w+_HISTORY"
)


def read(name: str, condor: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """By the rest of their names. ES_ is an old spelling: it wins in the files, and loses in variables."""
    knobs: dict[str, str] = {}
    for source, old_wins in ((condor, True), (environment, False)):
        given = {
            key.removeprefix(f"{name}_"): value.strip()
            for key, value in source.items()
            if key.startswith(f"{name}_") and value.strip()
        }
        for key in sorted(given, key=lambda key: (key.startswith("ES_") or key == "CA_CERTS") == old_wins):
            knobs[re.sub("^ES_|^(?=CA_CERTS)", "SE_", key)] = given[key]
    return knobs


def is_on(knobs: Mapping[str, str], key: str) -> bool:
    return knobs.get(key, "").lower() in ("true", "yes", "1")


def translate(name: str, knobs: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Our settings by dotted key, and what the administrator should know."""
    settings: dict[str, Any] = {}
    if knobs.get("INTERFACE", "").lower() in ("jsonfile", "null"):
        notes = ["With no url, the agent writes JSON lines in its state directory, or in [outputs.files]."]
    else:
        notes = list(_cluster(name, knobs, settings))
    if ignored := knobs.get("CUSTOM_IGNORE_ATTRS"):
        settings["attributes.drop"] = ignored.replace(",", " ").split()
    if not any(is_on(knobs, key) for key in knobs if key.endswith("_HISTORY")):
        notes.append(f"No {name}_*_HISTORY is on here. If it runs elsewhere or by flags, check url.")
    if is_on(knobs, "STARTD_HISTORY"):
        notes.append("For startd history, install the agent on each execute point.")
    for key, value in sorted(knobs.items()):
        default, instead = _NO_EQUIVALENT.get(key, ("", ""))
        if value != default and not _UNDERSTOOD.fullmatch(key):
            notes.append(f"{name}_{key} has no equivalent{instead and ': '}{instead}.")
    return settings, notes


def _cluster(name: str, knobs: Mapping[str, str], settings: dict[str, Any]) -> Iterator[str]:
    host = knobs.get("SE_HOST", "localhost")
    if "://" not in host:
        scheme = "https" if is_on(knobs, "SE_USE_HTTPS") else "http"
        host = f"{scheme}://{host}{'' if ':' in host else ':9200'}"
    url = parse_url(f"{host}/{knobs.get('SE_URL_PREFIX', '').strip('/')}", f"{name}_SE_HOST")
    index = knobs.get("SE_INDEX_NAME", "htcondor-000001")
    settings["url"], settings["prefix"] = url.text, _prefix_apart_from(index)
    yield f"condor_adstash's index is left alone. Ours are named {settings['prefix']}-<kind>-<date>."
    if settings["prefix"] != _PREFIXES[0]:
        yield "That is not the default prefix, so put it in the roles too (docs/security.md)."
    if authorities := knobs.get("SE_CA_CERTS"):
        settings["cluster.ca_file"] = authorities
    if (timeout := knobs.get("SE_TIMEOUT")) and timeout not in _DEFAULT_TIMEOUTS:
        if not timeout.isdecimal():
            raise ConfigError(f"{name}_SE_TIMEOUT must be a whole number of seconds.")
        settings["cluster.timeout_seconds"] = int(timeout)
    if username := knobs.get("SE_USERNAME"):
        settings["cluster.username"], settings["cluster.password_file"] = username, "password"
        where = f"the first line of the file that {name}_SE_PASSWORD_FILE names"
        where = where if "SE_PASSWORD_FILE" in knobs and "SE_PASSWORD" not in knobs else "the password"
        yield f"Put {where} in /etc/condor-shipper/credentials/password."
        if not (url.tls or url.loopback):
            yield (
                "The agent will not send a password to another host in clear. "
                "Use https://, or set cluster.allow_cleartext_credentials = true."
            )


def _prefix_apart_from(index: str) -> str:
    """A pattern such as htcondor-*, in a dashboard or a lifecycle policy, must not take in our indices."""
    stem = index.lower().partition("-")[0]
    return next(
        (prefix for prefix in _PREFIXES if not prefix.startswith(stem) and not stem.startswith(prefix)),
        _PREFIXES[-1],
    )
