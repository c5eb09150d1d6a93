"""Runs the polled sources once in each interval, in a thread that only waits for a child process."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from shipper.documents.metrics import interval_start
from shipper.errors import ShipperError
from shipper.records import Document
from shipper.settings import Settings
from shipper.sources import polls, pools
from shipper.sources.polls import ActivityPoll, Emit, Poll
from shipper.sources.worker import Worker

log = logging.getLogger(__name__)

_STOP_SECONDS = 0.9
_LISTING_SECONDS, _LISTING_RETRY_SECONDS = 1800, 300


class Poller:
    def __init__(self, settings: Settings, condor: Mapping[str, str], schedd: str, emit: Emit) -> None:
        self._interval_seconds = settings.pool.interval_seconds
        self._settings, self._condor, self._schedd, self._emit = settings, condor, schedd, emit
        self._next_listing_seconds = 0 if pools.are_listed(settings, condor) else math.inf
        self._all = polls.find(settings, condor, schedd)
        self._activity = {
            poll.kind: poll for poll in self._all if not poll.off and isinstance(poll, ActivityPoll)
        }
        self._worker = Worker()
        self._thread = threading.Thread(target=self._run, name="poller", daemon=True)
        self._apart: dict[str, tuple[threading.Thread, Worker]] = {}
        self._wake = threading.Event()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        self._worker.interrupt()
        self._wake.set()
        running = [(self._thread, self._worker), *self._apart.values()]
        for _, worker in running:
            worker.interrupt()
        for thread, _ in running:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def once(self) -> None:
        """In place of `start`. With no interval to count them in, jobs and events are not observed."""
        seconds, self._activity = time.time(), {}
        with self._worker as worker:
            for poll in self._queries(worker):
                poll.run(worker, self._emit, seconds)

    def observe(self, documents: Iterable[Document]) -> None:
        for document in documents:
            if poll := self._activity.get(document.kind):
                poll.inbox.add(document)
        if any(poll.inbox.is_full for poll in self._activity.values()):
            self._wake.set()

    def status(self) -> list[dict[str, Any]]:
        return [
            {
                "name": poll.name,
                "off": poll.off,
                "error": poll.error,
                "last_success_seconds": poll.last_success_seconds,
            }
            for poll in self._all
        ]

    def _run(self) -> None:
        with self._worker as worker:
            current = None
            while not worker.interrupted:
                start = interval_start(time.time(), self._interval_seconds)
                if start != current:
                    if current is not None:
                        for activity in self._activity.values():
                            self._poll(activity, worker, current)
                    current = start
                    for poll in self._queries(worker):
                        self._dispatch(poll, worker, start)
                for activity in self._activity.values():
                    if activity.inbox.is_full:
                        activity.catch_up(worker)
                self._wake.wait(min(start - time.time(), 0) + self._interval_seconds)
                self._wake.clear()

    def _queries(self, worker: Worker) -> list[Poll]:
        if time.monotonic() >= self._next_listing_seconds:
            try:
                self._list_pools(worker)
            except ShipperError as error:
                self._next_listing_seconds = time.monotonic() + _LISTING_RETRY_SECONDS
                log.warning("The pools to report stay as they were: %s.", error)
        return [poll for poll in self._all if not poll.off and not isinstance(poll, ActivityPoll)]

    def _list_pools(self, worker: Worker) -> None:
        condor = polls.with_listed_pools(self._settings, self._condor, worker)
        # The pools come last, and there is always one, if only to say why it is off.
        listed = polls.of_pools(self._settings, condor, self._all[-1].orders.definitions, self._schedd)
        known = {(poll.name, *poll.orders.addresses): poll for poll in self._all}
        self._all = [poll for poll in self._all if poll.orders.schedd] + [
            known.get((poll.name, *poll.orders.addresses), poll) for poll in listed
        ]
        self._next_listing_seconds = time.monotonic() + _LISTING_SECONDS

    def _dispatch(self, poll: Poll, worker: Worker, seconds: float) -> None:
        """Sources share one child to save memory. One that was slow gets its own, and holds up no other."""
        if poll.name in self._apart and self._apart[poll.name][0].is_alive():
            return
        if poll.took_seconds < self._interval_seconds / 4 or worker.interrupted:
            self._poll(poll, worker, seconds)
            return

        def run_apart() -> None:
            with own:
                self._poll(poll, own, seconds)

        own, thread = Worker(), threading.Thread(target=run_apart, name=poll.name, daemon=True)
        self._apart = self._apart | {poll.name: (thread, own)}
        if not worker.interrupted:
            thread.start()

    def _poll(self, poll: Poll, worker: Worker, seconds: float) -> None:
        try:
            poll.run(worker, self._emit, seconds)
        except Exception as error:  # such as a full disk under the spool: the next cycle must still come
            poll.error = str(error)
            log.exception("A cycle over %s failed.", poll.name)
