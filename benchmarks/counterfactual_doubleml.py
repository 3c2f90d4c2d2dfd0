"""Counterlend's estimator beside DoubleML's partially logistic model (needs the `bench` extra).

python -m benchmarks.counterfactual_doubleml taiwan TAPE   the effect of a higher credit limit
python -m benchmarks.counterfactual_doubleml speed         one effect on 200,000 rows
python -m benchmarks.counterfactual_doubleml reference     the values that the tests record
"""

import argparse
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from doubleml import DoubleMLData, DoubleMLLPLR
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.counterfactual_worlds import Table, confounded, product_of
from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.causal.continuation import Target
from counterlend_models.causal.estimator import estimate_effect
from counterlend_models.causal.fitting import fit_effects
from counterlend_models.causal.learners import FOLDS, Controls, Learner
from counterlend_models.causal.logistic import fit_logistic, with_intercept

PLAIN_TREES = {"n_estimators": 100, "max_depth": 3, "learning_rate": 0.1, "max_bin": 64}
PROTECTED = ["SEX", "MARRIAGE", "AGE"]


class _OurLearner(BaseEstimator):
    """Counterlend's learner for scikit-learn. The last column of X holds row numbers."""

    def __init__(self, controls: Controls) -> None:
        self.controls = controls

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.controls)

    def fit(self, table: FloatArray, target: FloatArray) -> Self:
        rows, values = table[:, -1].astype(np.int64), np.zeros(len(self.controls.matrix))
        values[rows] = target
        goal = Target(values, np.ones(len(values)), binary=isinstance(self, ClassifierMixin))
        self.learner_, self.classes_ = Learner(self.controls, [goal]).fit(table), np.arange(2)
        return self

    def predict(self, table: FloatArray) -> FloatArray:
        return self.learner_.predict(table)[:, 0]


class OurRegressor(RegressorMixin, _OurLearner):
    pass


class OurClassifier(ClassifierMixin, _OurLearner):
    def predict_proba(self, table: FloatArray) -> FloatArray:
        chance = self.predict(table)
        return np.column_stack([1 - chance, chance])


def double_ml(columns: Table, defaulted: BoolArray, *, our_learners: bool) -> tuple[float, float]:
    names, outcome = [name for name in columns if name != "t"], defaulted * 1.0
    learners: list[Any]
    if our_learners:
        table = np.arange(len(outcome), dtype=np.float64)[:, None]
        controls, everything = (Controls.of(columns, n, outcome) for n in (names, [*columns]))
        learners = [OurClassifier(everything), OurRegressor(controls), OurRegressor(controls)]
    else:
        table = np.column_stack([columns[name] for name in names])
        learners = [kind(**PLAIN_TREES) for kind in (XGBClassifier, XGBRegressor, XGBRegressor)]
    np.random.seed(0)  # noqa: NPY002 - DoubleML draws its folds from the global generator
    data = DoubleMLData.from_arrays(table, outcome, columns["t"])
    fit = DoubleMLLPLR(data, *learners, n_folds=FOLDS, n_folds_inner=FOLDS).fit()
    return float(fit.coef[0]), float(fit.se[0])


def one_slope(columns: Table, defaulted: BoolArray) -> tuple[float, float]:
    estimate = estimate_effect(
        treatment="t",
        controls=[name for name in columns if name != "t"],
        modifying=[],
        columns=columns,
        defaulted=defaulted,
        weights=np.ones(len(defaulted)),
        constant=True,
    )
    return float(estimate.coefficients[0]), float(np.linalg.norm(estimate.influence))


def taiwan(path: Path, protected: bool) -> None:
    tape = pl.read_csv(path, skip_rows=1, infer_schema_length=None).drop("ID")
    tape = tape if protected else tape.drop(PROTECTED)
    defaulted = tape.drop_in_place("default payment next month").to_numpy() == 1
    columns = {"t": tape.drop_in_place("LIMIT_BAL").to_numpy() / 100_000}
    columns |= {column.name: column.to_numpy().astype(np.float64) for column in tape}
    raw = fit_logistic(with_intercept(columns["t"]), defaulted * 1.0, np.ones(len(defaulted)))
    print("Log-odds of default per 100,000 of credit limit (standard error)")
    for label, (slope, error) in {
        "No controls": (raw.coefficients[1], np.linalg.inv(raw.hessian)[1, 1] ** 0.5),
        "DoubleMLLPLR, plain XGBoost": double_ml(columns, defaulted, our_learners=False),
        "DoubleMLLPLR, our learners": double_ml(columns, defaulted, our_learners=True),
        "Counterlend, held to one slope": one_slope(columns, defaulted),
    }.items():
        print(f"  {label:<32}{slope:+.3f} ({error:.3f})")
    effects = fit_effects(product=product_of(columns), columns=columns, defaulted=defaulted)
    effect = effects.fitted["t"]
    print(f"Counterlend, as trained: {effect.reading}\n  {effect.contrasts[0]!r}")
    for term, coefficient in zip(effect.terms, effect.coefficients, strict=True):
        print(f"  {coefficient:+.3f} × {term.model_dump(exclude_defaults=True)}")


def speed(rows: int) -> None:
    tape = confounded("constant", rows, np.random.default_rng(0))
    started = time.process_time()
    effects = fit_effects(product=tape.product, columns=tape.columns, defaulted=tape.defaulted)
    ours = time.process_time() - started
    print(f"Counterlend   {ours:5.1f} CPU s, slope {effects.theta[0]:+.3f}")
    slope, _ = double_ml(tape.columns, tape.defaulted, our_learners=True)
    theirs = time.process_time() - started - ours
    print(f"DoubleMLLPLR  {theirs:5.1f} CPU s, slope {slope:+.3f}; ratio {theirs / ours:.2f}")


def reference() -> None:
    tape = confounded("constant", 8_000, np.random.default_rng(0), 10)
    print(*(f"{name} {version(name)}" for name in ("doubleml", "xgboost-cpu", "numpy")), sep=", ")
    print(double_ml(tape.columns, tape.defaulted, our_learners=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for function in taiwan, speed, reference:
        parts.add_parser(function.__name__).set_defaults(run=function)
    parts.choices["taiwan"].add_argument("path", type=Path)
    parts.choices["taiwan"].add_argument("--protected", action="store_true", help="as controls")
    parts.choices["speed"].add_argument("--rows", type=int, default=200_000)
    options = vars(parser.parse_args())
    options.pop("run")(**options)
