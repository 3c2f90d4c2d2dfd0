"""Before any draw: the band rates that buy the most, and the precision to expect of them."""

import datetime as dt
import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.draws import draw_probabilities, within_caps
from counterlend_models.holdout.estimation import MIN_LOANS, Figure, effective_size
from counterlend_models.holdout.labels import add_months, last_day
from counterlend_models.product import MAX_MONEY, Band, Holdout, Product

type Unit = Literal["amount", "expected_loss", "count"]

_MIN_APPLICANTS = 20
_NEAR_BANDS, _FAR_BANDS = 2, 3


@dataclass(frozen=True, slots=True)
class Budget:
    """A month's overrides: their amount, their expected loss after take-up, or their number."""

    unit: Unit
    monthly: float


@dataclass(frozen=True, slots=True)
class Precision:
    months: int  # of draws
    ready_on: dt.date  # when the last of those vintages matures
    loans: float
    margin: float | None  # half the width of the 95% interval; None with too few loans


@dataclass(frozen=True, slots=True)
class Question:
    """The default rate of some applicants whom the holdout can reach."""

    from_pd: float
    to_pd: float
    share_of_applicants: float
    predicted: float
    variance_ratio: float  # planned over uniform
    planned: list[Precision]
    uniform: list[Precision]


@dataclass(frozen=True, slots=True)
class Forecast:
    budget: Budget
    uniform_epsilon: float  # the single rate that costs the same
    monthly_overrides: float
    monthly_amount_approved: float | None
    monthly_expected_loss: float | None
    unreachable_share: float  # of those turned down: under a hard rule, or over a cap
    next_points: Question
    declined: Question | None  # None when every reachable applicant is referred
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Plan:
    holdout: Holdout
    forecast: Forecast


def plan_holdout(
    product: Product,
    *,
    pd: FloatArray,
    amount: FloatArray,
    ruled: BoolArray,
    monthly_applications: float,
    take_up: float,
    start: dt.date,
    budget: Budget | None = None,
    points: float = 10,
    focus: float = 0.8,
    months: tuple[int, ...] = (3, 6, 12),
) -> Plan:
    """Spend the `focus` share of the budget on the next `points` of approval rate.

    The rest keeps every other reachable applicant measurable. Within each part, a band's rate is
    in proportion to the outcome's standard deviation over the root of a draw's cost, which is
    Neyman's allocation with costs. The arrays describe typical applicants, from a tape or the
    log. Without a budget, the plan spends what the product's holdout does.
    """
    turned_down = ~ruled & (pd >= product.policy.approve_below)
    reachable = turned_down & within_caps(product.holdout, pd=pd, amount=amount, ruled=ruled)
    per_row = monthly_applications / max(len(pd), 1)
    budget = budget or _present_budget(
        product, pd[turned_down], amount[turned_down], per_row=per_row
    )
    if budget.unit != "count":
        if np.isnan(amount).all():
            raise NotIdentifiedError("Without loan amounts, the budget must be a count.")
        reachable &= ~np.isnan(amount)
    if reachable.sum() < _MIN_APPLICANTS:
        raise NotIdentifiedError(
            f"A plan needs {_MIN_APPLICANTS} applicants whom the score turns down and the "
            f"holdout's caps allow, and there are {reachable.sum()}. A tape of approved loans "
            "holds few: use recent applications, declines included."
        )
    near_end = _rounded(np.quantile(pd[turned_down], min(points / 100 / turned_down.mean(), 1)))
    if near_end <= (lowest := pd[turned_down].min()):
        # Tied scores move together, so the smallest step takes in all of the lowest.
        near_end = float(pd[pd > lowest].min(initial=1.0))
    total, rejected = len(pd), int((turned_down | ruled).sum())
    pd, amount = pd[reachable], amount[reachable]
    if (pd >= near_end).sum() < _MIN_APPLICANTS:
        near_end = 1.0
    near = (pd < near_end) | (near_end == 1)
    if not near.any():
        raise NotIdentifiedError("The holdout can reach nobody in those points of approval rate.")

    loss = take_up * pd * amount * product.economics.loss_given_default
    cost = per_row * {"amount": amount, "expected_loss": loss}.get(budget.unit, np.ones(len(pd)))
    if not cost[near].any():
        raise NotIdentifiedError("These overrides cost nothing in that unit; budget by count.")
    edges = [
        *_edges(pd[near], product.policy.approve_below, near_end, _NEAR_BANDS),
        *_edges(pd[~near], near_end, 1.0, _FAR_BANDS),
        1.0,
    ]
    band = np.searchsorted(edges[1:-1], pd, side="right")
    costs = np.bincount(band, cost).astype(float)
    spreads = np.bincount(band, pd * (1 - pd)).astype(float) * np.bincount(band)
    is_near = np.array(edges[:-1]) < near_end

    def allocate(spend: float) -> FloatArray:
        rates = np.empty(len(costs))
        first = min(max(focus * spend, spend - costs[~is_near].sum()), costs[is_near].sum())
        for part, share in ((is_near, first), (~is_near, spend - first)):
            rates[part] = _neyman(spreads[part], costs[part], share)
        return np.array([_rounded(rate) for rate in rates])

    rates = allocate(budget.monthly)
    if budget.unit != "expected_loss":
        # The budget is a hard cap, so aim one standard deviation under it.
        rates = allocate(budget.monthly / (1 + (per_row * rates[band].sum()) ** -0.5))
    epsilon = rates[band]
    uniform, overrides = float(epsilon @ cost / cost.sum()), float(per_row * epsilon.sum())
    offered = float(per_row * np.nansum(epsilon * amount))
    # A loss budget becomes a cap on money lent that chance alone will rarely reach.
    ceiling = offered + 3 * math.sqrt(per_row * np.nansum(epsilon * amount**2))
    cap = budget.monthly if budget.unit == "amount" else float(math.ceil(ceiling))
    holdout = Holdout(
        epsilon=float(rates.min()),
        bands=[
            Band(from_pd=low, to_pd=high, epsilon=rate)
            for (low, high), rate in zip(itertools.pairwise(edges), rates.tolist(), strict=True)
        ],
        max_pd=product.holdout.max_pd,
        max_amount=product.holdout.max_amount,
        monthly_budget=None if budget.unit == "count" else min(cap, MAX_MONEY),
        monthly_count=math.ceil(budget.monthly) if budget.unit == "count" else None,
    )

    def question(rows: BoolArray, low: float, high: float) -> Question:
        designs = epsilon[rows], np.full(rows.sum(), uniform)
        variances = [_variance(pd[rows], design) for design in designs]
        planned, plain = (
            [_precision(product, pd[rows], design, per_row * take_up, start, n) for n in months]
            for design in designs
        )
        share, predicted = float(rows.sum() / total), float(pd[rows].mean())
        return Question(low, high, share, predicted, variances[0] / variances[1], planned, plain)

    declined, priced = pd >= product.policy.decline_from, not np.isnan(amount).all()
    next_points = question(near, product.policy.approve_below, near_end)
    forecast = Forecast(
        budget=budget,
        uniform_epsilon=uniform,
        monthly_overrides=overrides,
        monthly_amount_approved=offered if priced else None,
        monthly_expected_loss=float(per_row * np.nansum(epsilon * loss)) if priced else None,
        unreachable_share=1 - len(pd) / rejected,
        next_points=next_points,
        declined=question(declined, product.policy.decline_from, 1.0) if declined.any() else None,
        warnings=_warnings(holdout, overrides, float(turned_down.mean())),
    )
    return Plan(holdout, forecast)


