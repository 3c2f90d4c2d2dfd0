"""The features of a bounded sample of applicants, and what they predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray, Matrix, rarer_count
from counterlend_models.assessment import VERDICTS
from counterlend_models.causal.logistic import (
    fit_linear,
    standardise,
    unseen_residuals,
    with_intercept,
)
from counterlend_models.encoding import Encoder
from counterlend_models.evaluation.nuisance import (
    Block,
    Learner,
    Learning,
    Line,
    predict_unseen,
    scramble,
)
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.monitors.book import finite_logit
from counterlend_models.monitors.fairness_population import Population
from counterlend_models.product import Product

MAX_FEATURES = 50
# For each of the service's three answers. Small groups are topped up, to twice this in all.
SAMPLE_ROWS = 12_000
_ROWS_OF_A_GROUP = 300
_MAX_INDICATORS = 200
_MIN_ROWS_FOR_TREES, _MIN_EVENTS_FOR_TREES = 1_000, 100
_TREES, _LINES = Learning(folds=3), Learning(folds=5, seed=1)


@dataclass(frozen=True, slots=True)
class Sampled:
    """Chosen by the service's answer and the groups alone, never by what people decided."""

    places: IntArray  # in the population
    chance: FloatArray

    @classmethod
    def of(cls, population: Population) -> Self:
        answer = population.latest.answer
        given, small = np.zeros(len(answer), dtype=bool), np.zeros(len(answer))
        for groups in population.attributes.values():
            cell = (groups.codes + 1) * len(VERDICTS) + answer
            given |= groups.codes >= 0
            share = np.minimum(_ROWS_OF_A_GROUP / np.bincount(cell)[cell], 1)
            np.maximum(small, share, out=small, where=groups.codes >= 0)

        def capped(wish: FloatArray) -> FloatArray:
            total = np.maximum(np.bincount(answer, wish), SAMPLE_ROWS)
            return np.asarray(wish * (SAMPLE_ROWS / total)[answer])

        chance = np.maximum(capped(given * 1.0), capped(small))
        places = np.flatnonzero(scramble(np.arange(len(answer)), 2) / 2.0**64 < chance)
        return cls(places, chance[places])


def control_names(product: Product) -> list[str]:
    """The model's features, then those that only rules or people read."""
    return sorted(product.features, key=lambda name: not product.features[name].model)[
        :MAX_FEATURES
    ]


@dataclass(frozen=True, slots=True)
class Controls:
    """One row for each sampled applicant."""

    sampled: Sampled
    names: list[str]  # of the features, which are the matrix's first columns
    matrix: Matrix
    types: list[str]

    @classmethod
    def of(
        cls,
        log: DecisionLog,
        population: Population,
        sampled: Sampled,
        product: Product,
        supplied: Columns,
    ) -> Self:
        """The PD and the day stand in for the model and for how underwriting changed over time."""
        columns, rows = product.feature_set.derive(supplied), population.rows[sampled.places]
        encoder = Encoder.fit(columns, [name for name in control_names(product) if name in columns])
        log_odds = finite_logit(population.latest.pd[sampled.places])
        context = np.c_[log_odds, log.ruled[rows], log.decided_on[rows].astype(np.int64)]
        matrix = np.hstack([encoder.encode(columns), context], dtype=np.float32)
        matrix[np.isinf(matrix)] = np.nan
        return cls(sampled, encoder.names, matrix, [*encoder.feature_types, "q", "q", "q"])

    def basis(self, rows: BoolArray | slice) -> tuple[FloatArray, IntArray]:
        """Bent lines, and flags for levels and gaps. Also the matrix's column behind each."""
        matrix = self.matrix[rows]
        line, flags = Line.of(matrix, self.types), []
        for index, column in enumerate(np.nan_to_num(matrix, nan=-1).T):
            if self.types[index] == "c":
                levels, sizes = np.unique(column, return_counts=True)
                flags += [(size, index, level) for level, size in zip(levels, sizes, strict=True)]
            elif missing := np.isnan(matrix[:, index]).sum():
                flags.append((missing, index, -1))
        flags = sorted(flags, reverse=True)[:_MAX_INDICATORS]
        marks = [
            np.isnan(matrix[:, index]) if level < 0 else matrix[:, index] == level
            for _, index, level in flags
        ]
        design = np.column_stack([line.design(matrix), *marks]).astype(np.float64)
        sources = np.array([*line.columns, *(index for _, index, _ in flags)], dtype=np.int64)
        return standardise(design)[0], sources

    def design(self, rows: BoolArray, outcome: BoolArray) -> FloatArray:
        """The basis and, where there is enough to learn from, boosted trees' view of `outcome`."""
        blocks, count = [self.basis(rows)[0]], len(outcome)
        if count >= _MIN_ROWS_FOR_TREES and rarer_count(outcome) >= _MIN_EVENTS_FOR_TREES:
            # One prediction serves every attribute, so the learner is given no treatment.
            fold = _TREES.assign(np.arange(count))
            block = Block(self.matrix[rows], outcome.astype(np.float64), np.zeros(count), fold)
            learners = {
                each: Learner.fit(block, each, self.types, _TREES, (True, False))
                for each in range(_TREES.folds)
            }
            blocks.append(standardise(predict_unseen(block, learners)[:1].T)[0])
        return with_intercept(*blocks)

    def effects(self, outcome: BoolArray) -> FloatArray:
        """Each feature's part of each applicant's `outcome`, in an additive model."""
        basis, sources = self.basis(slice(None))
        basis, sources = basis[:, sources < len(self.names)], sources[sources < len(self.names)]
        design, weights = with_intercept(basis), 1 / self.sampled.chance
        slopes = fit_linear(
            design, outcome.astype(np.float64), weights / weights.mean(), penalty=_penalty(design)
        )[1:]
        return np.asarray(basis @ (slopes[:, None] * np.eye(len(self.names))[sources]))


def partial_out(design: FloatArray, targets: FloatArray) -> FloatArray:
    """Each column of `targets`, less its prediction from rows in other folds."""
    folds = _LINES.assign(np.arange(len(design)))
    return unseen_residuals(design, targets, folds, penalty=_penalty(design))


def _penalty(design: FloatArray) -> float:
    return float(design.shape[1] / 4)
