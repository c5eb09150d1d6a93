"""Finds a `since` that leaves out nothing that condor_adstash has yet to ship.

Its checkpoint names a job, and the history is not in order of time. So the bound is the earliest time of
what follows that job in the files, and of the finished jobs that have still to leave the queue.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from shipper.adstash.knobs import is_on
from shipper.errors import InputError, ShipperError
from shipper.records import Document
from shipper.settings import Settings
from shipper.sources import files, htcondor_config, rotation, worker

_MARGIN_SECONDS = 3600
_QUEUE_SECONDS = 120
# A job that is removed later keeps the CompletionDate of an earlier run, and is dated by it.
_FINISHED = "JobStatus == 3 || JobStatus == 4 || CompletionDate > 0"


class NoBoundError(ShipperError):
    """Only shipping everything is safe."""


def safe_since_seconds(path: Path, knobs: Mapping[str, str], condor: Mapping[str, str]) -> float:
    if knobs.get("INTERFACE", "").lower() == "null":
        raise NoBoundError(
            "condor_adstash's interface is null, which moves the checkpoint and stores nothing"
        )
    places, schedd = _read(path), htcondor_config.schedd_name(condor)
    if not isinstance(job := places.get(schedd), dict) or not {"ClusterId", "ProcId"} <= job.keys():
        raise NoBoundError(f"{path} has no place for the schedd {schedd}")
    # These files are in order of time.
    others = [
        ("SCHEDD_JOB_EPOCH_HISTORY", f"Job Epoch {schedd}", "EnteredCurrentStatus"),
        ("SCHEDD_TRANSFER_EPOCH_HISTORY", f"Transfer Epoch {schedd}", "EpochWriteDate"),
    ]
    if "STARTD" in htcondor_config.daemons(condor):
        others.append(("STARTD_HISTORY", condor.get("FULL_HOSTNAME", ""), "EnteredCurrentStatus"))
    bounds = [time.time()]
    for knob, key, attribute in others:
        place = places.get(key)
        if isinstance(place, dict) and isinstance(seconds := place.get(attribute), int):
            bounds.append(seconds)
        elif is_on(knobs, knob):
            raise NoBoundError(f"{path} has no place for {knob.lower().replace('_', ' ')}")
    # The queue first: a job that leaves it meanwhile is then in the files.
    bounds += _waiting_in_queue(condor)
    bounds += _following(job, Path(htcondor_config.value(condor, "SCHEDD", "HISTORY")), schedd)
    return min(bounds) - _MARGIN_SECONDS


def _read(path: Path) -> dict[str, Any]:
    try:
        places = orjson.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise NoBoundError(f"there is no checkpoint at {path}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Run this as root, or give --checkpoint.") from None
    except ValueError:
        places = None
    if not isinstance(places, dict):
        raise InputError(f"{path} is not condor_adstash's checkpoint, which is one JSON object.")
    return places


def _following(job: Mapping[str, Any], history: Path, schedd: str) -> list[float]:
    """The earliest time in each file, from the checkpoint's job on."""
    wanted, earliest = (job["ClusterId"], job["ProcId"]), []
    listed = rotation.family(history) if history.name else []
    for path, _ in reversed(listed):
        times: list[float] = []
        found = False
        for record in files.documents_of([path], Settings(schedd=schedd)):
            if isinstance(record, Document):
                fields = record.fields()
                if not found and (fields.get("ClusterId"), fields.get("ProcId")) == wanted:
                    times, found = [], True
                elif not record.index.endswith("undated"):  # `since` never leaves those out
                    times.append(record.seconds)
        earliest += sorted(times)[:1]
        if found:
            if [path for path, _ in rotation.family(history)] != [path for path, _ in listed]:
                return _following(job, history, schedd)  # rotated meanwhile
            return earliest
    raise NoBoundError(
        f"job {wanted[0]}.{wanted[1]}, the last that condor_adstash shipped, is no longer in {history} or "
        "its backups. Jobs that were rotated away after it are in neither index"
    )


def _waiting_in_queue(condor: Mapping[str, str]) -> list[float]:
    try:
        address_file = condor.get("SCHEDD_ADDRESS_FILE", "")
        times: list[float] = worker.call(_finished_times, address_file, timeout_seconds=_QUEUE_SECONDS)
    except ShipperError as error:
        raise NoBoundError(f"the schedd cannot be asked for finished jobs in its queue ({error})") from None
    return times


def _finished_times(address_file: str) -> list[float]:
    import classad2
    import htcondor2

    address = Path(address_file).read_text().partition("\n")[0]
    schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": address, "CondorVersion": ""}))
    names = ["CompletionDate", "EnteredCurrentStatus"]
    values = (ad.get(name) for ad in schedd.query(_FINISHED, names) for name in names)
    return sorted(float(value) for value in values if type(value) is int and value > 0)[:1]
