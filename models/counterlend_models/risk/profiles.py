"""Each feature's distribution, its tie to the outcome, and what the model makes of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from counterlend_models.arrays import Columns, FloatArray, Matrix, expit, is_missing
from counterlend_models.encoding import RARE
from counterlend_models.risk.banding import MISSING, UNSEEN, by_value
from counterlend_models.risk.findings import FeatureProfile
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.performance import Scored

CHARTED = 16
_BINS = 10
_LEVELS = 30
_GRID = 15


def profile_features(
    model: RiskModel, columns: Columns, scored: Scored, unseen: Matrix, weights: FloatArray
) -> list[FeatureProfile]:
    """Most important first. Importance and dependence are averages over the rows of `unseen`."""
    importance = np.average(np.abs(model.forest.contributions(unseen)), axis=0, weights=weights)
    profiles = []
    for rank, index in enumerate(np.argsort(-importance, kind="stable").tolist()):
        name = model.encoder.names[index]
        values = columns[name]
        known = ~is_missing(values)
        is_number = values.dtype != object and known.any()
        charted, most = rank < CHARTED, _LEVELS if values.dtype == object else _BINS
        profiles.append(
            FeatureProfile(
                name=name,
                missing=1 - float(known.mean()),
                percentiles=_percentiles(values[known]) if is_number else None,
                correlation=_correlation(values[known], scored.take(known)),
                importance=float(importance[index]),
                bins=scored.slices(*by_value(values, most), 0) if charted else [],
                dependence=_dependence(model, index, values, unseen, weights) if charted else [],
            )
        )
    return profiles


def correlations(columns: list[FloatArray]) -> list[list[float | None]]:
    """Between ranks, over the loans that have both values."""
    ranks = [rankdata(values, nan_policy="omit") for values in columns]
    table: list[list[float | None]] = [[1.0] * len(ranks) for _ in ranks]
    for row, one in enumerate(ranks):
        for column, other in enumerate(ranks[:row]):
            both = ~np.isnan(one + other)
            table[row][column] = table[column][row] = _pearson(one[both], other[both], None)
    return table


def _percentiles(values: FloatArray) -> tuple[float, float, float]:
    low, middle, high = (float(f"{x:.4g}") for x in np.quantile(values, [0.01, 0.5, 0.99]))
    return low, middle, high


def _correlation(values: NDArray[Any], scored: Scored) -> float | None:
    if len(values) < 2:
        return None
    if values.dtype != object:
        return _pearson(rankdata(values), scored.defaulted.astype(float), scored.weights)
    # With two outcomes, Cramér's V is the correlation of each level's rate with the outcome.
    place = by_value(values, 50)[1]
    bad, weight = (np.bincount(place, scored.weights * x)[place] for x in (scored.defaulted, 1))
    return _pearson(bad / weight, scored.defaulted.astype(float), scored.weights)


def _pearson(x: FloatArray, y: FloatArray, weights: FloatArray | None) -> float | None:
    if len(x) < 2 or not (np.ptp(x) and np.ptp(y)):
        return None
    covariance = np.cov(x, y, aweights=weights)
    return round(float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])), 4)


def _dependence(
    model: RiskModel, index: int, values: NDArray[Any], unseen: Matrix, weights: FloatArray
) -> list[tuple[float | str, float]]:
    """Friedman's (2001) partial dependence."""
    known = values[~is_missing(values)]
    points: dict[float | str, float] = {}
    if (levels := model.encoder.levels.get(model.encoder.names[index])) is not None:
        labels = by_value(values, _LEVELS)[0]
        points |= {level: levels.index(level) + 1 for level in labels if level in levels}
        points[UNSEEN] = RARE
    elif len(known):
        marks = np.quantile(known, np.linspace(0.01, 0.99, _GRID), method="lower")
        points |= {mark: mark for mark in (float(f"{mark:.4g}") for mark in marks)}
    if len(known) < len(values):
        points[MISSING] = np.nan
    changed, curve = unseen.copy(), []
    for label, value in points.items():
        changed[:, index] = value
        curve.append((label, float(np.average(expit(model.log_odds(changed)), weights=weights))))
    return curve
