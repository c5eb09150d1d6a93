"""A transfer record of the epoch history as documents, one for each attempt at each file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from shipper.classads.values import Value
from shipper.documents import catalog
from shipper.documents.fields import Placer
from shipper.documents.jobs import label_host
from shipper.documents.places import END_OF_DATES_SECONDS, TOP
from shipper.records import Document, digest, document

_MAX_ATTEMPTS = 100
# The record's TransferClass repeats Direction, and would hide each file's, which is a code.
_EXPANDED = ("pluginresultlist", "plugininvocations", "transferclass")
_NESTED = ("developerdata", "transfererrordata")  # their members become attributes
# A plugin may be the user's own, so it has no say in whose transfer this is.
_OF_THE_JOB = frozenset({"clusterid", "procid", "globaljobid", "owner", "remotehost", "lastremotehost"})
_CATALOGUED = frozenset(
    field.name.lower() for field in catalog.fields("transfers") if "derived" not in field.flags
)
# Pelican's DeveloperData numbers these by attempt.
_OF_ONE_ATTEMPT = re.compile(r"(\D+)(\d{1,3})")
_URL = re.compile(r"(?:[^:/+]*\+)?(?P<protocol>[A-Za-z][\w.-]*)://(?:[^/]*@)?(?P<host>[^/?#]*)")


def transfer_documents(
    placer: Placer, direction: str, record: Mapping[str, Value], text: str, schedd: str
) -> Iterator[Document]:
    context = _lower(record)
    results = [
        {key: value for key, value in _lower(result).items() if key not in _NESTED or not placer.hides(key)}
        for name, listed in context.items()
        if name.endswith("pluginresultlist") and isinstance(listed, list)
        for result in listed
        if isinstance(result, dict)
    ]
    if results:
        context = {name: value for name, value in context.items() if not name.endswith(_EXPANDED)}
    identity = digest(text)
    attempts = (attempt for result in results or [{}] for attempt in _attempts(result))
    for number, (attributes, derived) in enumerate(attempts):
        own = {name: value for name, value in attributes.items() if name not in _OF_THE_JOB}
        ad = placer.evaluate(placer.sort(own | context))
        fields = ad[TOP]
        written, global_id = placer.value(ad, "epochwritedate"), placer.value(ad, "globaljobid")
        seconds = written if isinstance(written, int) and 0 < written < END_OF_DATES_SECONDS else 0
        name = global_id.partition("#")[0] if isinstance(global_id, str) else schedd
        fields |= {"RecordTime": seconds, "ScheddName": name, "Direction": direction.lower()}
        placer.add_derived(ad, derived)
        label_host(fields)
        yield document("transfers", digest(f"{name}\n{identity}\n{number}"), seconds, placer.finish(ad))


def _attempts(said: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each attempt at one file, the plugin's own attributes and the derived ones."""
    details, errors = _lower(said.pop("developerdata", None)), said.pop("transfererrordata", None)
    count = details.get("attempts")
    count = min(max(count, 1), _MAX_ATTEMPTS) if isinstance(count, int) else 1
    numbered = [
        (found, value) for name, value in details.items() if (found := _OF_ONE_ATTEMPT.fullmatch(name))
    ]
    url = _URL.match(str(said.get("transferurl")))
    for number in range(count):
        final = number == count - 1
        this = {found[1]: value for found, value in numbered if int(found[2]) == number}
        whole = said if final else {}  # the totals describe the last attempt
        error = _lower(errors[number]) if isinstance(errors, list) and number < len(errors) else {}
        success = whole.get("transfersuccess") if final else False
        derived = {
            "Protocol": said.get("transferprotocol") or (url and url["protocol"]),
            "Endpoint": this.get("endpoint") or said.get("transferhostname") or (url and url["host"]) or None,
            "Url": said.get("transferurl"),
            "FileName": said.get("transferfilename"),
            "Bytes": this.get(
                "transferfilebytes", whole.get("transfertotalbytes", whole.get("transferfilebytes"))
            ),
            "DurationSeconds": this.get("transfertime", _duration_seconds(whole)),
            "Success": success,
            "Error": None if success else this.get("transfererror") or whole.get("transfererror"),
            "ErrorType": None if success else error.get("errortype"),
            "Attempt": number + 1,
            "Attempts": count,
            "Final": final,
        }
        nested = (details if final else {}) | this | _lower(error.get("developerdata")) | error
        yield {name: value for name, value in nested.items() if name in _CATALOGUED} | whole, derived


def _lower(ad: Any) -> dict[str, Any]:
    return {name.lower(): value for name, value in ad.items()} if isinstance(ad, dict) else {}


def _duration_seconds(result: dict[str, Any]) -> float | None:
    start, end = result.get("transferstarttime"), result.get("transferendtime")
    return (
        end - start
        if isinstance(start, int | float) and isinstance(end, int | float) and end >= start > 0
        else None
    )
