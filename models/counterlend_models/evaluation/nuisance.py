"""Predict the outcome and the treatment from the controls, on rows that the learner has not seen.

The steps are separate, and their arguments plain data, so that a cluster can run each as a task.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, Matrix
from counterlend_models.causal.continuation import (
    SET_ASIDE,
    Growth,
    Target,
    Trees,
    binned,
    fit_line,
)
from counterlend_models.causal.logistic import with_intercept

# A learner sees at most this many rows, which bounds its memory. Every row is predicted.
MAX_TRAINING_ROWS = 1_000_000
_LINEAR_ROWS = 30_000
_KNOTS = 0.002, 1 / 3, 2 / 3, 0.998
_BLOCK_ROWS = 20_000
_MAX_TREES = 300
_PATIENCE = 10


@dataclass(frozen=True, slots=True)
class Learning:
    folds: int = 5
    trees: int | None = None  # None: until rows set aside stop improving
    depth: int = 3
    seed: int = 0

    @property
    def growth(self) -> Growth:
        return Growth(
            depth=self.depth,
            # Trees that nothing stops must get there in the number given.
            rate=0.3 if self.trees else 0.15,
            min_child_weight=5.0,
            max_trees=self.trees or _MAX_TREES,
            patience=_PATIENCE,
        )

    def assign(self, numbers: IntArray) -> IntArray:
        """A fold for each row number or cluster, whichever machine holds it."""
        return np.asarray(scramble(numbers, self.seed) % self.folds, dtype=np.int64)

    def trains_on(self, numbers: IntArray, rows: int) -> np.ndarray:
        share = MAX_TRAINING_ROWS / rows
        return np.asarray(scramble(numbers, self.seed + 1) / 2.0**64 < share)


def scramble(numbers: IntArray, seed: int) -> np.ndarray:
    """SplitMix64's mixing step."""
    mixed = numbers.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


@dataclass(frozen=True, slots=True)
class Block:
    """Some complete rows."""

    matrix: Matrix
    outcome: FloatArray
    treatment: FloatArray
    fold: IntArray

    def take(self, rows: np.ndarray) -> Block:
        return Block(self.matrix[rows], self.outcome[rows], self.treatment[rows], self.fold[rows])

    @classmethod
    def join(cls, blocks: list[Block]) -> Self:
        return cls(*(np.concatenate([getattr(b, name) for b in blocks]) for name in cls.__slots__))


@dataclass(frozen=True, slots=True)
class Line:
    """The numeric controls for a regression: one scaled column for each third of their range."""

    columns: list[int]
    low: FloatArray
    high: FloatArray
    centre: FloatArray
    spread: FloatArray

    @classmethod
    def of(cls, matrix: Matrix, types: list[str]) -> Self:
        columns, ranges = [], []
        for index in np.flatnonzero(np.array(types) == "q").tolist():
            known = matrix[~np.isnan(matrix[:, index]), index].astype(np.float64)
            knots = np.unique(np.quantile(known, _KNOTS, method="lower")) if len(known) else known
            for low, high in itertools.pairwise(knots):
                piece = known.clip(low, high)
                columns.append(index)
                ranges.append((low, high, piece.mean(), piece.std()))
        return cls(columns, *np.reshape(ranges, (-1, 4)).T)

    def design(self, matrix: Matrix) -> FloatArray:
        scaled: FloatArray = (
            matrix[:, self.columns].clip(self.low, self.high) - self.centre
        ) / self.spread
        scaled[np.isnan(scaled)] = 0
        return scaled

    def apply(self, matrix: Matrix, coefficients: FloatArray) -> FloatArray:
        """A row of fitted values for each row of coefficients."""
        blocks = np.array_split(matrix, 1 + len(matrix) // _BLOCK_ROWS)
        slopes = np.hstack([coefficients[:, 1:] @ self.design(block).T for block in blocks])
        return slopes + coefficients[:, :1]


@dataclass(frozen=True, slots=True)
class Learner:
    """Predicts the outcome, the treatment and, if that is 0 or 1, the outcome at each value."""

    line: Line
    coefficients: FloatArray
    trees: list[tuple[Trees, bool]]  # and whether the target is binary

    @classmethod
    def fit(
        cls,
        training: Block,
        fold: int,
        types: list[str],
        learning: Learning,
        binary: tuple[bool, bool],
    ) -> Self:
        """On the other folds. `binary` is of the outcome and the treatment."""
        data = training.take(np.flatnonzero(training.fold != fold))
        everyone = np.ones(len(data.fold))
        targets = [
            Target(data.outcome, everyone, binary[0]),
            Target(data.treatment, everyone, binary[1]),
        ]
        if binary[1]:
            targets += [
                Target(data.outcome, (data.treatment == arm) * 1.0, binary[0]) for arm in (0, 1)
            ]
        few = slice(None, None, 1 + len(everyone) // _LINEAR_ROWS)
        line = Line.of(data.matrix[few], types)
        design = with_intercept(line.design(data.matrix[few]))
        coefficients = np.array([fit_line(design, target.take(few)) for target in targets])
        lines = line.apply(data.matrix, coefficients)
        matrix, types = _with_index(data.matrix, lines), [*types, "q"]

        aside = scramble(np.arange(len(everyone)), 0) % SET_ASIDE == 0
        splits: list[slice | BoolArray] = [slice(None)] if learning.trees else [~aside, aside]
        # Finding the bins' edges is slow, and a sample does it as well, if no level is lost.
        bins = binned(matrix[few], types, None) if few.step > 1 and "c" not in types else None
        parts = []
        for split in splits:
            bins = binned(matrix[split], types, bins)
            parts.append((bins, split))
        trees = [
            (Trees.grow(parts, target, fitted, learning.growth), target.binary)
            for target, fitted in zip(targets, lines, strict=True)
        ]
        return cls(line, coefficients, trees)

    def predict(self, matrix: Matrix) -> FloatArray:
        predictions = self.line.apply(matrix, self.coefficients)
        matrix = _with_index(matrix, predictions)
        for row, (trees, binary) in zip(predictions, self.trees, strict=True):
            row += trees.beyond_the_line(matrix)
            if binary:
                expit(row, out=row)
        return predictions


def predict_unseen(block: Block, learners: Mapping[int, Learner]) -> FloatArray:
    """Each row's predictions, from the learner that left out its fold."""
    predictions = np.empty((len(learners[0].trees), len(block.fold)))
    for fold, learner in learners.items():
        if len(rows := np.flatnonzero(block.fold == fold)):
            predictions[:, rows] = learner.predict(block.matrix[rows])
    return predictions


def _with_index(matrix: Matrix, lines: FloatArray) -> Matrix:
    """Treatments often follow a score, which shallow trees cannot build from its parts."""
    return np.hstack([matrix, lines[1][:, None]], dtype=np.float32)
