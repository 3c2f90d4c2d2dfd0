"""Small logistic regressions, with the offsets and influence values that scikit-learn lacks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from counterlend_models.arrays import BoolArray, FloatArray, IntArray

# A normal prior of 10 log-odds per standard deviation: it matters only where a column separates
# the outcomes, or repeats another.
WEAK_PENALTY = 0.01
_MAX_STEPS = 60
_TOLERANCE = 1e-4  # in log-likelihood


@dataclass(frozen=True, slots=True)
class Logistic:
    coefficients: FloatArray
    log_odds: FloatArray
    pd: FloatArray
    hessian: FloatArray
    loss: float

    def influence(
        self, design: FloatArray, weights: FloatArray, of: slice = slice(None)
    ) -> FloatArray:
        """Rows by coefficients. Its Gram matrix is their covariance."""
        # Each outcome's variance is p(1 − p). Squared errors would understate it where few default.
        noise = weights * np.sqrt(self.pd * (1 - self.pd))
        return np.asarray(design @ np.linalg.inv(self.hessian)[:, of] * noise[:, None])


def log_losses(outcome: BoolArray | FloatArray, log_odds: FloatArray) -> FloatArray:
    losses: FloatArray = np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0)
    return losses - outcome * log_odds


def standardise(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Columns with mean 0 and variance 1, and what each was divided by."""
    spread = columns.std(axis=0)
    spread[spread <= 1e-12 * np.abs(columns).max(axis=0, initial=0)] = 1.0
    return (columns - columns.mean(axis=0)) / spread, spread


def normal_scores(values: FloatArray) -> FloatArray:
    """Ranks on a normal scale, which no outlier can sway. A missing value takes the middle."""
    known, scores = np.isfinite(values), np.zeros(len(values))
    scores[known] = ndtri(rankdata(values[known]) / (known.sum() + 1))
    return scores


def with_intercept(*blocks: FloatArray) -> FloatArray:
    return side_by_side(np.ones(len(blocks[0])), *blocks)


def side_by_side(*blocks: FloatArray) -> FloatArray:
    """Columns stored one after another, which makes sums down them several times as fast."""
    return np.vstack([np.ascontiguousarray(block.T) for block in blocks]).T


def fit_logistic(
    design: FloatArray,
    outcome: FloatArray,
    weights: FloatArray,
    *,
    offset: FloatArray | float = 0.0,
    penalty: float = WEAK_PENALTY,
    start: FloatArray | None = None,
) -> Logistic:
    """Newton's method with step halving. The first column is the intercept."""
    ridge = _ridge(design, penalty)
    beta = np.zeros(design.shape[1])
    if start is not None:
        beta[: len(start)] = start

    def evaluate(beta: FloatArray) -> tuple[FloatArray, float]:
        log_odds = design @ beta + offset
        return log_odds, float(weights @ log_losses(outcome, log_odds) + ridge @ beta**2 / 2)

    log_odds, loss = evaluate(beta)
    for _ in range(_MAX_STEPS):
        pd = expit(log_odds)
        hessian = _gram(design, weights * pd * (1 - pd)) + np.diag(ridge)
        score = design.T @ (weights * (outcome - pd)) - ridge * beta
        step = np.linalg.solve(hessian, score)
        if step @ score < _TOLERANCE:
            break
        while (trial := evaluate(beta + step))[1] > loss + _TOLERANCE:
            step /= 2
        beta, (log_odds, loss) = beta + step, trial
    return Logistic(beta, log_odds, expit(log_odds), hessian, loss)


def fit_linear(
    design: FloatArray, targets: FloatArray, weights: FloatArray, *, penalty: float = WEAK_PENALTY
) -> FloatArray:
    """Weighted ridge coefficients, for one target or a column of each."""
    gram = _gram(design, weights) + np.diag(_ridge(design, penalty))
    return np.linalg.solve(gram, design.T @ (targets.T * weights).T).astype(np.float64)


def unseen_residuals(
    design: FloatArray, targets: FloatArray, folds: IntArray, *, penalty: float
) -> FloatArray:
    """Each column of `targets`, less its ridge prediction from the rows of the other folds."""
    left = targets.copy()
    for fold in np.unique(folds):
        unseen = folds == fold
        left[unseen] -= design[unseen] @ fit_linear(design, targets, ~unseen * 1.0, penalty=penalty)
    return left


def _ridge(design: FloatArray, penalty: float) -> FloatArray:
    return np.array([WEAK_PENALTY] + [penalty] * (design.shape[1] - 1))


def _gram(design: FloatArray, weights: FloatArray) -> FloatArray:
    rooted = design * np.sqrt(weights)[:, None]
    return rooted.T @ rooted
