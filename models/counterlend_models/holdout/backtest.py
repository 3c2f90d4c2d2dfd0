"""Hide the declined applicants' outcomes on a labelled tape, and see what a holdout recovers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray
from counterlend_models.assessment import APPROVE, DECLINE, amounts, apply_cutoffs, apply_rules
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.crossfit import cross_fitted_pd
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.holdout.estimation import MIN_LOANS, Figure, Sample
from counterlend_models.product import Holdout, Product
from counterlend_models.risk.metrics import auc


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredTape:
    """A tape decided by a model trained on all outcomes, and rescored by one that lacks some."""

    pd: FloatArray
    approved_only_pd: FloatArray
    amount: FloatArray
    ruled: BoolArray
    approved: BoolArray
    declined: BoolArray  # by the score
    defaulted: BoolArray


@dataclass(frozen=True, slots=True)
class Trials:
    """Many runs of the holdout on the same applicants."""

    repeats: int
    refused: int  # runs with too few loans for an estimate; the rest make up the figures below
    mean_loans: float
    mean_estimate: float
    rmse: float
    coverage: float  # the share of 95% intervals that held the truth
    mean_interval_width: float
    first: Figure  # what one report would have said


@dataclass(frozen=True, slots=True)
class Backtest:
    rows: int
    approved: int
    declined: int
    reachable: int  # the declined whom the holdout could draw; every rate below is theirs
    true_default_rate: float
    approved_only_estimate: float
    approved_only_error: float  # nothing in it is drawn, so this is also its RMSE
    holdout: Trials
    rmse_ratio: float | None  # the holdout's over the approved-only model's
    auc_all_applicants: float  # of the approved-only model, as is the next
    auc_approved: float
    mean_amount_lent: float | None  # through overrides of the declined, in one run
    mean_net_cost: float | None


def score_tape(
    product: Product,
    *,
    columns: Columns,
    defaulted: BoolArray,
    decline_share: float | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> ScoredTape:
    """`decline_share` declines that share of the riskiest, in place of the policy's cut-offs."""

    def scores(name: str, visible: BoolArray | None) -> FloatArray:
        return cross_fitted_pd(
            product,
            columns=columns,
            defaulted=defaulted,
            visible=visible,
            seed=seed,
            progress=lambda step: progress(f"Training on {name}, {step}"),
        )

    pd, ruled = scores("all outcomes", None), apply_rules(product, columns)[1] != APPROVE
    if decline_share is None:
        verdict = apply_cutoffs(product.policy, pd)
    else:
        verdict = np.where(pd >= np.quantile(pd, 1 - decline_share), DECLINE, APPROVE)
    approved, declined = ~ruled & (verdict == APPROVE), ~ruled & (verdict == DECLINE)
    if not (approved.any() and declined.any()):
        raise NotIdentifiedError(
            f"The policy approves {approved.sum():,} rows and its score declines "
            f"{declined.sum():,}. A backtest needs both: set a share to decline."
        )
    try:
        approved_only_pd = scores("approved loans only", approved)
    except NotIdentifiedError as error:
        raise NotIdentifiedError(
            f"The {approved.sum():,} approved loans alone cannot train a model to compare with. "
            f"{error} Decline a smaller share, or use a longer tape."
        ) from None
    return ScoredTape(
        pd=pd,
        approved_only_pd=approved_only_pd,
        amount=amounts(product, columns),
        ruled=ruled,
        approved=approved,
        declined=declined,
        defaulted=defaulted,
    )


def run_trials(
    *,
    pd: FloatArray,
    probability: FloatArray,
    defaulted: BoolArray,
    repeats: int,
    rng: np.random.Generator,
) -> Trials:
    """Draw again and again, and compare each estimate with these rows' own default rate."""
    truth, figures, loans = defaulted.mean(), [], 0
    for _ in range(repeats):
        drawn = rng.random(len(pd)) < probability
        if drawn.sum() >= MIN_LOANS:
            sample = Sample(
                pd=pd, probability=probability, observed=drawn, defaulted=defaulted & drawn
            )
            figures.append(sample.default_rate().figure)
            loans += int(drawn.sum())
    if not figures:
        raise NotIdentifiedError(
            f"The holdout would draw about {probability.sum():.0f} declined applicants, and an "
            f"estimate needs {MIN_LOANS}. Raise epsilon or the caps, or use a longer tape."
        )
    estimates = np.array([figure.estimate for figure in figures])
    low, high = np.array([figure.interval for figure in figures]).T
    return Trials(
        repeats=repeats,
        refused=repeats - len(figures),
        mean_loans=loans / len(figures),
        mean_estimate=float(estimates.mean()),
        rmse=float(np.sqrt(np.mean((estimates - truth) ** 2))),
        coverage=float(np.mean((low <= truth) & (truth <= high))),
        mean_interval_width=float(np.mean(high - low)),
        first=figures[0],
    )


def backtest(
    product: Product, tape: ScoredTape, *, holdout: Holdout, repeats: int, rng: np.random.Generator
) -> Backtest:
    """The holdout's bands and caps apply. Its monthly budget does not, and take-up is complete."""
    probability = draw_probabilities(holdout, pd=tape.pd, amount=tape.amount, ruled=tape.ruled)
    rows = tape.declined & (probability > 0)
    probability, defaulted = probability[rows], tape.defaulted[rows]
    # The deciding model learned from hidden outcomes, so the estimator must not lean on it.
    blind = tape.approved_only_pd
    trials = run_trials(
        pd=blind[rows], probability=probability, defaulted=defaulted, repeats=repeats, rng=rng
    )
    truth, guess = float(defaulted.mean()), float(blind[rows].mean())
    lent, priced = probability * tape.amount[rows], not np.isnan(tape.amount).all()
    cost = -product.economics.profit_per_unit(defaulted.astype(np.float64))
    return Backtest(
        rows=len(tape.pd),
        approved=int(tape.approved.sum()),
        declined=int(tape.declined.sum()),
        reachable=int(rows.sum()),
        true_default_rate=truth,
        approved_only_estimate=guess,
        approved_only_error=abs(guess - truth),
        holdout=trials,
        rmse_ratio=trials.rmse / abs(guess - truth) if guess != truth else None,
        auc_all_applicants=auc(score=blind, defaulted=tape.defaulted),
        auc_approved=auc(score=blind[tape.approved], defaulted=tape.defaulted[tape.approved]),
        mean_amount_lent=float(np.nansum(lent)) if priced else None,
        mean_net_cost=float(np.nansum(lent * cost)) if priced else None,
    )
