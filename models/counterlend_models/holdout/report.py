"""The holdout report: what declined applicants really do, and what it cost to find out."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, rarer_count
from counterlend_models.assessment import DECLINE, REFER
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.draw_check import DrawCheck, check_draws
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.labels import NO_REPORT, STATUSES, Vintage
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.product import Economics
from counterlend_models.risk.metrics import BrierSplit, Ranking, brier_split

ASSUMPTIONS = (
    "Approval is randomised, but take-up is not. Loans with a known outcome stand for offers that "
    "were not taken up or not reported on, at the same PD.",
    "Figures that span approved and declined applicants let those whom the holdout could reach "
    "stand for those at the same PD whom it could not. They leave out anyone who met a hard rule, "
    "and PDs that it never reached.",
)
_BAND_EDGES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1])
_MIN_PER_OUTCOME = 5
_MAX_UNREPORTED_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Segment:
    """Matured applicants who had a chance of approval."""

    applicants: int
    loans: int  # with a known outcome, and approved by the policy or by a draw
    defaults: int
    effective_loans: float | None
    predicted: float | None  # the mean PD, as scored then
    default_rate: Figure


@dataclass(frozen=True, slots=True)
class CalibrationBand:
    from_pd: float
    to_pd: float
    measured: Segment


@dataclass(frozen=True, slots=True)
class Performance:
    applicants: int
    auc: Figure
    ks: Figure
    brier: BrierSplit | None  # None for the reason that the AUC gives


@dataclass(frozen=True, slots=True)
class Cost:
    """Of the overrides. Money is None without amounts, and uses the product's economics."""

    overrides: int
    funded: int
    settled: int  # matured, with a known outcome
    defaults: int  # among the settled, whenever they came; the next four are of the settled too
    later_defaults: int  # those of them that came after the horizon
    loss: float | None
    margin_earned: float | None
    net_cost: float | None  # below 0 when the holdout made money
    amount_lent: float | None
    amount_unsettled: float | None
    expected_loss_unsettled: float | None  # in full for a known default, else at the PD as scored


@dataclass(frozen=True, slots=True)
class Unmeasured:
    """Matured applicants who had no chance of approval, and approvals that cannot be used."""

    applicants: int
    share: float  # of matured applicants
    hard_rule: int
    not_drawable: int  # over a cap, paused, out of budget, or the ticket already used
    predicted: float | None
    default_rate: Figure
    manual_approvals: int  # not random, so their outcomes are left out
    manual_declines: int  # of what the policy or a draw approved


@dataclass(frozen=True, slots=True)
class HoldoutReport:
    as_of: dt.date
    applications: int
    matured: int
    next_vintage_due_on: dt.date | None
    declined: Segment
    referred: Segment
    approved: Segment
    calibration: list[CalibrationBand]
    all_applicants: Performance
    approved_only: Performance
    cost: Cost
    unmeasured: Unmeasured
    loan_status: dict[str, dict[str, int]]  # of matured approvals, by the policy and by a draw
    draws: DrawCheck
    vintages: tuple[Vintage, ...]
    assumptions: tuple[str, ...]
    warnings: list[str]


def holdout_report(log: DecisionLog, *, economics: Economics) -> HoldoutReport:
    """Never raises for want of data: a figure that cannot be had carries its reason instead."""
    labels, draws, logged = log.labels, check_draws(log), log.approval_probability
    extended = log.extended_probability(labels.matured)
    band = _BAND_EDGES[1:-1].searchsorted(log.pd, side="right")
    present = np.unique(band[labels.matured & ~log.ruled]).tolist()
    sides = {"policy": log.policy_approved, "holdout": log.overridden}
    return HoldoutReport(
        as_of=labels.as_of,
        applications=len(log),
        matured=int(labels.matured.sum()),
        next_vintage_due_on=labels.next_due_on,
        declined=measure_segment(log, log.verdict == DECLINE, logged),
        referred=measure_segment(log, log.verdict == REFER, logged),
        approved=measure_segment(log, log.policy_approved, logged),
        calibration=[
            CalibrationBand(
                float(_BAND_EDGES[index]),
                float(_BAND_EDGES[index + 1]),
                measure_segment(log, band == index, extended),
            )
            for index in present
        ],
        all_applicants=_all_applicants(log, extended),
        approved_only=measure_performance(log, log.policy_approved, logged),
        cost=_cost(log, economics),
        unmeasured=_unmeasured(log),
        loan_status={name: _statuses(log, rows) for name, rows in sides.items()},
        draws=draws,
        vintages=labels.vintages,
        assumptions=ASSUMPTIONS,
        warnings=log_warnings(log, draws),
    )


def measure_segment(log: DecisionLog, rows: BoolArray, probability: FloatArray) -> Segment:
    """The default rate of those matured `rows` whose probability of approval is above 0."""
    rows = rows & log.labels.matured
    reachable = rows & (probability > 0)
    loans = reachable & log.sampled & log.labels.known
    try:
        log.require_maturity()
        if not reachable.any():
            raise NotIdentifiedError(
                "Not identified: the holdout has not reached these applicants."
                if rows.any()
                else "There are no such applicants in a mature vintage."
            )
        rate = log.sample(reachable, probability).default_rate()
        figure, size = rate.figure, rate.effective_loans
    except NotIdentifiedError as error:
        figure, size = Figure(reason=str(error)), None
    defaults = int((loans & log.labels.defaulted).sum())
    return Segment(
        int(reachable.sum()), int(loans.sum()), defaults, size, _mean_pd(log, reachable), figure
    )


