"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer 2002), for rows with categories and gaps."""

import numpy as np
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from counterlend_models.arrays import BoolArray, IntArray, Matrix

_NEIGHBOURS = 5
# Finding neighbours takes time in proportion to the rows times this.
_MAX_CANDIDATES = 10_000


def synthetic_rows(
    matrix: Matrix, *, count: int, categorical: BoolArray, rng: np.random.Generator
) -> tuple[Matrix, IntArray]:
    """New rows, each between a row and one of its nearest neighbours; and each one's source row.

    Distance is in ranks, so that no unit or outlier dominates. A category, a yes-or-no value, or
    a value that either row lacks is the source's.
    """
    ranks = np.nan_to_num(rankdata(matrix, axis=0, nan_policy="omit") / len(matrix), nan=-0.5)
    candidates = rng.permutation(len(matrix))[:_MAX_CANDIDATES]
    nearest = min(_NEIGHBOURS + 1, len(candidates))
    finder = NearestNeighbors(n_neighbors=nearest, algorithm="brute").fit(ranks[candidates])
    neighbours = candidates[finder.kneighbors(ranks, return_distance=False)]
    sources = rng.integers(len(matrix), size=count)
    start, end = matrix[sources], matrix[neighbours[sources, rng.integers(1, nearest, size=count)]]
    share = rng.random((count, 1), dtype=np.float32)
    two_valued = np.array([len(np.unique(column[~np.isnan(column)])) <= 2 for column in matrix.T])
    kept = categorical | two_valued | np.isnan(end)
    return np.where(kept, start, start * (1 - share) + end * share), sources
