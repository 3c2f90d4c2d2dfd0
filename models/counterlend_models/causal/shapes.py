"""Let an effect bend or vary, one term at a time, while that predicts unseen rows better."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterlend_models.arrays import Columns, FloatArray, IntArray, is_missing
from counterlend_models.causal.learners import FOLDS
from counterlend_models.causal.logistic import (
    Logistic,
    fit_linear,
    fit_logistic,
    log_losses,
    side_by_side,
    standardise,
)
from counterlend_models.causal.terms import Curve, Modifier, Term

MAX_ADDED = 8
MAX_MODIFYING = 40
# A term must gain this much log-likelihood on unseen rows: they are then e² times as probable.
_WORTH_A_TERM = 2.0
# Below this score statistic a term could not pass, so the refits are saved.
_WORTH_TRYING = 7.0
_MIN_SIDE = 30
# Of the treatment's variance: with less in its bulk, outliers would set a single slope.
_BULK_SHARE = 0.25
_KNOT_ROUNDS = 3
_TAILS = np.array([0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.075])
_KNOT_QUANTILES = np.r_[_TAILS, np.arange(1, 20) / 20, 1 - _TAILS]
_SEGMENT_QUANTILES = [0.15, 0.3, 0.5, 0.7, 0.85]
_MIN_SEGMENT_SHARE = 0.03


@dataclass(frozen=True, slots=True)
class Sample:
    """The loans on which one effect is fitted."""

    treatment: str
    columns: Columns
    outcome: FloatArray
    weights: FloatArray  # with mean 1
    folds: IntArray


@dataclass(frozen=True, slots=True)
class Shape:
    terms: list[Term]
    coefficients: FloatArray  # a first estimate
    pd: FloatArray
    unseen_gain: float


def first_curves(values: FloatArray) -> list[Curve]:
    """A line; but far outliers get a slope of their own where they would otherwise set it."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    if lower == upper and values.max() > upper:
        upper = np.median(values[values > upper])
    reach = 3 * (upper - lower)
    inside = values[(values >= lower - reach) & (values <= upper + reach)]
    floor, fence = inside.min(), inside.max()
    bulk = values.clip(floor, fence).var()
    curves = [Curve(kind="line")]
    if 0 < bulk < _BULK_SHARE * np.maximum(values, floor).var():
        curves = [Curve(kind="capped", at=fence), Curve(kind="hinge", at=fence)]
    if 0 < bulk < _BULK_SHARE * np.minimum(values, fence).var():
        curves.append(Curve(kind="hinge", at=floor))
    return curves


def candidate_bends(values: FloatArray) -> list[Curve]:
    ordered = np.sort(values)
    knots = np.unique(np.quantile(ordered, _KNOT_QUANTILES, method="nearest"))
    below, above = ordered.searchsorted(knots), len(ordered) - ordered.searchsorted(knots, "right")
    roomy = knots[np.minimum(below, above) >= _MIN_SIDE].tolist()
    bends = [Curve(kind="hinge", at=knot) for knot in roomy]
    low, high = float(ordered[0]), float(ordered[-1])
    middle = float(np.median(ordered[ordered > low]))
    if bends and low >= 0 and high - middle > 2 * (middle - low):
        bends.append(Curve(kind="log", at=0.0 if low > middle / 100 else -middle / 10))
    return bends


def candidate_modifiers(columns: Columns, names: list[str]) -> list[Modifier]:
    found = []
    for name in names:
        column = columns[name]
        known = column[~is_missing(column)]
        segments = [(Modifier(feature=name, kind="missing"), len(column) - len(known))]
        if column.dtype == object:
            levels = zip(*np.unique(known.astype(str), return_counts=True), strict=True)
            segments += [(Modifier(feature=name, kind="level", level=v), n) for v, n in levels]
        elif len(known):
            low, *cuts, high = np.quantile(known, [0.02, *_SEGMENT_QUANTILES, 0.98], method="lower")
            cuts = sorted(set(cuts))
            above = [Modifier(feature=name, kind="above", low=cut) for cut in cuts]
            segments += [(segment, int((known > segment.low).sum())) for segment in above]
            if len(cuts) > 2:
                found.append(Modifier(feature=name, kind="ramp", low=low, high=high))
        least = max(_MIN_SEGMENT_SHARE * len(column), 3 * _MIN_SIDE)
        found += [segment for segment, size in segments if least <= size <= len(column) - least]
    return found


