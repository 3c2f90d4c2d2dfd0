"""Intervals, tests and sample hygiene that the designs share."""

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, effective_count
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.results import Interval, Series

MIN_CLUSTERS = 10
_CLEAR_P = 0.001
_MATERIAL_SHARE = 0.01


def critical_value(freedom: float = np.inf) -> float:
    return float(stdtrit(freedom, 0.975))


def interval_around(estimate: float, std_error: float, freedom: float = np.inf) -> Interval:
    margin = critical_value(freedom) * std_error
    return float(estimate - margin), float(estimate + margin)


def two_sided(statistic: float, freedom: float = np.inf) -> float:
    return float(2 * stdtr(freedom, -abs(statistic)))


def summed(scores: FloatArray, clusters: IntArray | None) -> FloatArray:
    """Independent terms whose sum is that of the scores."""
    return scores if clusters is None else np.bincount(clusters, scores).astype(np.float64)


def number_clusters(clusters: IntArray | None) -> tuple[IntArray | None, float]:
    """Codes from 0, and the degrees of freedom that they leave."""
    if clusters is None:
        return None, np.inf
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < MIN_CLUSTERS:
        raise NotIdentifiedError(
            f"There are {len(sizes)} clusters, and a clustered error needs {MIN_CLUSTERS}."
        )
    return codes, max(effective_count(sizes.astype(float)) - 1, 1.0)


def complete(columns: dict[str, FloatArray], notes: list[str]) -> BoolArray:
    """The rows that have every one of these. Nothing is imputed, and `notes` gets the count."""
    kept = np.ones(len(next(iter(columns.values()))), dtype=bool)
    for name, values in columns.items():
        present = np.isfinite(values)
        if lost := np.count_nonzero(kept & ~present):
            notes.append(f"Left out {lost:,} rows that lack {name}.")
        kept &= present
    return kept


def require_variation(values: FloatArray, name: str) -> None:
    if not len(values) or values.min() == values.max():
        raise NotIdentifiedError(f"There is no variation in {name} among the usable rows.")


def differs_by_level(values: FloatArray, codes: IntArray) -> bool:
    """Whether levels explain a clear and material share of the variance, by a one-way F test."""
    sizes, centred = np.bincount(codes), values - values.mean()
    levels, total = np.count_nonzero(sizes), float(centred @ centred)
    if not (1 < levels < len(values) and total):
        return False
    between = float(np.sum(np.bincount(codes, centred) ** 2 / np.maximum(sizes, 1)))
    noise = max(total - between, 1e-12 * total) / (len(values) - levels)
    by_chance = (levels - 1) * noise
    is_clear = fdtrc(levels - 1, len(values) - levels, between / by_chance) < _CLEAR_P
    return bool(is_clear and between - by_chance > _MATERIAL_SHARE * total)


def binned_means(name: str, x: FloatArray, y: FloatArray, bins: int = 20) -> Series:
    """Means in bins of about equal size, which keep ties together and show no single row."""
    bins = int(np.clip(len(x) // 20, 1, bins))
    edges = np.unique(np.quantile(x[:: 1 + len(x) // 50_000], np.arange(1, bins) / bins))
    place = edges.searchsorted(x, side="right")
    count = np.bincount(place)
    shown = count >= min(5, int(count.max()))
    at, mean, square = (np.bincount(place, v)[shown] / count[shown] for v in (x, y, y * y))
    errors = np.sqrt(np.maximum(square - mean**2, 0) / np.maximum(count[shown] - 1, 1))
    return Series(
        name, at.tolist(), mean.tolist(), list(map(interval_around, mean, errors, strict=True))
    )
