"""Dated applications to the simulated lender, and the events that their loans would emit.

Each application's fate is drawn when it is made, so the same applications can be decided in
memory or by the real service, under any policy, and the results compared.
"""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, DateArray, FloatArray, IntArray
from counterlend_models.assessment import DECLINE, REFER
from counterlend_models.holdout.labels import (
    CURRENT,
    DEFAULTED,
    DELINQUENT,
    FUNDED,
    NOT_TAKEN_UP,
    REPAID,
    LoanEvents,
    add_months,
)
from counterlend_models.simulator.lender import Applicants, Lender, auto_loan

_REPORT_EVERY_MONTHS = 3
_MONTHLY_PREPAYMENT = 0.012
_FIRST_DEFAULT_MONTH = 4


@dataclass(frozen=True, slots=True)
class Behaviour:
    repeat_share: float = 0.1  # of applications, made by someone who applied up to 90 days before
    take_up: float = 0.8
    unreported_share: float = 0.01  # of approvals, on which no event ever arrives
    referral_approval_share: float = 0.4
    appeal_share: float = 0.02  # of declines, approved on appeal
    withdrawal_share: float = 0.005  # of approvals, declined by a person afterwards


@dataclass(frozen=True, slots=True, kw_only=True)
class Applications:
    """In order of time. Months count from funding."""

    applicants: Applicants
    applicant: IntArray
    applied_at: DateArray  # UTC, in seconds
    funded_on: DateArray  # or the day when the offer lapses
    takes_up: BoolArray
    reported: BoolArray
    ends_in_default: BoolArray  # within the horizon or after it
    end_month: IntArray
    wins_review: BoolArray  # if referred
    wins_appeal: BoolArray  # if declined
    withdrawn: BoolArray  # if approved

    def __len__(self) -> int:
        return len(self.applicant)

    @property
    def applied_on(self) -> DateArray:
        return self.applied_at.astype("M8[D]")


def simulate_applications(
    lender: Lender,
    *,
    start: dt.date,
    months: int,
    per_month: int,
    rng: np.random.Generator,
    behaviour: Behaviour | None = None,
) -> Applications:
    behaviour, count = behaviour or Behaviour(), months * per_month
    first = np.array([start], dtype="M8[D]")
    seconds = (add_months(first, months) - first).astype("m8[s]").astype(np.int64)[0]
    applied_at = first + np.sort(rng.integers(0, seconds, count)).astype("m8[s]")

    applicant = np.arange(count)
    repeats = np.flatnonzero(rng.random(count) < behaviour.repeat_share)
    recent = applied_at.searchsorted(applied_at[repeats] - np.timedelta64(90, "D"))
    for row, earlier in zip(repeats, rng.integers(recent, repeats + 1), strict=True):
        applicant[row] = applicant[earlier]
    applicants = lender.applicants(count, rng).take(applicant)

    ends_in_default, end_month = _endings(applicants, rng)
    # Underwriters see the soft information, so their approvals are anything but random.
    favour = (applicants.soft_information + rng.normal(size=count)).argsort().argsort() / count
    return Applications(
        applicants=applicants,
        applicant=applicant,
        applied_at=applied_at,
        funded_on=applied_at.astype("M8[D]") + rng.integers(0, 8, count).astype("m8[D]"),
        takes_up=rng.random(count) < behaviour.take_up,
        reported=rng.random(count) >= behaviour.unreported_share,
        ends_in_default=ends_in_default,
        end_month=end_month,
        wins_review=favour < behaviour.referral_approval_share,
        wins_appeal=favour < behaviour.appeal_share,
        withdrawn=rng.random(count) < behaviour.withdrawal_share,
    )


def _endings(applicants: Applicants, rng: np.random.Generator) -> tuple[BoolArray, IntArray]:
    """Loans run for up to 72 months, so many default after the horizon and must count as good."""
    count, horizon = len(applicants), auto_loan().outcome.horizon_months
    term = applicants.columns["term_months"].astype(np.int64)
    repaid = np.minimum(term, rng.geometric(_MONTHLY_PREPAYMENT, count))
    late = horizon + rng.geometric(np.maximum(applicants.true_pd / horizon / 2, 1e-9))
    early = rng.integers(_FIRST_DEFAULT_MONTH, horizon + 1, count)
    end_month = np.where(applicants.defaults, early, np.minimum(late, repaid))
    return applicants.defaults | (late <= repaid), end_month


def review(
    applications: Applications, *, verdict: IntArray, ruled: BoolArray, approved: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """The final approvals, and which decisions a person made.

    `verdict` is the policy's, and `approved` is the service's answer after any draw.
    """
    referred = ~approved & (verdict == REFER)
    appealed = ~approved & (verdict == DECLINE) & ~ruled & applications.wins_appeal
    withdrawn = approved & applications.withdrawn
    final = (approved & ~withdrawn) | (referred & applications.wins_review) | appealed
    return final, referred | appealed | withdrawn


def loan_events(applications: Applications, *, approved: BoolArray, until: dt.date) -> LoanEvents:
    """What a servicer would have sent by `until` on the finally approved, in order of time."""
    offered = approved & applications.reported
    loans = np.flatnonzero(offered & applications.takes_up)
    end, bad = applications.end_month[loans], applications.ends_in_default[loans]
    # A defaulting loan is last current three months before its end.
    reports = np.maximum(end - np.where(bad, 3, 1), 0) // _REPORT_EVERY_MONTHS
    nth = np.arange(reports.sum()) - np.repeat(reports.cumsum() - reports, reports) + 1
    parts: list[tuple[IntArray, int, IntArray | int, float]] = [
        (np.flatnonzero(offered & ~applications.takes_up), NOT_TAKEN_UP, 0, np.nan),
        (loans, FUNDED, 0, np.nan),
        (np.repeat(loans, reports), CURRENT, nth * _REPORT_EVERY_MONTHS, np.nan),
        (loans[bad], DELINQUENT, end[bad] - 2, 30),
        (loans[bad], DELINQUENT, end[bad] - 1, 60),
        (loans[bad], DEFAULTED, end[bad], np.nan),
        (loans[~bad], REPAID, end[~bad], np.nan),
    ]
    loan, kind, month, days_past_due = (
        np.concatenate([np.broadcast_to(part[column], len(part[0])) for part in parts])
        for column in range(4)
    )
    occurred_on = add_months(applications.funded_on[loan], month)
    sent = np.flatnonzero(occurred_on <= np.datetime64(until))
    sent = sent[occurred_on[sent].view(np.int64).argsort(kind="stable")]
    asked: FloatArray = applications.applicants.columns["loan_amount"][loan[sent]]
    return LoanEvents(
        loan=loan[sent],
        kind=kind[sent],
        occurred_on=occurred_on[sent],
        days_past_due=days_past_due[sent],
        amount=np.where(kind[sent] == FUNDED, asked, np.nan),
    )