def choose_shape(
    sample: Sample,
    background: FloatArray,
    curves: list[Curve],
    bends: list[Curve],
    modifiers: list[Modifier],
) -> Shape:
    """Start from the constant effect, which `curves` make up.

    `background` holds an intercept and what the controls predict of the outcome and the treatment.
    The whole search is cross-validated: each fold is scored with the term that the other folds
    would have picked, so having many candidates earns nothing.
    """
    search = _Search(sample, background, curves, bends, modifiers)
    gain = 0.0
    for _ in range(MAX_ADDED):
        candidates, scores, variances = search.scores()
        overall = scores.sum(axis=0) ** 2 / variances.sum(axis=0)
        if overall.max(initial=0) < _WORTH_TRYING:
            break
        without_fold = (scores.sum(axis=0) - scores) ** 2 / (variances.sum(axis=0) - variances)
        step = search.unseen_gain([candidates[best] for best in without_fold.argmax(axis=1)])
        if step < _WORTH_A_TERM:
            break
        search.add(candidates[overall.argmax()])
        gain += step
    coefficients = search.fit.coefficients[background.shape[1] :] / search.spreads
    return Shape(search.terms, coefficients, search.fit.pd, gain)


class _Trial(NamedTuple):
    terms: list[Term]
    design: FloatArray
    spreads: FloatArray
    fit: Logistic