def _present_budget(
    product: Product, pd: FloatArray, amount: FloatArray, *, per_row: float
) -> Budget:
    holdout = product.holdout
    by_count = holdout.monthly_count is not None or np.isnan(amount).all()
    drawn = draw_probabilities(holdout, pd=pd, amount=amount, ruled=np.zeros(len(pd), dtype=bool))
    spent = per_row * float(drawn.sum() if by_count else np.nansum(drawn * amount))
    limits = [x for x in (spent, holdout.monthly_count, holdout.monthly_budget) if x]
    if not limits:
        raise NotIdentifiedError(
            "The product's holdout spends nothing on these applicants, so give a budget: "
            "an amount, an expected loss or a count."
        )
    return Budget("count" if by_count else "amount", float(min(limits)))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _edges(pd: FloatArray, low: float, high: float, bands: int) -> list[float]:
    """The lower edges of bands with about equal numbers, none of them empty."""
    if not len(pd):
        return []
    inner = sorted({_rounded(edge) for edge in np.quantile(pd, np.arange(1, bands) / bands)})
    edges = [low]
    for edge in inner:
        if edge < high and ((pd >= edges[-1]) & (pd < edge)).any() and (pd >= edge).any():
            edges.append(edge)
    return edges


def _neyman(spreads: FloatArray, costs: FloatArray, spend: float) -> FloatArray:
    """Minimise Σ spread / rate, given Σ cost × rate = spend and no rate above 1."""
    if spend >= costs.sum():
        return np.ones(len(costs))
    merit = np.sqrt(np.maximum(spreads, 1e-12) / np.maximum(costs, 1e-12 * costs.sum()))

    def rates(log_scale: float) -> FloatArray:
        capped: FloatArray = np.minimum(merit * math.exp(log_scale), 1)
        return capped

    return rates(brentq(lambda log_scale: rates(log_scale) @ costs - spend, -200, 200))


def _variance(pd: FloatArray, epsilon: FloatArray) -> float:
    """Of the doubly robust estimate, times the number of applicants, if the PDs are right."""
    return float(np.mean(pd * (1 - pd) / epsilon) + pd.var())


def _precision(
    product: Product,
    pd: FloatArray,
    epsilon: FloatArray,
    takers_per_row: float,
    start: dt.date,
    months: int,
) -> Precision:
    takers, rate = months * takers_per_row * len(pd), float(pd.mean())
    kish, loans = takers / float(np.mean(1 / epsilon)), takers * float(epsilon.mean())
    size = effective_size(rate=rate, variance=_variance(pd, epsilon) / takers, kish=kish)
    interval = Figure.wilson(rate, size).interval
    last_draw = add_months(np.array([start], dtype="M8[D]"), months) - np.timedelta64(1, "D")
    due_on = last_day(add_months(last_draw, product.outcome.horizon_months).astype("M8[M]"))
    margin = (interval[1] - interval[0]) / 2 if interval and loans >= MIN_LOANS else None
    return Precision(months, due_on.item(), loans, margin)


def _warnings(holdout: Holdout, overrides: float, turned_down: float) -> list[str]:
    found = {
        "The budget buys under 3 overrides a month. Larger loans will often not fit in it, and "
        "go unmeasured.": overrides < 3,
        "A band's rate is 1, which approves all of it while the budget lasts. Consider a smaller "
        "budget or more points.": any(band.epsilon == 1 for band in holdout.bands),
        "The score turns down under 10% of these applicants. If they are past loans, real "
        "applicants are riskier and these rates will overspend: plan on recent applications, "
        "declines included.": turned_down < 0.1,
    }
    return [warning for warning, applies in found.items() if applies]
