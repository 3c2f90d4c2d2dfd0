"""The fairness report on two public tapes that hold protected attributes.

    python -m benchmarks.fairness_tapes FOLDER

Boston's mortgage applications (Hunter and Walker 1996) were all decided by underwriters, so each
enters as a reviewed referral. Taiwan's card holders (Yeh and Lien 2009) all have an outcome; a
model that sees no protected attribute declines the riskiest 30%, with a 5% holdout.
"""

import datetime as dt
import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import cross_val_predict
from xgboost import XGBClassifier

from counterlend.cli.fairness_text import print_fairness
from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.assessment import APPROVE, DECLINE, REFER
from counterlend_models.holdout.labels import DEFAULTED, REPAID, LoanEvents, label_loans
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.monitors.fairness import fairness_report
from counterlend_models.product import Product

# The controls of Wooldridge's exercise on this tape.
BOSTON = "hrat obrat loanprc unem male married dep sch cosign chist pubrec mortlat1 mortlat2 vr"
DECIDED, TODAY, EPSILON = np.datetime64("2025-01-15"), dt.date(2025, 12, 31), 0.05


def scores(features: pl.DataFrame, bad: BoolArray) -> FloatArray:
    model = XGBClassifier(n_estimators=60, max_depth=3, learning_rate=0.1)
    return cross_val_predict(model, features.to_numpy(), bad, method="predict_proba")[:, 1] * 1.0


def show(
    features: pl.DataFrame,
    groups: pl.DataFrame,
    cutoffs: tuple[float, float],
    defaulted: BoolArray | None,
    **decided: FloatArray | IntArray | BoolArray,
) -> None:
    count = len(features)
    product = Product.model_validate(
        {
            "name": "tape",
            "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"], "horizon_months": 6},
            "features": {name: {"type": "number", "optional": True} for name in features.columns},
            "policy": dict(zip(("approve_below", "decline_from"), cutoffs, strict=True)),
            "holdout": {"epsilon": EPSILON},
        }
    )
    days, unknown = np.full(count, DECIDED), np.full(count, np.nan)
    loans = np.flatnonzero(decided["approved"] & (defaulted is not None))
    events = LoanEvents(
        loan=loans,
        kind=np.where(defaulted, DEFAULTED, REPAID)[loans] if len(loans) else loans,
        occurred_on=days[loans] + np.timedelta64(30, "D"),
        days_past_due=unknown[loans],
        amount=unknown[loans],
    )
    log = DecisionLog(
        **decided,
        decided_on=days,
        amount=unknown,
        ruled=np.zeros(count, dtype=bool),
        applicant=np.arange(count),
        groups={each.name: Grouping.of(each.to_numpy()) for each in groups},
        labels=label_loans(
            decided_on=days,
            approved=decided["approved"],
            events=events,
            as_of=TODAY,
            outcome=product.outcome,
        ),
    )
    columns = {each.name: each.cast(pl.Float64).to_numpy() for each in features}
    print_fairness(fairness_report(log, product=product, features=columns))


def boston(folder: Path) -> None:
    tape = pl.read_csv(folder / "boston_applications.csv", infer_schema_length=None)
    features, approved = tape.select(BOSTON.split()), tape["approve"].to_numpy() == 1
    race = pl.col("white").replace_strict({1: "white", 0: "black or hispanic"})
    show(
        features,
        tape.select(race=race),
        (0.0, 1.0),
        None,
        pd=scores(features, ~approved),
        verdict=np.full(len(tape), REFER),
        probability=np.zeros(len(tape)),
        drawn=np.zeros(len(tape), dtype=bool),
        approved=approved,
        manual=np.ones(len(tape), dtype=bool),
    )
    known = tape.select("approve", pl.lit(1), pl.col("white") * -1, *BOSTON.split()).drop_nulls()
    slope = np.linalg.lstsq(known[:, 1:].to_numpy(), known["approve"].to_numpy())[0][1]
    print(f"Least squares with the same controls gives {100 * slope:.1f} points.\n")


def taiwan(folder: Path) -> None:
    tape = pl.read_csv(folder / "taiwan_two_header_rows.csv", skip_rows=1, infer_schema_length=None)
    defaulted = tape["default payment next month"].to_numpy() == 1
    features = tape.select(r"^(LIMIT|PAY|BILL)_.*$")
    groups = tape.select(
        sex=pl.col("SEX").replace_strict({1: "male", 2: "female"}),
        age=pl.Series(["21-25", "26-39", "40-59", "60+"])[np.digitize(tape["AGE"], [26, 40, 60])],
    )
    pd, drawn = scores(features, defaulted), np.random.default_rng(0).random(len(tape)) < EPSILON
    cutoff = float(np.quantile(pd, 0.7))
    show(
        features,
        groups,
        (cutoff, cutoff),
        defaulted,
        pd=pd.astype(float),
        verdict=np.where(pd < cutoff, APPROVE, DECLINE),
        probability=np.full(len(tape), EPSILON),
        drawn=drawn,
        approved=(pd < cutoff) | drawn,
        manual=np.zeros(len(tape), dtype=bool),
    )
    for attribute in groups:
        truth = groups.with_columns(true_rate=defaulted).group_by(attribute.name)
        print("True default rates:", sorted(truth.agg(pl.mean("true_rate").round(3)).rows()))


if __name__ == "__main__":
    boston(Path(sys.argv[1]))
    taiwan(Path(sys.argv[1]))
