"""Where an effect is larger or smaller."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from counterlend_models.arrays import FloatArray, IntArray, Matrix, level_codes
from counterlend_models.evaluation.inference import MIN_CLUSTERS, interval_around, summed
from counterlend_models.evaluation.results import Interval, Plot, Series
from counterlend_models.wording import figure

type EffectLearner = Literal["forest", "s", "t", "x"]
LEARNER_NAMES = {"forest": "causal forest", "s": "S-learner", "t": "T-learner", "x": "X-learner"}

MIN_ROWS = 100
MAX_LEVELS = 12
_LEARNER_ROWS = 20_000
_RANKED_ROWS = 200_000
_QUARTERS = ["lowest quarter", "second", "third", "highest quarter"]


@dataclass(frozen=True, slots=True)
class Scores:
    """The effect on any set of rows is the sum of their `top` over the sum of their `bottom`."""

    top: FloatArray
    bottom: FloatArray
    clusters: IntArray | None

    def effect(self, rows: Any = slice(None)) -> tuple[float, float]:
        top, bottom = self.top[rows], self.bottom[rows]
        errors = top - (estimate := top.sum() / bottom.sum()) * bottom
        errors = summed(errors, None if self.clusters is None else self.clusters[rows])
        return float(estimate), float(np.sqrt(errors @ errors) / bottom.sum())


@dataclass(frozen=True, slots=True)
class Segment:
    label: str
    rows: int
    estimate: float
    std_error: float
    interval: Interval


@dataclass(frozen=True, slots=True)
class Breakdown:
    by: str
    segments: list[Segment]
    p_value: float  # that the effect is the same in all

    def plot(self, outcome: str) -> Plot:
        each = self.segments
        spans = [segment.interval for segment in each]
        series = Series("Effect", [s.label for s in each], [s.estimate for s in each], spans)
        return Plot(f"Effect by {self.by}", self.by, f"Effect on {outcome}", [series])


def break_down(by: str, codes: IntArray, labels: list[str], scores: Scores) -> Breakdown | None:
    """Segments with few rows or clusters, or whose treatment barely varies, are left out."""
    counts, segments = np.bincount(codes + 1, minlength=len(labels) + 1)[1:], []
    for code in np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS]):
        rows = np.flatnonzero(codes == code)
        clusters = len(rows if scores.clusters is None else np.unique(scores.clusters[rows]))
        is_large = len(rows) >= MIN_ROWS and clusters >= MIN_CLUSTERS
        if is_large and scores.bottom[rows].mean() > 0.05 * scores.bottom.mean():
            estimate, error = scores.effect(rows)
            if error > 0:
                span = interval_around(estimate, error, clusters - 1)
                segments.append(Segment(labels[code], len(rows), estimate, error, span))
    if len(segments) < 2:
        return None
    effects, precision = np.array([(each.estimate, each.std_error**-2) for each in segments]).T
    spread = precision @ (effects - np.average(effects, weights=precision)) ** 2
    return Breakdown(by, segments, float(chdtrc(len(segments) - 1, spread)))


def segment_codes(column: NDArray[Any]) -> tuple[IntArray, list[str]]:
    """A category's levels, or a number's quarters."""
    if column.dtype == object or len(np.unique(column)) <= MAX_LEVELS:
        return level_codes(column)
    edges = np.unique(np.nanquantile(column, [0.25, 0.5, 0.75]))
    labels = [f"up to {figure(edge)}" for edge in edges] + [f"over {figure(edges[-1])}"]
    return np.where(np.isnan(column), -1, edges.searchsorted(column)), labels


def ranked_quarters(
    learner: EffectLearner,
    matrix: Matrix,
    *,
    outcome: FloatArray,
    treatment: FloatArray,
    teaches: np.ndarray,
    seed: int,
) -> tuple[IntArray, list[str]]:
    """Learn effects on the rows that teach, and sort the others into quarters by them.

    Only the ranking is the learner's. Each quarter's effect is then measured on rows that it never
    saw, so the intervals hold however wrong it is.
    The forest takes the outcome and the treatment as residuals.
    """
    rng = np.random.default_rng(seed)
    taught = rng.permutation(np.flatnonzero(teaches))[:_LEARNER_ROWS]
    ranked = rng.permutation(np.flatnonzero(~teaches))[:_RANKED_ROWS]
    # EconML takes no gaps, so they become a value below all others.
    floor = np.nan_to_num(np.fmin.reduce(matrix[taught], axis=0))
    known, unseen = (
        np.where(np.isnan(matrix[rows]), floor - 1 - np.abs(floor) / 100, matrix[rows])
        for rows in (taught, ranked)
    )
    y, t = outcome[taught], treatment[taught]
    if learner == "forest":
        from econml.grf import CausalForest

        leaf = max(20, len(taught) // 100)
        forest = CausalForest(
            48, min_samples_leaf=leaf, inference=False, random_state=seed, n_jobs=1
        )
        effects = forest.fit(known, t / t.std(), y / y.std()).predict(unseen).ravel()
    else:
        effects = _meta_learner(learner, seed).fit(y, t, X=known).effect(unseen)
    codes = np.full(len(matrix), -1)
    codes[ranked[np.argsort(effects, kind="stable")]] = np.arange(len(ranked)) * 4 // len(ranked)
    return codes, _QUARTERS


def _meta_learner(learner: EffectLearner, seed: int) -> Any:
    from econml.metalearners import SLearner, TLearner, XLearner
    from xgboost import XGBClassifier, XGBRegressor

    # Regressors even for defaults: given a classifier, these learners subtract its hard labels.
    options: dict[str, Any] = {
        "n_estimators": 60,
        "max_depth": 3,
        "learning_rate": 0.1,
        "random_state": seed,
    }
    if learner == "s":
        return SLearner(overall_model=XGBRegressor(**options))
    if learner == "t":
        return TLearner(models=XGBRegressor(**options))
    return XLearner(models=XGBRegressor(**options), propensity_model=XGBClassifier(**options))
