"""Store loan events. Rows are only ever added, and their order of arrival makes no difference."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from operator import itemgetter
from typing import Any

from counterlend.clock import Clock
from counterlend.database.bulk import find_rows, insert_rows
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.locks import take_turn
from counterlend.database.outcome_tables import outcomes
from counterlend.decisions.application import Identities
from counterlend.outcomes.events import Receipt, Report
from counterlend_models.product import Product

# On SQLite, decisions wait while a transaction is open.
_PER_TRANSACTION = {"sqlite": 2_000, "postgresql": 5_000}
_PER_PROGRESS = 100_000
# The sender's calendar may be a day ahead of UTC, or a day behind.
_TIME_ZONES = timedelta(days=1)

_COLUMNS = list(outcomes.c)
type _Keyed = tuple[bytes, Report]
type _Fault = tuple[str, str]
# One event's rows: (revision, retracted) to (days past due, amount).
type _Versions = dict[tuple[int, bool], tuple[int | None, float | None]]


@dataclass(frozen=True, slots=True)
class Recorder:
    database: Database
    identities: Identities
    clock: Clock
    product: Product
    source: str

    def record(self, reports: Iterable[Report], receipt: Receipt) -> Receipt:
        name, key = self.product.name, self.identities.application
        keyed = [(key(name, report.application_id), report) for report in reports]
        return self.record_in_key_order(sorted(keyed, key=itemgetter(0)), receipt)

    def record_in_key_order(
        self,
        keyed: Iterable[_Keyed],
        receipt: Receipt,
        progress: Callable[[Receipt], None] = lambda _: None,
    ) -> Receipt:
        """Commit in many short transactions. After an interruption, send everything again.

        The order matters only to speed: each transaction touches neighbouring pages of the indexes.
        """
        size = _PER_TRANSACTION[self.database.engine.dialect.name]
        blocks = itertools.batched(_retractions_last(keyed), size, strict=False)
        for number, (block, earliest) in enumerate(self._looked_up(blocks), 1):
            self._store(self._plausible(block, earliest, receipt), receipt)
            if number * size % _PER_PROGRESS == 0:
                progress(receipt)
        receipt.errors.sort(key=lambda error: error.row)
        return receipt

    def _looked_up(
        self, blocks: Iterable[Sequence[_Keyed]]
    ) -> Iterator[tuple[Sequence[_Keyed], dict[bytes, date]]]:
        """The next block's decisions are read while this one is stored."""
        with ThreadPoolExecutor(1) as thread:
            begun = ((block, thread.submit(self._earliest_days, block)) for block in blocks)
            for current, _ in itertools.pairwise(itertools.chain(begun, [None])):
                assert current is not None
                yield current[0], current[1].result()

    def _earliest_days(self, keyed: Sequence[_Keyed]) -> dict[bytes, date]:
        row, firsts = decisions.c, dict.fromkeys((key, 1) for key, _ in keyed)
        with self.database.read() as connection:
            by = row.application_key, row.sequence
            found = find_rows(connection, (row.application_key, row.recorded_at), by, firsts)
        return {key: at.astimezone(UTC).date() - _TIME_ZONES for key, at in found}

    def _plausible(
        self, keyed: Sequence[_Keyed], earliest: dict[bytes, date], receipt: Receipt
    ) -> list[_Keyed]:
        """Runs outside the write, which also gives other writers their turn."""
        latest = self.clock().astimezone(UTC).date() + _TIME_ZONES
        kept = []
        for key, report in keyed:
            if fault := self._fault(report, earliest.get(key), latest):
                receipt.refuse(report.row, *fault)
            else:
                kept.append((key, report))
        return kept

    def _fault(self, report: Report, earliest: date | None, latest: date) -> _Fault | None:
        if earliest is None:
            return "application_id", "This product has decided no application with this id."
        if report.occurred_on < earliest:
            return "occurred_on", "It is before the application was decided."
        if report.occurred_on > latest:
            return "occurred_on", "It is in the future."
        if report.retracted:
            return None
        days = report.days_past_due
        if report.event == "delinquent" and days is None:
            return "days_past_due", "Required when the event is delinquent."
        if report.event == "current" and (days or 0) >= self.product.outcome.default_days_past_due:
            return "days_past_due", "A loan this late is in default. Send it as delinquent."
        return None

    def _store(self, keyed: list[_Keyed], receipt: Receipt) -> None:
        if not keyed:
            return
        days = dict.fromkeys((key, report.occurred_on) for key, report in keyed)
        events: dict[tuple[bytes, date, str], _Versions] = defaultdict(dict)
        new: list[tuple[Any, ...]] = []
        with self.database.write() as connection:
            take_turn(connection, f"outcomes {self.product.name}")
            for row in find_rows(connection, _COLUMNS[:7], _COLUMNS[:2], days):
                events[row[:3]][row[3:5]] = row[5:]
            origin = self.product.name, self.source, self.clock()
            for key, report in keyed:
                event = key, report.occurred_on, report.event
                versions, version = events[event], (report.revision, report.retracted)
                content = _content(report)
                if versions.get(version) == content:
                    receipt.repeated += 1
                elif fault := _conflict(report, versions):
                    receipt.refuse(report.row, *fault)
                else:
                    versions[version] = content
                    new.append(event + version + content + origin)
            if new:
                insert_rows(connection, _COLUMNS, new)
        receipt.stored += len(new)


def _retractions_last(keyed: Iterable[_Keyed]) -> Iterator[_Keyed]:
    """So that one may stand anywhere in a file."""
    retractions = []
    for one in keyed:
        if one[1].retracted:
            retractions.append(one)
        else:
            yield one
    yield from retractions


def _content(report: Report) -> tuple[int | None, float | None]:
    """Servicers fill every column on every row. Only what the event takes is kept."""
    event = None if report.retracted else report.event
    return (
        report.days_past_due if event == "delinquent" else None,
        report.amount if event == "funded" else None,
    )


def _conflict(report: Report, versions: _Versions) -> _Fault | None:
    if not versions:
        missing = "No event of this kind and date is stored for this application."
        return ("retracted", missing) if report.retracted else None
    highest = max(versions)[0]
    if report.retracted and report.revision < highest:
        return "revision", f"This event is at revision {highest}. Retract that revision."
    if (report.revision, report.retracted) in versions:
        return (
            "revision",
            f"Revision {report.revision} of this event is stored with other figures. "
            f"To correct it, send revision {highest + 1}.",
        )
    return None
