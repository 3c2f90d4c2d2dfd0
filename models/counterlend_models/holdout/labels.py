"""From loan events to each loan's status, and each monthly vintage's maturity."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

import numpy as np

from counterlend_models.arrays import BoolArray, DateArray, FloatArray, IntArray
from counterlend_models.tape_settings import Outcome

type Event = Literal["funded", "not_taken_up", "current", "delinquent", "defaulted", "repaid"]
EVENTS: tuple[Event, ...] = (
    "funded",
    "not_taken_up",
    "current",
    "delinquent",
    "defaulted",
    "repaid",
)
FUNDED, NOT_TAKEN_UP, CURRENT, DELINQUENT, DEFAULTED, REPAID = range(6)

# OPEN is funded, with no report yet that settles it either way.
STATUSES = ("no_report", "not_taken_up", "open", "good", "bad")
NO_REPORT, UNTAKEN, OPEN, GOOD, BAD = range(5)

# A default is known when it happens, and a good loan only from a report at its horizon. So the
# loans that lack one are mostly good, and leaving out a share of them inflates a rate by as much.
_MAX_OPEN_SHARE = 0.05
# From a lender who reports only endings, silence may be a running loan. More of it than this
# share of a vintage's approvals keeps the vintage from maturing on its defaults alone.
_MAX_SILENT_SHARE = 0.1
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True, kw_only=True)
class LoanEvents:
    """In any order, repeats and all. Leave out events that a correction has superseded."""

    loan: IntArray  # the application's row
    kind: IntArray  # an index into EVENTS
    occurred_on: DateArray
    days_past_due: FloatArray  # read on `delinquent` events only
    amount: FloatArray  # read on `funded` events only; NaN where not given

    def lateness(self, days_late: int) -> tuple[BoolArray, DateArray]:
        """Which events show a loan this late or in default, and the day when it became so.

        A loan 150 days late today was already 90 days late 60 days ago.
        """
        excess = np.where(self.kind == DELINQUENT, self.days_past_due - days_late, -1)
        began = self.occurred_on - np.fmax(excess, 0).astype(np.int64).view("m8[D]")
        return (self.kind == DEFAULTED) | (excess >= 0), began


@dataclass(frozen=True, slots=True)
class Vintage:
    month: str
    applications: int
    funded: int
    mature: bool
    due_on: dt.date  # when the horizon has passed for the month's last day
    unreported: int  # loans past their horizon that no report settles


@dataclass(frozen=True, slots=True, kw_only=True)
class Labels:
    """One entry per application, as known on `as_of`."""

    as_of: dt.date
    status: IntArray  # an index into STATUSES
    due: BoolArray  # whether time enough has passed, whatever has been reported
    matured: BoolArray  # due, in a vintage whose reports are in: it may enter an estimate
    defaulted_later: BoolArray  # good at the horizon, and known to have defaulted since
    funded_amount: FloatArray  # NaN where none was reported
    vintages: tuple[Vintage, ...]

    @property
    def funded(self) -> BoolArray:
        return self.status >= OPEN

    @property
    def known(self) -> BoolArray:
        """Matured, and either good or bad."""
        return self.matured & (self.status >= GOOD)

    @property
    def defaulted(self) -> BoolArray:
        defaulted: BoolArray = self.status == BAD
        return defaulted

    @property
    def next_due_on(self) -> dt.date | None:
        """When the horizon next passes for a vintage that is not yet mature."""
        days = (vintage.due_on for vintage in self.vintages if not vintage.mature)
        return next((day for day in days if day > self.as_of), None)

    @property
    def awaited_reports(self) -> str | None:
        """Why some vintages are past their horizon and still not mature."""
        late = [one for one in self.vintages if not one.mature and one.due_on <= self.as_of]
        if not late:
            return None
        which = (
            f"The vintage of {late[0].month} is"
            if len(late) == 1
            else f"{len(late)} vintages, from {late[0].month} to {late[-1].month}, are"
        )
        return (
            f"{which} past the horizon but left out: {sum(one.unreported for one in late):,} "
            "loans have no report at or after their horizon, so defaults would be overstated. "
            "Send `current` for each performing loan, and `not_taken_up` for each lapsed offer."
        )


def add_months(dates: DateArray, months: int | IntArray) -> DateArray:
    """The same day of a later month, or that month's last day where it is shorter."""
    month = dates.astype("M8[M]")
    later = month + np.asarray(months).astype("m8[M]")
    same_day = later.astype("M8[D]") + (dates.astype("M8[D]") - month.astype("M8[D]"))
    moved: DateArray = np.minimum(same_day, last_day(later))
    return moved


