"""Fit a scorecard: bins, weights of evidence, a logistic regression, and whole points."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from counterlend_models.arrays import FloatArray, Matrix, expit, logit
from counterlend_models.causal.logistic import log_losses
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.risk.binning import bin_levels, bin_numbers
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.calibration import UNCHANGED, Platt
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.sample import Rows, Sample
from counterlend_models.risk.scorecard import (
    POINTS_PER_LOG_ODDS,
    SCORE_AT_EVEN_ODDS,
    Bins,
    Characteristic,
    Scorecard,
)

# Ten bins a feature are settled long before this.
_MAX_ROWS = 300_000
# Each bin's rate is drawn towards the overall one, as if by this many ordinary loans.
_PRIOR_LOANS = 5.0
_RIDGE = 2.0


@dataclass(frozen=True, slots=True)
class _Term:
    column: int
    bins: Bins
    log_odds: FloatArray  # by bin


@dataclass(frozen=True, slots=True)
class _Card:
    intercept: float
    terms: list[_Term]

    def margins(self, matrix: Matrix) -> FloatArray:
        parts = (term.log_odds[term.bins.place(matrix[:, term.column])] for term in self.terms)
        return sum(parts, np.full(len(matrix), self.intercept))


def fit_scorecard(sample: Sample) -> tuple[RiskModel, HeldOut]:
    """Platt's line is folded into the table, so that an applicant's points sum to their score."""
    part = sample.at_most(_MAX_ROWS)
    held_out = part.held_out(
        [
            _fit(part, part.to_fit(inside)).margins(part.rows.matrix[outside])
            for inside, outside in part.folds
        ]
    )
    line = held_out.platt()
    held_out = replace(held_out, margins=line.log_odds(held_out.margins))
    method = sample.settings.calibration
    model = RiskModel(
        family="scorecard",
        encoder=sample.encoder,
        scorecard=_in_points(_fit(part, part.to_fit()), line, sample.rows),
        calibration=UNCHANGED if method == "platt" else held_out.calibration(method),
        never_missing=sample.never_missing,
        usual=sample.usual,
    )
    return model, held_out


def _fit(sample: Sample, rows: Rows) -> _Card:
    terms = [_evidence(sample, rows, column) for column in range(rows.matrix.shape[1])]
    terms = [term for term in terms if np.abs(term.log_odds).max() > 1e-9]
    evidence = np.empty((len(terms), len(rows)))
    for values, term in zip(evidence, terms, strict=True):
        values[:] = term.log_odds[term.bins.place(rows.matrix[:, term.column])]
    intercept, slopes = _regress(evidence, rows)
    if (most := sample.settings.max_features) and np.count_nonzero(slopes) > most:
        kept = np.sort(np.argsort(-slopes * evidence.std(axis=1))[:most])
        terms = [terms[index] for index in kept]
        intercept, slopes = _regress(evidence[kept], rows)
    scaled = zip(terms, slopes, strict=True)
    return _Card(intercept, [replace(t, log_odds=t.log_odds * slope) for t, slope in scaled])


def _evidence(sample: Sample, rows: Rows, column: int) -> _Term:
    """Each bin's log-odds of default, less everyone's. A bin with no loans gets 0."""
    values, sign = np.ascontiguousarray(rows.matrix[:, column]), sample.signs[column]
    levels = sample.encoder.levels.get(sample.encoder.names[column])
    bins = (
        bin_numbers(values, rows.defaulted, rows.weights, sign=sign)
        if levels is None
        else bin_levels(values, rows.defaulted, rows.weights, levels=len(levels) + 1)
    )
    loans, defaults = _counts(bins, rows, column)
    overall = defaults.sum() / loans.sum()
    rates = (defaults + _PRIOR_LOANS * overall) / (loans + _PRIOR_LOANS)
    evidence = logit(rates) - logit(np.array(overall))
    if sign:  # The prior can reorder a small bin and a large one.
        evidence[:-1] = sign * np.maximum.accumulate(sign * evidence[:-1])
    return _Term(column, bins, evidence)


def _counts(bins: Bins, rows: Rows, column: int) -> tuple[FloatArray, FloatArray]:
    place, size = bins.place(rows.matrix[:, column]), bins.missing + 1
    loans, defaults = (np.bincount(place, rows.weights * x, size) for x in (1, rows.defaulted))
    return loans.astype(np.float64), defaults.astype(np.float64)


def _regress(evidence: FloatArray, rows: Rows) -> tuple[float, FloatArray]:
    """No slope is negative, so a bin with more defaults never earns more points."""

    def loss(beta: FloatArray) -> tuple[float, FloatArray]:
        slopes = beta[1:]
        z = beta[0] + slopes @ evidence
        residual = rows.weights * (expit(z) - rows.defaulted)
        value = rows.weights @ log_losses(rows.defaulted, z)
        gradient = np.r_[residual.sum(), evidence @ residual + _RIDGE * slopes]
        return float(value + _RIDGE / 2 * slopes @ slopes) / len(z), gradient / len(z)

    rate = np.average(rows.defaulted, weights=rows.weights, keepdims=True)
    start = np.r_[logit(rate), np.zeros(len(evidence))]
    bounds = [(None, None), *[(0, None)] * len(evidence)]
    beta = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(beta[0]), beta[1:]


def _in_points(card: _Card, line: Platt, rows: Rows) -> Scorecard:
    characteristics, rounded_away = [], 0.0
    for term in card.terms:
        exact = -POINTS_PER_LOG_ODDS * line.slope * term.log_odds
        points = np.rint(exact) + 0.0
        loans, defaults = _counts(term.bins, rows, term.column)
        rounded_away += float((exact - points) @ loans / loans.sum())
        if points.any():
            characteristics.append(
                Characteristic(
                    column=term.column,
                    bins=term.bins,
                    points=points.tolist(),
                    loans=loans.tolist(),
                    defaults=defaults.tolist(),
                )
            )
    if not characteristics:
        raise NotIdentifiedError("No feature is worth a point on a scorecard.")
    base = SCORE_AT_EVEN_ODDS - POINTS_PER_LOG_ODDS * (line.slope * card.intercept + line.intercept)
    return Scorecard(base_points=round(base + rounded_away), characteristics=characteristics)
