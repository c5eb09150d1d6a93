"""The latest value of each metric, on an endpoint for Prometheus to scrape."""

import re
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from shipper.errors import ConfigError
from shipper.outputs.escapes import identifier
from shipper.outputs.output import Output, Receipt
from shipper.outputs.readings import Reading, render_each
from shipper.records import Document
from shipper.settings import Settings
from shipper.settings.table import Table

_NAME_CHARACTERS = "A-Za-z0-9_"
_SWEEP_SECONDS = 60


class Options(Table):
    host: Annotated[
        str, Meta(description="The address to listen on. The endpoint has no authentication.", min_length=1)
    ] = "127.0.0.1"
    port: Annotated[int, Meta(description="The port to listen on.", ge=1, le=65535)] = 9118
    prefix: Annotated[
        str, Meta(description="Start of every metric name.", pattern=r"^[A-Za-z][A-Za-z0-9_]*\Z")
    ] = "htcondor"


class _Series(NamedTuple):
    samples: list[Sample]
    description: str
    seconds: float
    end_seconds: float


class Prometheus(Output, Collector):
    options = Options

    def __init__(self, options: Options, settings: Settings) -> None:
        self._prefix = options.prefix
        self._series: dict[tuple[object, ...], _Series] = {}
        self._swept_seconds = time.time()
        self._lock = threading.Lock()
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._server, _ = start_http_server(options.port, options.host, registry)
        except (OSError, UnicodeError) as error:
            raise ConfigError(
                f"Cannot listen on {options.host}:{options.port}: {error}. "
                "Unless an agent is already running there, change host or port in [outputs.prometheus]."
            ) from None

    def send(self, documents: Sequence[Document]) -> Receipt:
        readings, refused = render_each(documents, lambda reading: reading, with_absent=True)
        with self._lock:
            for _, reading in readings:
                key = (reading.pool, reading.name, *reading.labels.items())
                if key not in self._series or self._series[key].seconds <= reading.seconds:
                    self._series[key] = self._render(reading)
            if abs(time.time() - self._swept_seconds) > _SWEEP_SECONDS:  # nobody may be scraping
                self._sweep()
        return Receipt(refused=refused)

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            self._sweep()
            current = list(self._series.values())
        families: dict[str, Metric] = {}
        for series in current:
            for sample in series.samples:
                if sample.name not in families:
                    families[sample.name] = Metric(sample.name, series.description, "gauge")
                families[sample.name].samples.append(sample)
        return families.values()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _sweep(self) -> None:
        now = self._swept_seconds = time.time()
        self._series = {key: series for key, series in self._series.items() if series.end_seconds > now}

    def _render(self, reading: Reading) -> _Series:
        samples = [self._sample(reading)]
        if reading.note:
            samples.append(self._sample(reading._replace(value=reading.note)))
        description = reading.ganglia.get("desc") or reading.ganglia.get("title", "")
        now = time.time()
        end_seconds = 0 if reading.absent else now + reading.seconds_left(now)
        return _Series(samples, description, reading.seconds, end_seconds)

    def _sample(self, reading: Reading) -> Sample:
        name, tags, value = reading.as_number(reserved=("original_name",))
        labels = {_label_name(tag): text for tag, text in tags.items()}
        valid = re.sub(f"[^{_NAME_CHARACTERS}]", "_", name)
        if valid != name:
            labels["original_name"] = reading.name
        return Sample(f"{self._prefix}_{valid}", labels, value)


def _label_name(tag: str) -> str:
    starts_well = tag[0].isascii() and tag[0].isalpha()
    return identifier(tag if starts_well else f"label_{tag}", _NAME_CHARACTERS, 200)


OUTPUT = Prometheus
