"""Figures from history files. The jobs pass through a temporary SQLite table, so memory stays flat."""

import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shipper.errors import InputError
from shipper.records import Document, Rejected
from shipper.views.dashboards.definitions import DASHBOARDS
from shipper.views.dashboards.panels import Listing, Ranking
from shipper.views.measures import TIME, Aggregate, Key, Measure, OneOf, Where
from shipper.views.report.columns import COLUMNS, KEYS
from shipper.views.report.periods import Period
from shipper.views.report.store import OF_ALL_VALUES, Groups, Top, Values, statistic_of
from shipper.views.report.totals import RUN_FIELDS

_LONGEST_KEYWORD = 8191  # the index cannot group by a longer one either
_FUNCTIONS = {"sum": "total"}


class FileStore:
    """A job that comes twice counts once, as in the index."""

    concurrent = False

    def __init__(self, name: str, documents: Iterable[Document | Rejected], rotated: bool = False) -> None:
        self.name, self._rotated = name, rotated
        self.kinds: Sequence[str] = ("jobs",)
        self._rejected, self._first_reason, self._undated = 0, "", 0
        self.other_kinds = False
        self._database = sqlite3.connect("")
        self._database.create_aggregate("statistic", 2, _Statistic)  # type: ignore[arg-type]
        names = sorted(_needed_fields() - {TIME, ""})
        try:
            self._database.execute(
                f"CREATE TABLE jobs (id PRIMARY KEY, {', '.join(map(_quoted, [TIME, *names]))})"
            )
            insert = f"INSERT OR REPLACE INTO jobs VALUES (?, ?{', ?' * len(names)})"
            self._database.executemany(insert, self._rows(documents, names))
            self._database.execute(f"CREATE INDEX by_time ON jobs ({_quoted(TIME)})")
        except sqlite3.OperationalError as error:
            raise InputError(f"Cannot keep the jobs in a temporary file: {error}. Set TMPDIR.") from None

    def span(self, with_runs: bool = False) -> tuple[float, float] | None:
        """From the first job's end, or else the first start, to the last job's end."""
        time = _quoted(TIME)
        start = f"min({time}, coalesce(nullif(max(JobStartDate, 0), 0), {time}))" if with_runs else time
        first, last = self._database.execute(f"SELECT min({start}), max({time}) FROM jobs").fetchone()
        return None if first is None else (first, last)

    def groups(
        self,
        kind: str,
        where: Where,
        keys: Sequence[Key],
        measures: Sequence[Measure],
        top: Top | None = None,
    ) -> Groups:
        values: list[Any] = []
        names = [f"coalesce({', '.join(map(_quoted, key))}, NULL)" for key in keys]
        figures = [
            f"{_function(part)} FILTER (WHERE {_condition(measure.where, values)})"
            for measure in measures
            for part in measure.parts
        ]
        query = f"SELECT {', '.join(names + figures)} FROM jobs WHERE {_condition(where, values)}"
        if top:
            query += "".join(f" AND {name} NOT NULL" for name in names)
        if keys:
            query += f" GROUP BY {', '.join(names)}"
        if top:
            query += f" ORDER BY {len(keys) + 1} {'ASC' if top.least else 'DESC'}, 1 LIMIT {top.size}"
        groups = {}
        for row in self._database.execute(query, values):
            parts = iter(row[len(keys) :])
            groups[row[: len(keys)]] = [m.value([next(parts) for _ in m.parts]) for m in measures]
        return groups

    def series(
        self, kind: str, where: Where, buckets: Sequence[Period], measures: Sequence[Measure]
    ) -> list[Values]:
        return [self.groups(kind, bucket.where + where, (), measures)[()] for bucket in buckets]

    def caveats(self, period: Period) -> list[str]:
        caveats, span = [], self.span()
        if self._rejected:
            caveats.append(
                f"Records that cannot be read: {self._rejected:,}. The first: {self._first_reason}"
            )
        if self._undated:
            caveats.append(f"Jobs with no usable time, which are in no period: {self._undated:,}.")
        if span and span[0] > period.start and self._rotated:
            caveats.append(
                f"The files begin at {period.text(span[0])}. Earlier jobs may have been rotated away."
            )
        return caveats

    def _rows(self, documents: Iterable[Document | Rejected], names: list[str]) -> Iterator[list[Any]]:
        paths = [name.rpartition(".") for name in names]
        for document in documents:
            if isinstance(document, Rejected):
                self._rejected += 1
                self._first_reason = self._first_reason or document.reason
            elif document.index == "jobs-undated":
                self._undated += 1
            elif document.kind == "jobs":
                job = document.fields()
                row = [(job.get(parent, {}) if parent else job).get(name) for parent, _, name in paths]
                yield [document.id, job["RecordTime"], *map(_storable, row)]
            else:
                self.other_kinds = True


class _Statistic:
    """The statistics that SQLite lacks."""

    def __init__(self) -> None:
        self._values, self._function = array("d"), ""

    def step(self, function: str, value: float) -> None:
        self._function = function
        self._values.append(value)

    def finalize(self) -> float:
        return statistic_of(self._function, self._values)


def _needed_fields() -> set[str]:
    fields, measures = set(RUN_FIELDS).union(*KEYS.values()), list(COLUMNS.values())
    for panel in (panel for board in DASHBOARDS for panel in board.panels):
        if panel.kind == "jobs" and not isinstance(panel, Listing):
            fields.update(panel.by.values() if isinstance(panel, Ranking) else [panel.by])
            measures += [measure.only(panel.where) for measure in panel.measures]
    return fields.union(used.field for measure in measures for used in (*measure.parts, *measure.where))


def _storable(value: Any) -> Any:
    if type(value) is str:
        return value if len(value) <= _LONGEST_KEYWORD else None
    return float(value) if type(value) is int and value.bit_length() > 63 else value


def _quoted(field: str) -> str:
    return f"[{field}]"  # double quotes would turn a field that is not there into a string


def _function(part: Aggregate) -> str:
    if part.function == "count":
        return "count(*)"
    if part.function in OF_ALL_VALUES:
        return f"statistic('{part.function}', {_quoted(part.field)})"
    return f"{_FUNCTIONS.get(part.function, part.function)}({_quoted(part.field)})"


def _condition(where: Where, values: list[Any]) -> str:
    """Appends its parameters to `values`."""
    clauses = ["1"]
    for condition in where:
        field = _quoted(condition.field)
        if isinstance(condition, OneOf):
            clauses.append(f"{field} IN ({', '.join('?' * len(condition.values))})")
            values += condition.values
            continue
        for operator, bound in ((">=", condition.low), ("<", condition.high)):
            if bound is not None:
                clauses.append(f"{field} {operator} ?")
                values.append(bound)
    return " AND ".join(clauses)
