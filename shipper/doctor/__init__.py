"""Checks all that the agent depends on, and changes nothing."""

from collections.abc import Iterator

from shipper.doctor import agents, cluster, daemons, files
from shipper.doctor.finding import Finding, from_error
from shipper.errors import ShipperError
from shipper.settings import Settings
from shipper.sources import discovery, htcondor_config, worker

_FILES_SECONDS = 30


def examine(settings: Settings) -> Iterator[Finding]:
    try:
        condor = discovery.read_htcondor(settings)
    except ShipperError as error:
        fix = "Correct it, or let this user read it. `condor_config_val -config` lists its files."
        yield Finding("htcondor", "problem", str(error), fix)
        condor = None
    schedd = settings.schedd or htcondor_config.schedd_name(condor or {})
    yield from agents.check_settings(settings)
    yield from agents.check_state(settings.state_dir)
    if condor is not None:
        try:
            # In a child, because a file system that has stopped answering would hold us for ever.
            with worker.Worker() as child:
                yield from child.stream(files.check, settings, condor, timeout_seconds=_FILES_SECONDS)
        except worker.WorkerError as error:
            fix = "Check the file systems that HTCondor's files are on."
            yield Finding("files", "problem", f"The files could not be examined: {error}.", fix)
        except ShipperError as error:
            yield from_error("files", error)
        yield from agents.check_processes(settings, condor)
        yield from daemons.check(settings, condor, schedd)
    yield from cluster.check(settings, schedd)
