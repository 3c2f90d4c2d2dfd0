"""Whether like loans default at another rate than they did, whoever approved them."""

import math

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, logit
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import two_sided
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.book import Addition, Book, add_terms
from counterlend_models.monitors.drift_results import PolicyShift, Rates
from counterlend_models.monitors.split import Compared, compared_loans
from counterlend_models.monitors.windows import Vintages

# A loan has no counterparts when its odds of being recent are this many times the usual.
_OVERLAP = 10
_MIN_IN_OVERLAP = _MIN_OF_A_KIND = 50


def window_effect(
    *, defaulted: BoolArray, recent: BoolArray, risk: FloatArray, controls: list[FloatArray]
) -> tuple[float, float, int]:
    """The average effect on default of being a recent loan, its variance, and the loans used.

    Augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994). The outcome model is
    the log-odds `risk`, recalibrated in each window, and the propensity is logistic in `controls`.
    It is consistent if either is right.
    """
    y, ones = defaulted.astype(float), np.ones(len(recent))
    propensity = fit_logistic(with_intercept(*controls), recent.astype(float), ones)
    usual = logit(np.array(recent.mean()))
    kept = np.abs(propensity.log_odds - usual) <= math.log(_OVERLAP)
    if min((kept & recent).sum(), (kept & ~recent).sum()) < _MIN_IN_OVERLAP:
        raise NotIdentifiedError("The two windows' loans are too unlike each other to compare.")
    y, recent, risk, chance = y[kept], recent[kept], risk[kept], propensity.pd[kept]
    design = with_intercept(risk - risk.mean())

    def fitted(weights: FloatArray) -> FloatArray:
        return fit_logistic(design, y, weights, offset=risk).pd

    def imputed(side: BoolArray, chance: FloatArray) -> FloatArray:
        expected, weights = fitted(side.astype(float)), side / chance
        result: FloatArray = expected + weights / weights.mean() * (y - expected)
        return result

    scores = imputed(recent, chance) - imputed(~recent, 1 - chance)
    # A window that happens to have few defaults would otherwise look precise as well as different.
    pooled = fitted(ones[kept])
    with_no_effect = np.mean(pooled * (1 - pooled) / (chance * (1 - chance)))
    return float(scores.mean()), float(max(scores.var(), with_no_effect) / len(y)), len(y)


def _manual_change(loans: Compared, manual: BoolArray) -> Addition | None:
    """A difference in differences, in log-odds.

    People approve a small part of the book, so the average effect dilutes a change in that part.
    """
    if np.bincount(2 * loans.recent + manual, minlength=4).min() < _MIN_OF_A_KIND:
        return None
    recent, chosen = loans.recent.astype(float), manual.astype(float)
    base = [*loans.controls, recent, chosen]
    return add_terms(loans.defaulted, base, recent * chosen, loans.risk)


def policy_shift(book: Book, vintages: Vintages) -> PolicyShift:
    log = book.log
    try:
        loans = compared_loans(book, vintages, log.labels.funded)
        effect, variance, used = window_effect(
            defaulted=loans.defaulted, recent=loans.recent, risk=loans.risk, controls=loans.controls
        )
    except NotIdentifiedError as error:
        return PolicyShift(reading=str(error))
    figure = Figure.normal(effect, variance)
    assert figure.interval is not None
    low, high = (100 * end for end in figure.interval)
    before, after = (
        float(log.approved[rows].mean()) for rows in (vintages.reference, vintages.current)
    )
    reading = (
        f"For like loans, the recent vintages' default rate differs by {100 * effect:+.1f} points "
        f"({low:+.1f} to {high:+.1f}), while approvals went from {before:.0%} to {after:.0%}."
    )
    manual = _manual_change(loans, ~log.sampled[loans.rows])
    ratio = manual.odds_ratio if manual else None
    if ratio and ratio.interval:
        reading += (
            f" Beyond any change in other loans, manual approvals default at {ratio.estimate:.2f} "
            f"times their earlier odds ({ratio.interval[0]:.2f} to {ratio.interval[1]:.2f})."
        )
    return PolicyShift(
        reading=reading,
        effect=figure,
        unadjusted=float(
            loans.defaulted[loans.recent].mean() - loans.defaulted[~loans.recent].mean()
        ),
        p_value=two_sided(effect / math.sqrt(max(variance, 1e-300))),
        loans=used,
        outside_overlap=len(loans.rows) - used,
        approval_rate=Rates(before, after),
        manual_odds_ratio=ratio,
        manual_p_value=manual.p_value if manual else None,
    )
