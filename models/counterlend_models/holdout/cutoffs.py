"""The cut-off report: what each cut-off, or a draft policy, would have done to the same log."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.assessment import APPROVE, DECLINE, REFER
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.holdout.report import ASSUMPTIONS, log_warnings
from counterlend_models.holdout.valuation import Valuation, Value
from counterlend_models.product import Product

# A draft's verdict on a row that it cannot assess, as after erasure. The logged one then stands.
UNASSESSED = -1
# The smallest group whose approval rate is steady enough to constrain a cut-off.
MIN_GROUP = 100
_VALUING_SHARE = 1 / 3


@dataclass(frozen=True, slots=True)
class CutOff:
    """Approving those below a PD who met no hard rule, and declining the rest."""

    approve_below: float
    approval_rate: float
    swap_in: int  # against the verdicts that were logged
    swap_out: int
    parity: float | None  # the lowest group's approval rate over the highest, at its worst
    value: Value


@dataclass(frozen=True, slots=True)
class Comparison:
    """A policy against the verdicts that were logged."""

    approval_rate: float
    parity: float | None
    value: Value
    swap_in: Value
    swap_out: Value
    # Against those verdicts together with the approvals that people made after them.
    profit_change: Figure
    manual_approvals_replaced: int  # of applicants whom it would approve or decline outright
    new_referrals: int  # no underwriter saw these, so they count as not approved


@dataclass(frozen=True, slots=True)
class Recommendation:
    approve_below: float | None = None  # and `decline_from`, as it refers nobody on their score
    reason: str | None = None  # why there is none
    chosen_on: int = 0  # applications
    valued_on: int = 0
    held_out: Comparison | None = None  # on the applications that had no say in the choice
    clearly_better: bool = False  # whether the whole interval of that profit change is above 0


@dataclass(frozen=True, slots=True)
class CutOffReport:
    as_of: dt.date
    applications: int  # the matured ones, or all of them while no vintage is mature
    next_vintage_due_on: dt.date | None
    money_unit: str
    horizon_months: int  # money counts the defaults within it, and no others
    defaults: int  # of matured loans, within the horizon
    later_defaults: int  # known so far, and priced as good loans
    logged_approval_rate: float
    logged: Value  # the policy's own approvals
    manual_approvals: int  # on top of those
    manual_profit: Figure
    cutoffs: list[CutOff]
    draft: Comparison | None
    max_default_rate: float | None
    min_parity: float | None
    recommendation: Recommendation
    assumptions: tuple[str, ...]
    warnings: list[str]


def cutoff_report(
    log: DecisionLog,
    *,
    product: Product,
    draft_verdict: IntArray | None = None,
    max_default_rate: float | None = None,
    min_parity: float | None = None,
) -> CutOffReport:
    """Value each percentile of the logged PDs, and the product's own cut-offs, as `approve_below`.

    The recommendation is the most profitable of them whose default rate is under the ceiling
    with its whole interval, and whose parity is at or over the floor.
    """
    matured, rows = log.labels.matured, reported_rows(log)
    valuation = Valuation(log, rows, product.economics)
    candidates = _candidates(log.pd[rows & ~log.ruled], product)
    step = np.where(log.ruled, len(candidates), candidates.searchsorted(log.pd, side="right"))
    curve = _curve(log, rows, valuation, candidates, step)
    warnings, draft = log_warnings(log, check_draws(log)), None
    if draft_verdict is not None:
        unassessed = draft_verdict == UNASSESSED
        draft = _compare(log, rows, valuation, np.where(unassessed, log.verdict, draft_verdict))
        if count := int((unassessed & rows).sum()):
            warnings.append(f"The draft cannot assess {count:,} applications, so they do not swap.")
    return CutOffReport(
        as_of=log.labels.as_of,
        applications=int(rows.sum()),
        next_vintage_due_on=log.labels.next_due_on,
        money_unit="per application"
        + (", with every loan counted as 1" if np.isnan(log.amount).all() else ""),
        horizon_months=product.outcome.horizon_months,
        defaults=int((matured & log.labels.defaulted).sum()),
        later_defaults=int((matured & log.labels.defaulted_later).sum()),
        logged_approval_rate=_share(log.policy_approved, rows),
        logged=valuation.of(log.policy_approved),
        manual_approvals=_manual_approvals(log, rows),
        manual_profit=valuation.manual_profit(),
        cutoffs=curve,
        draft=draft,
        max_default_rate=max_default_rate,
        min_parity=min_parity,
        recommendation=_recommend(log, product, curve, step, max_default_rate, min_parity),
        assumptions=ASSUMPTIONS,
        warnings=warnings,
    )


def reported_rows(log: DecisionLog) -> BoolArray:
    """The matured ones. Until there are any, all of them still give approval rates and swaps."""
    matured = log.labels.matured
    return matured if matured.any() else np.ones(len(log), dtype=bool)


def valuing_rows(applicant: IntArray) -> BoolArray:
    """A fixed third of applicants, by Fibonacci hashing, with all their applications."""
    hashed = applicant.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return hashed / 2.0**64 < _VALUING_SHARE


def _candidates(pd: FloatArray, product: Product) -> FloatArray:
    percentiles = np.quantile(pd, np.arange(1, 100) / 100) if len(pd) else pd
    own = [product.policy.approve_below, product.policy.decline_from, 1.0]
    return np.unique([float(f"{value:.3g}") for value in percentiles] + own)


def _share(chosen: BoolArray, rows: BoolArray) -> float:
    return float((chosen & rows).sum() / max(int(rows.sum()), 1))


def _manual_approvals(log: DecisionLog, rows: BoolArray) -> int:
    return int(
        (rows & ~log.policy_approved & ~log.drawn & (log.approved | log.labels.funded)).sum()
    )


def _curve(
    log: DecisionLog, rows: BoolArray, valuation: Valuation, candidates: FloatArray, step: IntArray
) -> list[CutOff]:
    steps, before = len(candidates), log.policy_approved
    kept, added = (
        np.bincount(step[rows & side], minlength=steps).cumsum()[:steps]
        for side in (before, ~before)
    )
    columns = (
        candidates,
        (kept + added) / max(int(rows.sum()), 1),
        added,
        (rows & before).sum() - kept,
    )
    return list(
        map(
            CutOff,
            *(column.tolist() for column in columns),
            _parities(log, rows, step, steps),
            valuation.of_nested(step, steps),
            strict=True,
        )
    )


def _parities(log: DecisionLog, rows: BoolArray, step: IntArray, steps: int) -> list[float | None]:
    worst = np.full(steps, np.nan)
    for grouping in log.groups.values():
        given = rows & (grouping.codes >= 0)
        codes = grouping.codes[given]
        large = np.bincount(codes) >= MIN_GROUP
        if (groups := int(large.sum())) < 2:
            continue
        cell = ((large.cumsum() - 1)[codes] * (steps + 1) + step[given])[large[codes]]
        counts = np.bincount(cell, minlength=groups * (steps + 1)).reshape(groups, -1).cumsum(1)
        rates = counts[:, :-1] / counts[:, -1:]
        highest = rates.max(axis=0)
        ratio = np.divide(rates.min(axis=0), highest, out=np.ones(steps), where=highest > 0)
        worst = np.fmin(worst, ratio)
    return [None if np.isnan(ratio) else ratio for ratio in worst.tolist()]


def _compare(
    log: DecisionLog, rows: BoolArray, valuation: Valuation, verdict: IntArray
) -> Comparison:
    before, approve, changed = log.policy_approved, verdict == APPROVE, verdict != log.verdict
    unreviewed = changed & (verdict != REFER)
    return Comparison(
        approval_rate=_share(approve, rows),
        parity=_parities(log, rows, (~approve).astype(np.int64), 1)[0],
        value=valuation.of(approve),
        swap_in=valuation.of(approve & ~before),
        swap_out=valuation.of(before & ~approve),
        profit_change=valuation.gain(approve, unreviewed=unreviewed),
        manual_approvals_replaced=_manual_approvals(log, rows & unreviewed),
        new_referrals=int((rows & changed & (verdict == REFER)).sum()),
    )


def _recommend(
    log: DecisionLog,
    product: Product,
    curve: list[CutOff],
    step: IntArray,
    ceiling: float | None,
    floor: float | None,
) -> Recommendation:
    """The best of a hundred noisy profits is too high, so other applicants value the choice."""
    if all(point.value.profit.estimate is None for point in curve):
        return Recommendation(reason=curve[0].value.profit.reason)
    if floor is not None and curve[0].parity is None:
        return Recommendation(
            reason=f"A parity floor needs two groups with {MIN_GROUP} matured applications each."
        )
    held_out = valuing_rows(log.applicant)
    choosing, valuing = log.labels.matured & ~held_out, log.labels.matured & held_out
    values = Valuation(log, choosing, product.economics).of_nested(step, len(curve))
    profits, measured = {}, False
    for index, (point, value) in enumerate(zip(curve, values, strict=True)):
        if value.profit.estimate is None or value.default_rate.interval is None:
            continue
        measured = True
        # Parity uses no outcome, so taking it from every row leaks nothing into the valuation.
        fair = floor is None or (point.parity or 0) >= floor
        if fair and (ceiling is None or value.default_rate.interval[1] <= ceiling):
            profits[index] = value.profit.estimate
    if not profits:
        return Recommendation(
            reason="No cut-off that can be measured meets the constraints."
            if measured
            else "There are too few loans to choose on some and value on others."
        )
    best = max(profits, key=profits.__getitem__)
    if profits[best] <= 0:
        return Recommendation(reason="No cut-off that is measured and allowed makes a profit.")
    verdict = np.where(log.ruled, log.verdict, np.where(step <= best, APPROVE, DECLINE))
    comparison = _compare(log, valuing, Valuation(log, valuing, product.economics), verdict)
    change = comparison.profit_change.interval
    # As when underwriters earn more on referrals than any cut-off would. A limit may cost profit.
    if change is not None and change[1] < 0 and ceiling is None and floor is None:
        return Recommendation(
            reason=f"Keep today's practice: even the best, {curve[best].approve_below:g}, earns "
            "clearly less on the applications that had no say in choosing it."
        )
    return Recommendation(
        approve_below=curve[best].approve_below,
        chosen_on=int(choosing.sum()),
        valued_on=int(valuing.sum()),
        held_out=comparison,
        clearly_better=change is not None and change[0] > 0,
    )
