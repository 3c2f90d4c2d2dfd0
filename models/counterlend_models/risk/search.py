"""A search for the trees' hyperparameters, bounded in trials and in time."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from counterlend_models.arrays import FloatArray
from counterlend_models.documents import Document
from counterlend_models.risk.trees import FoldFit, Learner, OutOfTimeError, Shape

DEFAULT_TRIALS = 3
DEFAULT_SECONDS = 120.0
# A deeper model is slower to explain and harder to defend, so it must cut the loss by this share.
_WORTH_MORE_DEPTH = 0.002


class Trial(Document):
    shape: str
    result: Literal["best so far", "no better", "dropped early", "out of time"]
    folds: int
    log_loss: float | None = None  # over all the folds


@dataclass(slots=True)
class Search:
    shape: Shape
    fits: list[FoldFit] = field(default_factory=list)
    losses: FloatArray | None = None
    trials: list[Trial] = field(default_factory=list)


def search(learner: Learner, progress: Callable[[str], None]) -> Search:
    """The first trial always finishes, however short the time, so that there is a model."""
    settings = learner.sample.settings
    deadline = time.monotonic() + (settings.search_seconds or DEFAULT_SECONDS)
    most = settings.search_trials or (None if settings.search_seconds else DEFAULT_TRIALS)
    best = Search(Shape(depth=settings.depth or Shape().depth))
    shapes = _proposals(best, np.random.default_rng(settings.seed), fixed_depth=settings.depth)
    for number, shape in enumerate(itertools.islice(shapes, 1 if settings.is_sized else most), 1):
        left = max(deadline - time.monotonic(), 0)
        place = f"{number} of {most}" if most else f"{number}, {left:.0f} s left"
        progress(f"Cross-validating: {shape}" if settings.is_sized else f"Trial {place}: {shape}")
        best.trials.append(_try(learner, shape, best, deadline if best.fits else math.inf))
        if best.trials[-1].result == "out of time":
            break
    return best


def _try(learner: Learner, shape: Shape, best: Search, deadline: float) -> Trial:
    fits: list[FoldFit] = []
    try:
        for fit in learner.cross_validate(shape, deadline=deadline):
            fits.append(fit)
            if best.fits and len(fits) < len(best.fits) and _trails(learner, fits, best.fits):
                return Trial(shape=str(shape), result="dropped early", folds=len(fits))
    except OutOfTimeError:
        return Trial(shape=str(shape), result="out of time", folds=len(fits))
    losses = _losses(learner, fits)
    hurdle = 1 - _WORTH_MORE_DEPTH * np.sign(shape.depth - best.shape.depth)
    wins = best.losses is None or losses.mean() < best.losses.mean() * hurdle
    if wins:
        best.shape, best.fits, best.losses = shape, fits, losses
    result: Literal["best so far", "no better"] = "best so far" if wins else "no better"
    return Trial(shape=str(shape), result=result, folds=len(fits), log_loss=float(losses.mean()))


def _losses(learner: Learner, fits: list[FoldFit]) -> FloatArray:
    return learner.sample.held_out([fit.margins for fit in fits]).losses()


def _trails(learner: Learner, fits: list[FoldFit], leader: list[FoldFit]) -> bool:
    """Whether it is behind by more than a standard error, on the folds that both have scored."""
    gap = _losses(learner, fits) - _losses(learner, leader[: len(fits)])
    return bool(gap.mean() > gap.std() / math.sqrt(len(gap)))


def _proposals(best: Search, rng: np.random.Generator, fixed_depth: int | None) -> Iterator[Shape]:
    """Depth first, which matters most; then a cautious model; then random steps from the best."""
    yield (first := best.shape)
    if not fixed_depth:
        yield replace(first, depth=7)
    if best.shape == first:
        cautious = replace(first, min_child_weight=10, l2=10, feature_share=0.5)
        yield cautious
        if not fixed_depth:
            yield replace(best.shape, depth=2)
    else:
        yield replace(best.shape, feature_share=0.5)
    while True:
        now = best.shape
        yield Shape(
            depth=fixed_depth or int(np.clip(now.depth + rng.integers(-2, 3), 1, 10)),
            min_child_weight=_step(now.min_child_weight, 1.2, 0.05, 200, rng),
            l2=_step(now.l2, 1.2, 0.05, 200, rng),
            row_share=_step(now.row_share, 0.15, 0.4, 1, rng),
            feature_share=_step(now.feature_share, 0.3, 0.2, 1, rng),
        )


def _step(value: float, spread: float, low: float, high: float, rng: np.random.Generator) -> float:
    return float(f"{np.clip(value * rng.lognormal(0, spread), low, high):.2g}")
