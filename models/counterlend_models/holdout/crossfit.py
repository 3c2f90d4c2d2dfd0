"""PDs for a tape's own rows, each from a model that never saw that row's outcome."""

from collections.abc import Callable

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray, take_rows
from counterlend_models.product import Product
from counterlend_models.risk.boosting import fit_risk_model

FOLDS = 5


def cross_fitted_pd(
    product: Product,
    *,
    columns: Columns,
    defaulted: BoolArray,
    visible: BoolArray | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> FloatArray:
    """Score every row, training only on `visible` rows. The first fold chooses the model's size."""
    fold = np.random.default_rng(seed).permutation(len(defaulted)) % FOLDS
    pd, settings = np.empty(len(defaulted)), product.model
    for index in range(FOLDS):
        progress(f"fold {index + 1} of {FOLDS}")
        unseen = fold == index
        training = ~unseen if visible is None else ~unseen & visible
        fit = fit_risk_model(
            features=product.feature_set,
            columns=take_rows(columns, training),
            defaulted=defaulted[training],
            settings=settings,
        )
        settings = settings.model_copy(update={"trees": fit.trees, "depth": fit.depth})
        pd[unseen] = fit.model.pd(take_rows(columns, unseen))
    return pd
