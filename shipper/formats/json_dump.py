"""What `condor_history`, `condor_q` and `condor_status` print with `-json` or `-jsonl`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import orjson

from shipper.classads.json_values import from_json
from shipper.formats import dump
from shipper.formats.ads import text_of
from shipper.formats.format import Format
from shipper.records import Document, Rejected

_START = re.compile(r"[\s\[]*\{")
_NO_ADS = re.compile(r"\s*\[\s*\]\s*")
_BETWEEN_OBJECTS = " \t\r\n\0[],\ufeff".encode()
# Up to the next brace outside a string, or to where a string is cut off.
_TO_BRACE = re.compile(rb'(?:(?>[^{}"]++|"(?:(?>[^"\\\n]++|\\.))*+"))*+([{}]|"[^\n]*+)')


def _objects(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each outermost object lies. One that is torn ends where the next starts a line."""
    start = depth = at = 0
    while mark := _TO_BRACE.match(data, at):
        at = mark.end()
        if mark[1] == b"{":
            if depth and data[at - 2 : at] == b"\n{":
                yield start, at - 1
                depth = 0
            start, depth = start if depth else at - 1, depth + 1
        elif mark[1] == b"}" and depth:
            depth -= 1
            if not depth:
                yield start, at


class _Converter(dump.DumpConverter):
    def convert(self, block: bytes, offset: int) -> list[Document | Rejected]:
        converted: list[Document | Rejected] = []
        edges = [0, *chain.from_iterable(_objects(block)), len(block)]
        for start, end in pairwise(edges):  # what lies between two objects may be the rest of a third
            if record := block[start:end].lstrip(_BETWEEN_OBJECTS):
                converted += self._object(text_of(record), offset + end - len(record))
        return converted

    def _object(self, text: str, offset: int) -> Iterable[Document | Rejected]:
        # Neither rejection keeps the text: without the ad's structure, its secrets cannot be found.
        try:
            parsed = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            return [Rejected(f"the record at byte {offset} is not JSON: {error.msg}", "")]
        if not isinstance(parsed, dict) or not dump.is_ad(parsed):
            return [Rejected(f"the record at byte {offset} is not a ClassAd", "")]
        attributes = {name: from_json(given) for name, given in parsed.items()}
        return self.documents(self.placer.sort(attributes), text, "", attributes)


def _recognises(start: bytes) -> bool:
    if _NO_ADS.fullmatch(text_of(start)):
        return True
    span = next(_objects(start), None) if _START.match(text_of(start[:1000])) else None
    try:
        first = orjson.loads(text_of(start[slice(*span)])) if span else {}
    except orjson.JSONDecodeError:
        return False
    # What has a timestamp is a document already.
    return dump.is_ad(first) and "@timestamp" not in first


def _boundary(data: bytes) -> int:
    return max((end for _, end in _objects(data)), default=0)


FORMAT = Format(_recognises, dump.head, _boundary, _Converter)