def last_day(months: DateArray) -> DateArray:
    days: DateArray = (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    return days


def label_loans(
    *,
    decided_on: DateArray,
    approved: BoolArray,
    events: LoanEvents,
    as_of: dt.date,
    outcome: Outcome,
) -> Labels:
    """Label each application from the events that had occurred by `as_of`.

    The horizon runs from funding, or from the decision where no funding was reported. Bad is a
    default on or before its last day. Good is repaid, or any report from that day on that shows
    no such default. `approved` is the final decision.
    """
    count, today = len(decided_on), np.datetime64(as_of, "D").astype(np.int64)
    day, kind = _days(events.occurred_on), events.kind
    occurred = day <= today

    def first(among: BoolArray, days: IntArray = day) -> IntArray:
        earliest, rows = np.full(count, _NEVER), np.flatnonzero(among & occurred)
        np.minimum.at(earliest, events.loan[rows], days[rows])
        return earliest

    def last(among: BoolArray) -> IntArray:
        return -first(among, -day)

    in_default, began = events.lateness(outcome.default_days_past_due)
    defaulted_on = first(in_default, _days(began))
    funded_on, reported_on = first(kind == FUNDED), last(kind >= CURRENT)
    lapsed_on, repaid = last(kind == NOT_TAKEN_UP), first(kind == REPAID) < _NEVER
    announced = funded_on < _NEVER
    # A report on the loan proves that it was funded. Otherwise the later of the two events holds.
    funded = (reported_on > -_NEVER) | (announced & (last(kind == FUNDED) >= lapsed_on))
    start = np.where(announced, funded_on, _days(decided_on)).astype("M8[D]")
    horizon = _days(add_months(start, outcome.horizon_months))

    status = np.select(
        [defaulted_on <= horizon, repaid | (reported_on >= horizon), funded, lapsed_on > -_NEVER],
        [BAD, GOOD, OPEN, UNTAKEN],
        NO_REPORT,
    )
    months, vintage = np.unique(decided_on.astype("M8[M]").astype(np.int64), return_inverse=True)

    def tally(rows: BoolArray) -> IntArray:
        return np.bincount(vintage[rows], minlength=len(months))

    running = funded & ~repaid & (defaulted_on == _NEVER)
    silent = tally(approved & (status == NO_REPORT))
    few_silent = silent <= _MAX_SILENT_SHARE * tally(approved)
    loans = tally(funded)
    ended = (loans > 0) & (tally(running) == 0) & (few_silent | (tally(funded & ~announced) == 0))
    due_on = last_day((months + outcome.horizon_months).astype("M8[M]"))
    due = ended | (_days(due_on) <= today)
    # A loan funded late waits for its own horizon, or it could count only by defaulting.
    waiting = funded & (horizon > today) & ~ended[vintage]
    still_open = tally((status == OPEN) & ~waiting)
    # To the nearest loan, so that a small vintage is not lost to a single one.
    few_open = still_open <= _MAX_OPEN_SHARE * tally(funded & ~waiting) + 0.5
    only_endings = 2 * tally(announced | (first(kind == CURRENT) < _NEVER)) < loans
    mature = due & few_open & (few_silent | ~only_endings)
    names, unreported = months.astype("M8[M]").astype(str), still_open + silent * only_endings
    summary = names, np.bincount(vintage), loans, mature, due_on, unreported
    return Labels(
        as_of=as_of,
        status=status,
        due=due[vintage] & ~waiting,
        matured=mature[vintage] & ~waiting,
        defaulted_later=(status == GOOD) & (defaulted_on < _NEVER),
        funded_amount=_funded_amounts(events, (kind == FUNDED) & occurred, count),
        vintages=tuple(map(Vintage, *(column.tolist() for column in summary), strict=True)),
    )


def _days(dates: DateArray) -> IntArray:
    return dates.astype("M8[D]", copy=False).view(np.int64)


def _funded_amounts(events: LoanEvents, fundings: BoolArray, count: int) -> FloatArray:
    """The latest amount reported, and the largest of those on one day, so order cannot matter."""
    rows = np.flatnonzero(fundings & ~np.isnan(events.amount))
    loan, day = events.loan[rows], _days(events.occurred_on[rows])
    latest, amount = np.full(count, -_NEVER), np.full(count, np.nan)
    np.maximum.at(latest, loan, day)
    newest = day == latest[loan]
    np.fmax.at(amount, loan[newest], events.amount[rows[newest]])
    return amount