class _Search:
    terms: list[Term]
    spreads: FloatArray
    fit: Logistic

    def __init__(
        self,
        sample: Sample,
        background: FloatArray,
        curves: list[Curve],
        bends: list[Curve],
        modifiers: list[Modifier],
    ) -> None:
        self._sample, self._background = sample, background
        self._bends, self._modifiers = bends, modifiers
        self._in_fold = (sample.folds == np.arange(FOLDS)[:, None]) * 1.0
        self._surprises: dict[Curve, FloatArray] = {}
        self._information = sample.weights
        self._fixed = len(curves)
        self._adopt(self._try([Term(curve=curve) for curve in curves], None))

    def add(self, term: Term) -> None:
        """Add it, then move each knot to where it fits best, and drop what is no longer needed.

        A score test places a knot poorly beside a cliff, as the model is then far from the data.
        """
        self._adopt(self._refit([*self.terms, term]))
        for _ in range(_KNOT_ROUNDS):
            moves = sum(self._slide(index) for index in range(self._fixed, len(self.terms)))
            if not moves:
                break
        for index in reversed(range(self._fixed, len(self.terms) - 1)):
            if not self._is_modified(index):
                fewer = self._refit(self.terms[:index] + self.terms[index + 1 :])
                if fewer.fit.loss - self.fit.loss < _WORTH_A_TERM:
                    self._adopt(fewer)

    def _slide(self, index: int) -> bool:
        """Move a hinge along the knots while the likelihood rises. Say whether it moved."""
        before = self.terms[index]
        hinges = [Term(curve=bend) for bend in self._bends if bend.kind == "hinge"]
        if before not in hinges or self._is_modified(index):
            return False
        at = hinges.index(before)
        for onward in (hinges[at + 1 :], hinges[:at][::-1]):
            for hinge in itertools.takewhile(lambda hinge: hinge not in self.terms, onward):
                trial = self._refit([*self.terms[:index], hinge, *self.terms[index + 1 :]])
                if trial.fit.loss >= self.fit.loss:
                    break
                self._adopt(trial)
            if self.terms[index] != before:
                return True
        return False

    def _is_modified(self, index: int) -> bool:
        plain = self.terms[index]
        return not plain.modifier and any(t.modifier and t.curve == plain.curve for t in self.terms)

    def scores(self) -> tuple[list[Term], FloatArray, FloatArray]:
        """The candidates, with each one's score and its variance in each fold."""
        sample, design, fit = self._sample, self._design, self.fit
        by_error = self._in_fold * (sample.weights * (sample.outcome - fit.pd))
        by_variance = self._in_fold * (sample.weights * self._information)
        projector = np.linalg.solve(fit.hessian, design.T * self._information)
        terms, scores, variances = [], [np.empty((FOLDS, 0))], [np.empty((FOLDS, 0))]
        for batch in self._candidates():
            columns = self._columns(batch)
            size = self._information @ columns**2
            columns -= design @ (projector @ columns)
            variance = by_variance @ columns**2
            # What the present terms already span is no candidate.
            new = variance.min(axis=0) > 1e-7 * size
            terms += [term for term, keep in zip(batch, new, strict=True) if keep]
            scores.append((by_error @ columns)[:, new])
            variances.append(variance[:, new])
        return terms, np.hstack(scores), np.hstack(variances)

    def unseen_gain(self, picks: list[Term]) -> float:
        sample, gain = self._sample, 0.0
        for fold, term in enumerate(picks):
            unseen = sample.folds == fold
            wider = side_by_side(self._design, standardise(self._columns([term]))[0])
            start = self.fit.coefficients
            for sign, design in ((1, self._design), (-1, wider)):
                seen = design[~unseen], sample.outcome[~unseen], sample.weights[~unseen]
                start = fit_logistic(*seen, start=start).coefficients
                losses = log_losses(sample.outcome[unseen], design[unseen] @ start)
                gain += sign * float(sample.weights[unseen] @ losses)
        # Unequal weights add noise to a likelihood, so it is counted in effective rows.
        return gain * float(self._information.sum() / (sample.weights @ self._information))

    def _refit(self, terms: list[Term]) -> _Trial:
        return self._try(terms, self.fit)

    def _try(self, terms: list[Term], near: Logistic | None) -> _Trial:
        sample = self._sample
        columns, spreads = standardise(self._columns(terms))
        design = side_by_side(self._background, columns)
        start = None if near is None else fit_linear(design, near.log_odds, self._information)
        fit = fit_logistic(design, sample.outcome, sample.weights, start=start)
        return _Trial(terms, design, spreads, fit)

    def _adopt(self, trial: _Trial) -> None:
        self.terms, self._design, self.spreads, self.fit = trial
        self._information = self._sample.weights * self.fit.pd * (1 - self.fit.pd)

    def _candidates(self) -> Iterator[list[Term]]:
        present = [term.curve for term in self.terms if not term.modifier]
        terms = [Term(curve=bend) for bend in self._bends]
        terms += [Term(curve=curve, modifier=by) for curve in present for by in self._modifiers]
        terms = [term for term in terms if term not in self.terms]
        for start in range(0, len(terms), 16):
            yield terms[start : start + 16]

    def _columns(self, terms: list[Term]) -> FloatArray:
        """A modifier multiplies the part of its curve that the controls do not predict.

        Otherwise it would be credited with whatever the background misses of the controls' effect.
        """
        columns = self._sample.columns
        values = columns[self._sample.treatment]
        result = np.empty((len(terms), len(values)))
        for row, term in zip(result, terms, strict=True):
            if term.modifier:
                row[:] = term.scale(self._surprise(term.curve), columns)
            else:
                row[:] = term.curve.of(values)
                row -= row.mean()
        return result.T

    def _surprise(self, curve: Curve) -> FloatArray:
        if curve not in self._surprises:
            values = curve.of(self._sample.columns[self._sample.treatment])
            line = fit_linear(self._background, values, self._information)
            self._surprises[curve] = values - self._background @ line
        return self._surprises[curve]
