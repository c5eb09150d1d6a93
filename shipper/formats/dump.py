"""What `condor_history`, `condor_q` and `condor_status` print with `-long`, and per-job history files."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from shipper.classads.lines import join_strings, last_of_each_name, parse_lines, split_line
from shipper.classads.values import Value
from shipper.documents.jobs import is_finished, job_document, slot_run_document
from shipper.documents.places import Ad
from shipper.documents.pool import Snapshots
from shipper.formats.ads import STARTS_WITH_AD, AdConverter, text_of
from shipper.formats.epoch_history import EpochConverter
from shipper.formats.format import Format, Head, Origin
from shipper.records import Document, Rejected, digest
from shipper.settings import Settings

_HEAD_BYTES = 65536
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_HEADING = re.compile(r"^-- .*", re.MULTILINE)  # condor_q names each schedd
_MARKS_OF_AN_AD = ("clusterid", "procid", "globaljobid", "mytype", "name", "machine")


def ad_texts(text: str) -> list[str]:
    return [ad for part in _BLANK_LINE.split(_HEADING.sub("", text)) if (ad := part.strip())]


def is_ad(attributes: Mapping[str, object]) -> bool:
    """HTCondor's configuration and submit files are `name = value` too, but have none of these."""
    types = {name.lower(): type(value) for name, value in attributes.items()}
    cluster, proc, global_id, my_type, name, machine = map(types.get, _MARKS_OF_AN_AD)
    return cluster is proc is int or str in (global_id, my_type) or name is machine is str


class DumpConverter(AdConverter):
    def __init__(self, origin: Origin, settings: Settings) -> None:
        super().__init__(origin, settings)
        self._snapshots = Snapshots(settings.attributes)
        self._epochs = EpochConverter(origin, settings)

    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        records = [self._ad(text) for text in ad_texts(text_of(block))]
        return [*chain.from_iterable(records)]

    def _ad(self, text: str) -> Iterator[Document | Rejected]:
        if (ad := self.placer.read_regular(text)) is not None:
            return self.documents(ad, text, "")
        # Older schedds write a cluster's attributes and then the job's, and starters append updates.
        lines = join_strings(text.split("\n"))
        named = [((split_line(line) or (line,))[0].lower(), line) for line in lines]
        if any(len({line for name, line in named if name == key}) > 1 for key in ("globaljobid", "name")):
            return iter([self.remains("several ads with no blank line between them", lines)])
        return self.record("\n".join(last_of_each_name(lines)))

    def documents(
        self, ad: Ad, text: str, banner: str, parsed: Mapping[str, Value] | None = None
    ) -> Iterator[Document | Rejected]:
        """`condor_history -startd` and `-epochs` print runs. A job may forge a mark, but cannot lack one."""

        def has(name: str) -> bool:
            return self.placer.value(ad, name) is not None

        # A per-job history file is written when its job leaves the queue, whatever ServerTime the job claims.
        if is_finished(ad, left_queue=self.origin.name.startswith("history.")):
            of_startd = has("starterexitstatus") and not has("jobfinishedhookdone")
            yield (slot_run_document if of_startd else job_document)(
                self.placer, ad, text, self.origin.schedd
            )
        elif has("epochwritedate") and not has("servertime"):
            yield from self._epochs.documents(ad, text, banner, parsed)
        elif is_ad({name: self.placer.value(ad, name) for name in _MARKS_OF_AN_AD}):
            yield self._snapshot(str(self.placer.value(ad, "mytype")), text, parsed)
        else:
            yield self.remains("not the ad of a job or a daemon", text.split("\n"))

    def _snapshot(self, my_type: str, text: str, parsed: Mapping[str, Value] | None) -> Document:
        placer, pool = self._snapshots.placer(my_type), self.settings.pool
        ad = placer.sort(parsed) if parsed else placer.read(join_strings(text.split("\n")))
        return self._snapshots.document(my_type, ad, pool.interval_seconds, pool.name or "")


def head(start: bytes) -> Head | None:
    return Head(digest(start[:_HEAD_BYTES])) if start else None


def _recognises(start: bytes) -> bool:
    first = next(iter(ad_texts(text_of(start))), "")
    return bool(STARTS_WITH_AD.match(first)) and is_ad(parse_lines(first.split("\n")))


def _boundary(data: bytes) -> int:
    found = _UP_TO_LAST_BLANK_LINE.match(data)
    return found.end() if found else 0


FORMAT = Format(_recognises, head, _boundary, DumpConverter)
