"""A neural network, as a yardstick for the models that are served. It is never served itself."""

import copy
from collections.abc import Callable

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

from counterlend_models.arrays import FloatArray, Matrix, expit, logit
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.sample import Sample

LAYERS = (128, 64, 32)
_MAX_ROWS = 200_000
_MAX_EPOCHS = 60
_MAX_ROWS_SEEN = 1_200_000
_PATIENCE = 4
_HELD_OUT = 8  # one row in this many
_ROWS_AT_ONCE = 50_000


def fit_network(sample: Sample) -> Callable[[Matrix], FloatArray]:
    """Return a function that gives PDs. Held-out training rows stop the fit and calibrate it."""
    sample = sample.at_most(_MAX_ROWS)
    seed, defaulted = sample.settings.seed, sample.rows.defaulted
    shuffled = np.random.default_rng(seed).permutation(len(defaulted))
    order = shuffled[np.argsort(defaulted[shuffled], kind="stable")]
    unseen = sample.rows.take(order[::_HELD_OUT])
    fitted = sample.to_fit(np.delete(order, slice(None, None, _HELD_OUT)))

    categorical = np.array(sample.encoder.feature_types) == "c"
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True),
        QuantileTransformer(n_quantiles=min(200, len(fitted)), random_state=seed),
        StandardScaler(),
    )
    unknown = SimpleImputer(strategy="constant", fill_value=-1, keep_empty_features=True)
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=30, sparse_output=False)
    inputs = make_column_transformer(
        (numbers, ~categorical),
        (MissingIndicator(error_on_new=False), ~categorical),
        (make_pipeline(unknown, levels), categorical),
    ).fit(fitted.matrix)
    x, x_unseen = (inputs.transform(rows.matrix).astype(np.float32) for rows in (fitted, unseen))

    def margins(network: MLPClassifier, values: Matrix) -> FloatArray:
        return logit(network.predict_proba(values)[:, 1].astype(np.float64).clip(1e-7, 1 - 1e-7))

    network = MLPClassifier(
        LAYERS,
        alpha=0.01,
        batch_size=int(np.clip(len(x) // 32, 16, 512)),
        learning_rate_init=0.002,
        random_state=np.random.RandomState(seed),
    )
    lowest, since = np.inf, 0
    for _ in range(min(_MAX_EPOCHS, max(_MAX_ROWS_SEEN // len(x), 1))):
        network.partial_fit(x, fitted.defaulted, fitted.weights, classes=[False, True])
        held_out = HeldOut(margins(network, x_unseen), unseen.defaulted, unseen.weights)
        if (loss := held_out.losses().mean()) < lowest:
            best, best_held_out, lowest, since = copy.deepcopy(network), held_out, loss, 0
        elif (since := since + 1) >= _PATIENCE:
            break
    line = best_held_out.platt()

    def pd(matrix: Matrix) -> FloatArray:
        blocks = np.split(matrix, range(_ROWS_AT_ONCE, len(matrix), _ROWS_AT_ONCE))
        scores = [margins(best, inputs.transform(block).astype(np.float32)) for block in blocks]
        return expit(line.log_odds(np.concatenate(scores)))

    return pd