def log_warnings(log: DecisionLog, draws: DrawCheck) -> list[str]:
    """Faults in the log, and what is left out because of them."""
    warnings = []
    if not draws.passed:
        warnings.append("Draws do not match their logged probabilities, so estimates may be wrong.")
    labels = log.labels
    if awaited := labels.awaited_reports:
        warnings.append(awaited)
    offered = labels.status[log.sampled & labels.matured]
    if (count := int((offered == NO_REPORT).sum())) > _MAX_UNREPORTED_SHARE * len(offered):
        warnings.append(
            f"{count:,} of {len(offered):,} matured approvals have no report at all. They are "
            "treated as not taken up."
        )
    # One that was approved, funded and withdrawn again is not a fault in the records.
    if count := int((labels.funded & ~log.approved & ~log.manual).sum()):
        warnings.append(
            f"{count:,} applications were funded with no approval on record. Their outcomes are "
            "not random, so they are left out. Post a review for each."
        )
    return warnings


def _mean_pd(log: DecisionLog, rows: BoolArray) -> float | None:
    return float(log.pd[rows].mean()) if rows.any() else None


def _statuses(log: DecisionLog, rows: BoolArray) -> dict[str, int]:
    status = log.labels.status[rows & log.sampled & log.labels.matured]
    return dict(zip(STATUSES, np.bincount(status, minlength=len(STATUSES)).tolist(), strict=True))


def _all_applicants(log: DecisionLog, extended: FloatArray) -> Performance:
    turned_down = log.labels.matured & ~log.policy_approved & ~log.ruled
    if turned_down.any() and not extended[turned_down].any():
        refusal = Figure(reason="Not identified: too few holdout loans have a known outcome.")
        return Performance(0, refusal, refusal, None)
    return measure_performance(log, extended > 0, extended)


def measure_performance(log: DecisionLog, rows: BoolArray, probability: FloatArray) -> Performance:
    applicants = int((rows & log.labels.matured).sum())
    try:
        sample = log.sample(rows, probability)
        weights = sample.weigh().weight[sample.observed]
        pd, defaulted = sample.pd[sample.observed], sample.defaulted[sample.observed]
        if rarer_count(defaulted) < _MIN_PER_OUTCOME:
            raise NotIdentifiedError(
                f"Ranking needs {_MIN_PER_OUTCOME} defaults and {_MIN_PER_OUTCOME} good loans."
            )
    except NotIdentifiedError as error:
        return Performance(applicants, Figure(reason=str(error)), Figure(reason=str(error)), None)
    ranking = Ranking(score=pd, defaulted=defaulted, weights=weights)
    band = _BAND_EDGES[1:-1].searchsorted(pd, side="right")
    return Performance(
        applicants,
        auc=Figure.normal(ranking.auc, ranking.auc_std_error**2, 0, 1),
        ks=Figure.normal(ranking.ks, ranking.ks_std_error**2, 0, 1),
        brier=brier_split(pd=pd, defaulted=defaulted, band=band, weights=weights),
    )


def _cost(log: DecisionLog, economics: Economics) -> Cost:
    rows = np.flatnonzero(log.overridden)
    lent, settled = log.lent[rows], log.labels.known[rows]
    # Money that was lost after the horizon is lost all the same.
    later = log.labels.defaulted_later[rows]
    defaulted = log.labels.defaulted[rows] | later
    bad = settled & defaulted
    priced = not np.isnan(log.amount).all()

    def total(amounts: FloatArray) -> float | None:
        return float(np.nansum(amounts)) if priced else None

    loss = lent * bad * economics.loss_given_default
    earned = lent * (settled & ~bad) * economics.margin
    return Cost(
        overrides=len(rows),
        funded=int(log.labels.funded[rows].sum()),
        settled=int(settled.sum()),
        defaults=int(bad.sum()),
        later_defaults=int((settled & later).sum()),
        loss=total(loss),
        margin_earned=total(earned),
        net_cost=total(loss - earned),
        amount_lent=total(lent),
        amount_unsettled=total(lent * ~settled),
        expected_loss_unsettled=total(
            lent * ~settled * np.maximum(log.pd[rows], defaulted) * economics.loss_given_default
        ),
    )


def _unmeasured(log: DecisionLog) -> Unmeasured:
    matured = log.labels.matured
    rows = matured & (log.approval_probability == 0)
    by_hand = matured & log.manual
    return Unmeasured(
        applicants=int(rows.sum()),
        share=float(rows.sum() / max(matured.sum(), 1)),
        hard_rule=int((rows & log.ruled).sum()),
        not_drawable=int((rows & ~log.ruled).sum()),
        predicted=_mean_pd(log, rows),
        default_rate=Figure(reason="Not identified: these applicants had no chance of a draw."),
        manual_approvals=int((by_hand & log.approved & ~log.policy_approved).sum()),
        manual_declines=int(
            (by_hand & ~log.approved & (log.policy_approved | log.overridden)).sum()
        ),
    )
