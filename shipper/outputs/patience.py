"""The connection of a command, which has no later cycle in which to ask a busy cluster again."""

import logging
from typing import Any

import tenacity

from shipper.outputs.connection import ClusterError, Connection

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60


def _is_busy(error: BaseException) -> bool:
    """A full queue or heap soon passes. The block on a full disk has the same status, and does not."""
    return isinstance(error, ClusterError) and error.status == 429 and error.type != "cluster_block_exception"


def _tell_once(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("Waiting for the cluster: %s", state.outcome.exception())


class PatientConnection(Connection):
    @tenacity.retry(
        retry=tenacity.retry_if_exception(_is_busy),
        wait=tenacity.wait_random_exponential(0.2, 10),
        stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
        before_sleep=_tell_once,
        reraise=True,
    )
    def request(self, *arguments: Any, **options: Any) -> Any:
        return super().request(*arguments, **options)
