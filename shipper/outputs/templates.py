"""Installs the index templates, however many agents of however many versions try at once.

A template is only ever created, under a name that holds its version and revision. The server lets one
creation of a name succeed, so the losers of a race look again. A newer template wins by its priority.
"""

import logging
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from shipper.classads.names import custom_name
from shipper.errors import OutputError
from shipper.outputs.connection import ClusterError, Connection
from shipper.outputs.indices import OWNER, index_pattern, name_patterns
from shipper.settings import Settings

__all__ = ["ensure", "in_force", "index_pattern", "shipped"]

log = logging.getLogger(__name__)

Json = dict[str, Any]

_PIN_MAPPINGS: Json = {
    "num": {"type": "double"},
    "str": {"type": "keyword", "ignore_above": 8191},
    "bool": {"type": "boolean"},
}
# These are in the site's component and not in ours, as auto_expand_replicas would defeat its replica count.
_SITE_DEFAULTS = {"template": {"settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"}}}
_MOST_ROUNDS = 100


class Template(NamedTuple):
    """An index template. Its settings and mappings are in a component, which its revisions share."""

    version: int
    revision: int  # counts the times that pins were added
    table: str
    kinds: tuple[str, ...]
    pins: frozenset[str]  # such as "num.taskid"

    def component(self, prefix: str) -> str:
        return f"{prefix}-{self.table}-v{self.version}"

    def name(self, prefix: str) -> str:
        return f"{self.component(prefix)}.{self.revision}"


@cache
def shipped() -> dict[str, Json]:
    """This release's component templates, by catalog table."""
    package = Path(__file__).parents[1]
    in_wheel = package / "index_templates"
    folder = in_wheel if in_wheel.is_dir() else package.parent / "index_templates"
    return {path.stem: orjson.loads(path.read_bytes()) for path in sorted(folder.iterdir())}


def ensure(connection: Connection, settings: Settings, kinds: Iterable[str] | None = None) -> None:
    """Install what is missing, for these kinds or for all. If nothing is, this is one request."""
    prefix = settings.prefix
    pins = {f"{group}.{custom_name(name)}" for name, group in settings.attributes.pin.items()}
    wanted = _first_revisions(frozenset(pins), kinds)
    try:
        for _ in range(_MOST_ROUNDS):
            installed = _installed(connection, prefix)
            missing = [template for own in wanted if (template := _next(own, installed))]
            if not missing:
                return
            _create(connection, f"/_component_template/{prefix}-site", _SITE_DEFAULTS)
            for template in missing:
                _install(connection, prefix, template)
    except ClusterError as error:
        if error.status != 403 or error.type == "cluster_block_exception":
            raise
        raise ClusterError(
            f"Cannot read or install the index templates for {prefix!r}. Run `condor-shipper setup` as an "
            f"administrator, with this configuration, and let this account read index templates. {error}",
            error.status,
            error.type,
            error.reason,
        ) from None
    raise OutputError(
        f"The template {missing[0].name(prefix)} exists, but is not condor-shipper's. "
        "Delete it and run `condor-shipper setup`, or choose another prefix."
    )


def in_force(connection: Connection, settings: Settings) -> dict[str, Template]:
    """The template that a new index of each kind would get."""
    return {kind: template for template in _installed(connection, settings.prefix) for kind in template.kinds}


def _first_revisions(pins: frozenset[str], kinds: Iterable[str] | None) -> list[Template]:
    templates = [
        Template(body["version"], 0, table, tuple(body["_meta"]["kinds"]), pins)
        for table, body in shipped().items()
    ]
    needed = set(kinds or ())
    return [template for template in templates if not needed or needed.intersection(template.kinds)]


def _installed(connection: Connection, prefix: str) -> list[Template]:
    """Oldest first."""
    only = {"filter_path": "index_templates.name,index_templates.index_template._meta"}
    try:
        reply = connection.request("GET", f"/_index_template/{prefix}-*", params=only)
    except ClusterError as error:
        if error.status == 404:
            return []
        raise
    metas = [entry.get("index_template", {}).get("_meta", {}) for entry in reply.get("index_templates", [])]
    return sorted(
        Template(
            meta["version"], meta["revision"], meta["table"], tuple(meta["kinds"]), frozenset(meta["pins"])
        )
        for meta in metas
        if (meta.get("managed_by"), meta.get("prefix")) == (OWNER, prefix)
    )


def _next(own: Template, installed: list[Template]) -> Template | None:
    """What to create so that the template in force is no older than ours and has every agent's pins."""
    earlier = [template for template in installed if template.table == own.table]
    pins = own.pins.union(*(template.pins for template in earlier))
    if not earlier or earlier[-1].version < own.version:
        return own._replace(pins=pins)
    newest = earlier[-1]
    return None if newest.pins == pins else newest._replace(revision=newest.revision + 1, pins=pins)


def _install(connection: Connection, prefix: str, template: Template) -> None:
    if template.revision == 0:
        _create(connection, f"/_component_template/{template.component(prefix)}", shipped()[template.table])
    body = {
        "index_patterns": [pattern for kind in template.kinds for pattern in name_patterns(prefix, kind)],
        # Patterns overlap if one prefix starts with another's index name. The longer prefix is the owner.
        "priority": len(prefix) * 10**7 + template.version * 10**4 + template.revision,
        "version": template.version,
        "composed_of": [template.component(prefix), f"{prefix}-site"],
        "template": {"mappings": _pin_mappings(template.pins)} if template.pins else {},
        "_meta": template._asdict() | {"pins": sorted(template.pins), "managed_by": OWNER, "prefix": prefix},
    }
    if _create(connection, f"/_index_template/{template.name(prefix)}", body):
        log.info("Installed the index template %s.", template.name(prefix))


def _pin_mappings(pins: Iterable[str]) -> Json:
    groups: Json = {}
    for pin in sorted(pins):
        group, _, name = pin.partition(".")
        groups.setdefault(group, {"properties": {}})["properties"][name] = _PIN_MAPPINGS[group]
    return {"properties": {"custom": {"properties": groups}}}


def _create(connection: Connection, path: str, body: Json) -> bool:
    """False if it was there already."""
    try:
        connection.request("PUT", path, body, params={"create": True})
    except ClusterError as error:
        if error.status == 400 and "already exists" in error.reason:
            return False
        raise
    return True
