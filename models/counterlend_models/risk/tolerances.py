"""Cut-offs for a model of underwriters' decisions, from the errors that the lender tolerates."""

import math

import numpy as np
from scipy.stats import binom

from counterlend_models.arrays import BoolArray, FloatArray, effective_count
from counterlend_models.product import Policy

_CONFIDENCE = 0.95
_STEPS = 10_000  # cut-offs are given to four decimals


def tolerated_policy(
    policy: Policy,
    *,
    pd: FloatArray,
    rejected: BoolArray,
    weights: FloatArray,
    wrong_rejections: float | None,
    wrong_approvals: float | None,
) -> Policy:
    """Move the cut-offs that have a tolerance. `pd` must be of rows that the model left out.

    A wrong rejection declines an application that an underwriter approved, and its rate is a
    share of those; a wrong approval is the reverse. With too few rows to vouch for a rate,
    nothing is declined, or nothing approved.
    """
    approve_below, decline_from = policy.approve_below, policy.decline_from
    if wrong_rejections:
        bound = _upper_bound(pd[~rejected], weights[~rejected], wrong_rejections)
        decline_from = min(math.floor(bound * _STEPS + 1) / _STEPS, 1.0)
    if wrong_approvals:
        bound = _upper_bound(1 - pd[rejected], weights[rejected], wrong_approvals)
        approve_below = math.floor((1 - bound) * _STEPS) / _STEPS
    if approve_below > decline_from:
        # Either cut-off only grows safer as it moves away from the errors that it limits.
        approve_below = decline_from = approve_below if not wrong_rejections else decline_from
    return policy.model_copy(update={"approve_below": approve_below, "decline_from": decline_from})


def _upper_bound(scores: FloatArray, weights: FloatArray, rate: float) -> float:
    """A score that at most `rate` of the population exceeds, with 95% confidence; or 1.

    It is an order statistic, as in Tong, Feng and Li (2018). The plain quantile would break the
    tolerance half the time.
    """
    size = round(effective_count(weights))
    above = binom.ppf(1 - _CONFIDENCE, size, rate) - 1
    if above < 0:
        return 1.0
    order = np.argsort(-scores, kind="stable")
    passed = weights[order].cumsum() / weights.sum() * size
    return float(scores[order[passed.searchsorted(above + 1e-6)]])
