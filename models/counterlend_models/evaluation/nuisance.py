"""Predict the outcome and the treatment from the controls, on rows that the learner has not seen.

The steps are separate, and their arguments plain data, so that a cluster can run each as a task.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import xgboost
from scipy.special import expit

from counterlend_models.arrays import FloatArray, IntArray, Matrix
from counterlend_models.causal.logistic import fit_linear, fit_logistic, with_intercept

# A learner sees at most this many rows, which bounds its memory. Every row is predicted.
MAX_TRAINING_ROWS = 1_000_000
_LINEAR_ROWS = 30_000
_KNOTS = 0.002, 1 / 3, 2 / 3, 0.998
_BLOCK_ROWS = 20_000
_MAX_TREES = 300
_PATIENCE = 10
_SET_ASIDE = 6
_TREES = {"max_bin": 64, "lambda": 20.0, "min_child_weight": 5.0, "base_score": 0.5}


@dataclass(frozen=True, slots=True)
class Learning:
    folds: int = 5
    trees: int | None = None  # None: until rows set aside stop improving
    depth: int = 3
    seed: int = 0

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

    def take(self, rows: np.ndarray) -> "Block":
        return Block(self.matrix[rows], self.outcome[rows], self.treatment[rows], self.fold[rows])

    @classmethod
    def join(cls, blocks: "list[Block]") -> Self:
        return cls(*(np.concatenate([getattr(b, name) for b in blocks]) for name in cls.__slots__))


@dataclass(frozen=True, slots=True)
class _Line:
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
    """A regression, continued by trees. Trees alone shrink smooth trends, which biases the effect.

    It predicts the outcome, then the treatment and, if that is 0 or 1, the outcome at each value.
    """

    line: _Line
    coefficients: FloatArray
    trees: list[tuple[xgboost.Booster, float, bool]]  # with its unit, and whether it is logistic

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
        everyone = np.ones(len(data.fold), dtype=bool)
        targets = [(data.outcome, binary[0], everyone), (data.treatment, binary[1], everyone)]
        if binary[1]:
            targets += [(data.outcome, binary[0], data.treatment == arm) for arm in (0, 1)]
        few = slice(None, None, 1 + len(everyone) // _LINEAR_ROWS)
        line = _Line.of(data.matrix[few], types)
        design = with_intercept(line.design(data.matrix[few]))
        coefficients = np.array(
            [
                _regress(design, values[few], rows[few], logistic)
                for values, logistic, rows in targets
            ]
        )
        lines = line.apply(data.matrix, coefficients)
        matrix = _with_index(data.matrix, lines)

        def binned(rows: slice | np.ndarray, like: xgboost.DMatrix | None) -> xgboost.DMatrix:
            return xgboost.QuantileDMatrix(
                matrix[rows],
                feature_types=[*types, "q"] if "c" in types else None,
                enable_categorical=True,
                max_bin=int(_TREES["max_bin"]),
                ref=like,
            )

        aside = scramble(np.arange(len(everyone)), 0) % _SET_ASIDE == 0
        splits: list[slice | np.ndarray] = [slice(None)] if learning.trees else [~aside, aside]
        # Finding the bins' edges is slow, and a sample does it as well, if no level is lost.
        sampled = few.step > 1 and "c" not in types
        parts = [binned(splits[0], binned(few, None) if sampled else None)]
        parts += [binned(split, parts[0]) for split in splits[1:]]
        trees = []
        for (values, logistic, rows), margins in zip(targets, lines, strict=True):
            unit = 1.0 if logistic else float((values - margins).std()) or 1.0
            labels, start = (
                (values, margins) if logistic else ((values - margins) / unit, 0 * margins)
            )
            for part, split in zip(parts, splits, strict=True):
                part.set_info(label=labels[split], weight=rows[split], base_margin=start[split])
            trees.append((_boost(parts, learning, logistic), unit, logistic))
        return cls(line, coefficients, trees)

    def predict(self, matrix: Matrix) -> FloatArray:
        predictions = self.line.apply(matrix, self.coefficients)
        matrix, zero = _with_index(matrix, predictions), np.zeros(len(matrix), dtype=np.float32)
        for row, (trees, unit, logistic) in zip(predictions, self.trees, strict=True):
            # Slicing a booster would lose its categories.
            used = (0, int(trees.attr("best_iteration") or -1) + 1)
            sums = trees.inplace_predict(
                matrix, iteration_range=used, predict_type="margin", base_margin=zero
            )
            row[:] = expit(row + sums) if logistic else row + unit * sums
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


def _regress(
    design: FloatArray, values: FloatArray, rows: np.ndarray, logistic: bool
) -> FloatArray:
    penalty = float(design.shape[1])
    if logistic:
        return fit_logistic(design, values, rows * 1.0, penalty=penalty).coefficients
    coefficients = fit_linear(design, values - values.mean(), rows * 1.0, penalty=penalty / 2)
    coefficients[0] += values.mean()
    return coefficients


def _boost(parts: list[xgboost.DMatrix], learning: Learning, logistic: bool) -> xgboost.Booster:
    # Trees that nothing stops must get there in the number given.
    rate = 0.3 if learning.trees else 0.15
    objective = "binary:logistic" if logistic else "reg:squarederror"
    return xgboost.train(
        _TREES | {"objective": objective, "max_depth": learning.depth, "eta": rate},
        parts[0],
        learning.trees or _MAX_TREES,
        evals=[(part, "aside") for part in parts[1:]],
        early_stopping_rounds=None if learning.trees else _PATIENCE,
        verbose_eval=False,
    )
