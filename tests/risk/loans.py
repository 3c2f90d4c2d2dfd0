"""A small lender whose true PDs are known."""

import numpy as np

from counterlend_models.arrays import expit
from counterlend_models.product import Product
from counterlend_models.risk.boosting import fit_risk_model

QUICK = {"trees": 40, "depth": 3, "learning_rate": 0.15}
FEATURES = {
    "dti": {"type": "number", "min": 0, "monotone": "increasing", "reason": "Debt is high"},
    "income": {"type": "number", "optional": True},
    "housing": {"type": "category"},
    "noise": {"type": "number"},
}


def product(model=QUICK, **tables):
    return Product.model_validate(
        {
            "name": "small",
            "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"]},
            "features": FEATURES,
            "model": model,
            "economics": {"amount": 1000.0},
            "policy": {"approve_below": 0.15, "decline_from": 0.3},
            "holdout": {"epsilon": 0.0},
        }
        | tables
    )


def loans(count, seed=0, dti_effect=5.0):
    """Columns, outcomes and true PDs."""
    rng = np.random.default_rng(seed)
    dti, income = rng.uniform(0, 0.8, count).round(2), rng.lognormal(10.8, 0.5, count).round()
    housing = rng.choice(np.array(["mort", "own", "rent"], dtype=object), count)
    unknown = rng.random(count) < 0.1
    pd = expit(
        -2.4
        + dti_effect * (dti - 0.4)
        + np.where(unknown, 0.8, 10.8 - np.log(income))
        + 0.9 * (housing == "rent")
    )
    columns = {
        "dti": dti,
        "income": np.where(unknown, np.nan, income),
        "housing": housing,
        "noise": rng.normal(size=count).round(3),
    }
    return columns, rng.random(count) < pd, pd


def fitted(model=QUICK, count=4_000, **options):
    definition, (columns, defaulted, _) = product(model), loans(count)
    return fit_risk_model(
        features=definition.feature_set,
        columns=columns,
        defaulted=defaulted,
        settings=definition.model,
        **options,
    )
