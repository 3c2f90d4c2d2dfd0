"""OptBinning's default scorecard, out of fold. `model_accuracy` runs it in the peer's Python."""

import sys

import numpy as np
import optbinning
import pandas as pd
from sklearn.linear_model import LogisticRegression

if __name__ == "__main__":
    given = np.load(sys.argv[1])
    frame = pd.DataFrame(given["x"].astype(float)).add_prefix("x")
    defaulted, fold = given["y"].astype(int), given["fold"]
    categories = list(frame.columns[given["cats"]])
    pds = np.empty(len(frame))
    for k in range(5):
        bins = optbinning.BinningProcess(list(frame.columns), categorical_variables=categories)
        card = optbinning.Scorecard(bins, LogisticRegression(max_iter=1_000))
        # By default it scores a missing value as neutral, which would flatter ours on HMEQ.
        card.fit(frame[fold != k], defaulted[fold != k], metric_missing="empirical")
        pds[fold == k] = card.predict_proba(frame[fold == k])[:, 1]
    np.save(sys.argv[2], pds)
    print(f"  OptBinning {optbinning.__version__}")
