"""Simulated defaults with a known effect, one world for each design.

Each returns an estimator's arguments and the truth. Plain comparisons are biased in all of them.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr

from counterlend_models.arrays import FloatArray

type World = tuple[dict[str, Any], float]


def _draw(rng: Generator, chance: FloatArray) -> FloatArray:
    return (rng.random(chance.shape) < chance) * 1.0


def confounded(rng: Generator, rows: int = 2_000, controls: int = 4, binary: bool = True) -> World:
    """Riskier borrowers are treated more often, along a curve."""
    x = rng.normal(size=(controls, rows))
    risk = x[0] + 0.5 * np.abs(x[1]) + 0.4 * x[2] * (x[0] > 0) - 0.4
    base = 0.1 + 0.3 * expit(1.5 * risk)
    treatment = (
        _draw(rng, expit(0.7 * risk)) if binary else np.tanh(risk) + rng.uniform(-1, 1, rows)
    )
    effect = -0.06 if binary else 0.04
    outcome = _draw(rng, base + effect * treatment)
    named = {f"x{index}": column for index, column in enumerate(x)}
    return {"outcome": outcome, "treatment": treatment, "controls": named}, effect


def encouraged(rng: Generator, rows: int = 4_000, strength: float = 0.6) -> World:
    """A random offer raises take-up, which a hidden risk raises too."""
    hidden, offer, income = (
        rng.normal(size=rows),
        _draw(rng, np.full(rows, 0.5)),
        rng.normal(size=rows),
    )
    treatment = _draw(rng, ndtr(strength * offer + hidden + 0.3 * income - 0.3))
    outcome = _draw(rng, 0.05 + 0.3 * expit(2 * hidden - income) + 0.1 * treatment)
    data = {"outcome": outcome, "treatment": treatment, "instrument": offer}
    return data | {"controls": {"income": income}}, 0.1


def officers(rng: Generator, rows: int = 4_000, count: int = 40, spread: float = 0.4) -> World:
    officer, hidden = rng.integers(0, count, rows), rng.normal(size=rows)
    treatment = _draw(rng, ndtr(spread * np.linspace(-1.7, 1.7, count)[officer] - hidden))
    outcome = _draw(rng, 0.05 + 0.3 * expit(2 * hidden) + 0.1 * treatment)
    return {"outcome": outcome, "treatment": treatment, "officer": officer}, 0.1


def rollout(
    rng: Generator,
    adoption: list[int],
    periods: int = 10,
    loans: int = 40,
    growth: float = 0.0,
    drift: float = 0.0,
) -> World:
    """`adoption` is each branch's first treated period. A branch's shocks persist."""
    since = np.arange(periods)[:, None] - np.array(adoption)
    treated, adopts = since >= 0, np.array(adoption) < periods
    shocks = rng.normal(0, 0.006, since.shape).cumsum(axis=0)
    usual = rng.uniform(0.15, 0.25, len(adoption)) + 0.05 * adopts + shocks
    usual += np.arange(periods)[:, None] * (0.005 + drift * adopts)
    effect = treated * (-0.04 - growth * since)
    time, unit = np.indices(since.shape).reshape(2, -1).repeat(loans, axis=1)
    data = {
        "outcome": _draw(rng, (usual + effect)[time, unit]),
        "treatment": treated[time, unit] * 1.0,
        "unit": unit,
        "time": time,
    }
    return data, float((effect.sum(axis=0)[adopts] / treated.sum(axis=0)[adopts]).mean())


def threshold(rng: Generator, rows: int = 5_000, fuzzy: bool = False, tied: bool = False) -> World:
    score = rng.normal(670, 50, rows)
    score = score.round() if tied else score
    above, hidden = score >= 660, rng.normal(size=rows)
    treatment = _draw(rng, ndtr(2 * above - 1 + 0.5 * hidden)) if fuzzy else above * 1.0
    chance = 0.1 + 0.4 * expit((640 - score) / 35) + 0.05 * np.tanh(hidden) + 0.08 * treatment
    data = {"outcome": _draw(rng, chance), "running": score, "cutoff": 660.0}
    return data | ({"treatment": treatment} if fuzzy else {}), 0.08
