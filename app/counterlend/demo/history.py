"""Live through simulated applications, a day at a time, by the use cases that the API calls."""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from counterlend.clock import ManualClock
from counterlend.database.connection import Database
from counterlend.decisions.application import Application
from counterlend.decisions.desk import Desk
from counterlend.decisions.records import Decision
from counterlend.decisions.reviews import ReviewReason, ReviewRequest, record_review
from counterlend.errors import ConflictError
from counterlend.keys.roles import Caller, Role
from counterlend.outcomes.events import Receipt, Report
from counterlend.outcomes.recording import Recorder
from counterlend.releases.catalogue import Catalogue
from counterlend_models.arrays import BoolArray, IntArray
from counterlend_models.assessment import VERDICTS
from counterlend_models.holdout.labels import DELINQUENT, EVENTS, FUNDED
from counterlend_models.simulator.history import Applications, loan_events, review

_CALLER = Caller("demo", "simulator", Role.ADMIN)
_DECIDED_AT, _REVIEWED_AT, _REPORTED_AT = time(12), time(16), time(22)
_REPORT_EVERY_DAYS = 7
# The latest referrals stay in the underwriters' queue.
_QUEUE_DAYS = 5
_REASONS = {
    True: ReviewReason(code="documents", text="The documents support the application"),
    False: ReviewReason(code="income", text="The income could not be verified"),
}


class History:
    def __init__(
        self, database: Database, clock: ManualClock, name: str, applications: Applications
    ) -> None:
        self._database, self._clock, self._applications = database, clock, applications
        catalogue = Catalogue(database)
        catalogue.refresh()
        self._product = catalogue.get(name).release.product
        self._desk = Desk(database, catalogue, clock)

    def write(self, *, until: date, progress: Callable[[str], None]) -> None:
        """Every application must be from before `until`."""
        decided = asyncio.run(self._decide(progress))
        progress("Reviewing the referrals")
        approved = self._review(decided, before=until - timedelta(days=_QUEUE_DAYS))
        progress("Reporting on the loans")
        self._report(approved, until - timedelta(days=1))

    async def _decide(self, progress: Callable[[str], None]) -> list[Decision]:
        applications = self._applications
        decided: list[Decision] = []
        features, groups = applications.applicants.as_features(), applications.applicants.groups
        for day, rows in _runs(applications.applied_on.astype(np.int64)):
            self._set_clock(today := np.datetime64(day, "D").item(), _DECIDED_AT)
            if not decided or (today.day, today.month % 6) == (1, 1):
                progress(f"Deciding {len(applications):,} applications: {today:%B %Y}")
            asked = (
                Application(
                    product=self._product.name,
                    application_id=_application_id(row),
                    applicant_id=f"C-{applications.applicant[row] + 1:06}",
                    features=features[row],
                    groups={name: values[row] for name, values in groups.items()},
                )
                for row in rows
            )
            decided += await asyncio.gather(*(self._desk.decide(one, _CALLER) for one in asked))
        await self._desk.close()
        return decided

    def _review(self, decided: list[Decision], *, before: date) -> BoolArray:
        """Return who is approved in the end."""
        answered = np.array([one.decision == "approve" for one in decided])
        approved, manual = review(
            self._applications,
            verdict=np.array([VERDICTS.index(one.policy_decision) for one in decided]),
            ruled=np.array([one.ruled for one in decided]),
            approved=answered,
        )
        manual &= self._applications.applied_on < np.datetime64(before)
        for row in np.flatnonzero(manual).tolist():
            decision = decided[row]
            self._set_clock(decision.recorded_at.date(), _REVIEWED_AT)
            asked = ReviewRequest(
                decision="approve" if approved[row] else "decline",
                kind="appeal" if decision.decision == "decline" else None,
                reasons=[_REASONS[bool(approved[row])]],
                reviewer=f"simulated underwriter {row % 4 + 1}",
            )
            record_review(self._database, self._clock, _CALLER, uuid.UUID(decision.id), asked)
        return np.where(manual, approved, answered)

    def _report(self, approved: BoolArray, until: date) -> None:
        """The servicer sends a file each week, the last of them on `until`."""
        events = loan_events(self._applications, approved=approved, until=until)
        columns = events.loan, events.kind, events.occurred_on, events.days_past_due, events.amount
        reports = [
            Report(
                row,
                _application_id(loan),
                EVENTS[kind],
                occurred_on,
                int(days) if kind == DELINQUENT else None,
                amount if kind == FUNDED else None,
            )
            for row, (loan, kind, occurred_on, days, amount) in enumerate(
                zip(*(column.tolist() for column in columns), strict=True)
            )
        ]
        recorder = Recorder(
            self._database, self._desk.identities, self._clock, self._product, _CALLER.key_id
        )
        days_ago = (np.datetime64(until) - events.occurred_on).astype(np.int64)
        for weeks, rows in _runs(-(days_ago // _REPORT_EVERY_DAYS)):
            self._set_clock(until + timedelta(days=weeks * _REPORT_EVERY_DAYS), _REPORTED_AT)
            if errors := recorder.record(reports[rows.start : rows.stop], Receipt()).errors:
                raise ConflictError(f"A simulated event was refused. {errors[0].message}")

    def _set_clock(self, day: date, at: time) -> None:
        self._clock.now = datetime.combine(day, at, UTC)


def _application_id(row: int) -> str:
    return f"A-{row + 1:06}"


def _runs(ordered: IntArray) -> Iterator[tuple[int, range]]:
    """Each value of a sorted array, with the rows that hold it."""
    values, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    return zip(values.tolist(), map(range, starts, starts + counts, strict=True), strict=True)
