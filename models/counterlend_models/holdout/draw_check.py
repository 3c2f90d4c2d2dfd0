"""Whether the draws match their logged probabilities, on which every estimate rests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.holdout.log import DecisionLog

# Shared by all the slices, so a sound log fails at most once in a thousand.
_FALSE_ALARM_RATE = 0.001


@dataclass(frozen=True, slots=True)
class DrawCount:
    among: str
    drawn: int
    expected: float
    p_value: float


@dataclass(frozen=True, slots=True)
class DrawCheck:
    passed: bool
    drawn: int
    expected: float
    impossible: int  # drawn although the logged probability is 0, or a hard rule applied
    slices: list[DrawCount]


def check_draws(log: DecisionLog) -> DrawCheck:
    """Needs no outcomes, so it covers every decision, mature or not."""
    rows = np.flatnonzero(log.probability > 0)
    probability, drawn, sure = log.probability[rows], log.drawn[rows], log.policy_approved[rows]
    slices = [
        _count("all", probability, drawn),
        _count("approved by the policy", probability[sure], drawn[sure]),
        _count("referred or declined", probability[~sure], drawn[~sure]),
    ]
    # A budget that is checked only for winners shows here, among those who cost money.
    probability, drawn = probability[~sure], drawn[~sure]
    month = log.decided_on[rows[~sure]].astype("M8[M]")
    for each in np.unique(month):
        inside = month == each
        slices.append(_count(f"referred or declined in {each}", probability[inside], drawn[inside]))
    impossible = int((log.drawn & ((log.probability == 0) | log.ruled)).sum())
    sound = min(each.p_value for each in slices) >= _FALSE_ALARM_RATE / len(slices)
    return DrawCheck(
        sound and not impossible, slices[0].drawn, slices[0].expected, impossible, slices
    )


def _count(among: str, probability: FloatArray, drawn: BoolArray) -> DrawCount:
    """A two-sided test against the binomial with the same mean and variance."""
    count, expected = int(drawn.sum()), float(probability.sum())
    if not expected:
        return DrawCount(among, count, expected, 1.0)
    rate = float(probability @ probability) / expected
    trials = max(expected / rate, count)
    at_most = betainc(trials - count, count + 1, 1 - rate) if count < trials else 1.0
    at_least = betainc(count, trials - count + 1, rate) if count else 1.0
    return DrawCount(among, count, expected, float(min(1, 2 * at_most, 2 * at_least)))
