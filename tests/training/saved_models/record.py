"""Save a small model, and its own scores, with whichever XGBoost is installed."""

import json
from pathlib import Path

import numpy as np
import xgboost

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = np.c_[rng.uniform(0, 0.8, 2_000).round(2), rng.integers(3, size=2_000)]
    y = rng.random(2_000) < 0.01 + 0.1 * (x[:, 0] >= 0.43) + 0.05 * (x[:, 1] == 1)
    named = {"feature_names": ["dti", "housing"], "feature_types": ["q", "c"]}
    data = xgboost.DMatrix(x, y, enable_categorical=True, **named)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 2}, data, 4)
    stem = Path(__file__).with_name(f"xgboost-{xgboost.__version__}")
    booster.save_model(f"{stem}.json")
    booster.save_model(f"{stem}.ubj")
    margins = booster.predict(data, output_margin=True)[:12].tolist()
    Path(f"{stem}.scores.json").write_text(json.dumps({"x": x[:12].tolist(), "margins": margins}))
