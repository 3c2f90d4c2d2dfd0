"""Our tree kernels against XGBoost's own scores and Shapley values."""

import json

import numpy as np
import pytest
import xgboost

from counterlend_models.errors import InvalidModelError
from counterlend_models.forest import Forest
from tests.support.bank import simulated_applications

# XGBoost sums in single precision.
TOLERANCE = 1e-5


def by_xgboost(booster, matrix, types):
    data = xgboost.DMatrix(matrix, feature_types=types, enable_categorical=True)
    return booster.predict(data, output_margin=True), booster.predict(data, pred_contribs=True)


def on_and_beside_thresholds(booster, matrix, types):
    """A copy of a row for each numeric split: on its threshold, and one float32 either side."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    splits = {
        (feature, np.float32(threshold))
        for tree in trees
        for feature, threshold, left in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
        )
        if left >= 0 and types[feature] == "q"
    }
    return [
        (number % len(matrix), feature, value)
        for number, (feature, at) in enumerate(sorted(splits))
        for value in (
            np.nextafter(at, np.float32(-np.inf)),
            at,
            np.nextafter(at, np.float32(np.inf)),
        )
    ]


@pytest.mark.parametrize("depth", [1, 3, 8])
def test_scores_and_contributions_equal_xgboosts(depth):
    rng, types = np.random.default_rng(depth), ["q", "q", "q", "c", "c"]
    matrix = np.column_stack(
        [rng.normal(size=(1_500, 3)).round(2), rng.integers(0, [3, 40], (1_500, 2))]
    ).astype(np.float32)
    risk = matrix[:, 0] * matrix[:, 1] + np.sin(matrix[:, 4]) + matrix[:, 3] - 2
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    data = xgboost.DMatrix(
        matrix, risk + rng.logistic(size=1_500) > 0, feature_types=types, enable_categorical=True
    )
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": depth}, data, 25)
    edges = on_and_beside_thresholds(booster, matrix, types)
    rows = matrix[[row for row, _, _ in edges]]
    rows[np.arange(len(rows)), [feature for _, feature, _ in edges]] = [v for _, _, v in edges]
    rows = np.concatenate([matrix[:300], rows])

    forest = Forest(json.loads(booster.save_raw("json")))
    margins, shares = by_xgboost(booster, rows, types)
    assert forest.margins(rows) == pytest.approx(margins, abs=TOLERANCE)
    assert np.abs(forest.contributions(rows) - shares[:, :-1]).max() < TOLERANCE
    assert forest.bias == pytest.approx(shares[0, -1], abs=TOLERANCE)
    with pytest.raises(InvalidModelError):
        forest.margins(rows[:, :4])


def test_served_scores_and_contributions_equal_xgboosts(sqlite_bank, bundle):
    encoder, types = bundle.model.encoder, bundle.model.encoder.feature_types
    booster = xgboost.Booster(model_file=bytearray(bundle.model.booster.encode()))
    requests = simulated_applications(150)
    splits = [
        (encoder.names[feature], float(value))
        for _, feature, value in on_and_beside_thresholds(booster, requests, types)
        if encoder.names[feature] in ("income", "loan_amount", "vehicle_value", "months_employed")
    ]
    for request, (name, value) in zip(requests, splits[:120], strict=False):
        request["features"][name] = value
    requests[-1]["features"] |= {"employment": "unseen", "months_employed": None}

    def encoded(x):
        """Built by hand, so that it shares nothing with the service."""
        codes = {level: code for code, level in enumerate(encoder.levels["employment"], 1)}
        x = x | {
            "employment": codes.get(x["employment"], 0),
            "loan_to_value": x["loan_amount"] / x["vehicle_value"],
            "payment_to_income": 12 * x["loan_amount"] / x["term_months"] / x["income"],
        }
        return [x[name] for name in encoder.names]

    matrix = np.array([encoded(request["features"]) for request in requests], dtype=np.float64)
    margins, shares = by_xgboost(booster, matrix, types)
    served = [
        sqlite_bank.client.get(f"/v1/decisions/{answer['decision_id']}").json()
        for answer in sqlite_bank.decide_all(requests)
    ]
    assert len(splits) > 30
    assert [one["raw_score"] for one in served] == pytest.approx(margins, abs=TOLERANCE)
    ours = np.array([[*one["contributions"].values(), one["bias"]] for one in served])
    assert np.abs(ours - shares).max() < TOLERANCE
