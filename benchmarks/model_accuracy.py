"""Five-fold AUC and calibration of the default pipeline and the scorecard, on public tapes.

    python -m benchmarks.model_accuracy DATA_FOLDER [TAPE ...] [--peer PYTHON]

Each product file is the one that `init` drafts. `--peer` names a Python that has OptBinning,
which is given the same columns and folds.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from counterlend.tapes.reader import read_tape
from counterlend.training.draft import Request, draft_product
from counterlend_models.arrays import take_rows
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.settings import ModelSettings

TAPES = {
    "hmeq": ("credit/hmeq.csv", "BAD"),
    "taiwan": ("credit/taiwan_two_header_rows.csv", "default payment next month"),
    "gmsc": ("credit/give_me_some_credit.csv.zip", "SeriousDlqin2yrs"),
}


def report(name: str, pd: np.ndarray, defaulted: np.ndarray, fold: np.ndarray) -> None:
    aucs = [roc_auc_score(defaulted[fold == k], pd[fold == k]) for k in range(5)]
    error = np.sqrt((pd * (1 - pd)).sum()) / len(pd)
    print(
        f"  {name:<11} AUC {np.mean(aucs):.4f}; mean PD {pd.mean():.4f} against "
        f"{defaulted.mean():.4f} ({(pd.mean() - defaulted.mean()) / error:+.1f} standard errors)",
        flush=True,
    )


def measure(path: Path, outcome: str, families: list[str], peer: str | None) -> None:
    draft = draft_product(read_tape(path, expect=[outcome]), Request("bench", outcome))
    features, columns, defaulted = (
        draft.product.feature_set,
        draft.loans.columns,
        draft.loans.defaulted,
    )
    fold = np.empty(len(defaulted), dtype=int)
    for k, (_, rows) in enumerate(
        StratifiedKFold(5, shuffle=True, random_state=0).split(defaulted, defaulted)
    ):
        fold[rows] = k
    print(f"{path.name}: {len(fold):,} rows, {len(features.modelled)} features")
    for family in families:
        pd, start = np.empty(len(fold)), time.process_time()
        for k in range(5):
            fit = fit_risk_model(
                features=features,
                columns=take_rows(columns, fold != k),
                defaulted=defaulted[fold != k],
                settings=ModelSettings.model_validate({"family": family}),
            )
            pd[fold == k] = fit.model.pd(take_rows(columns, fold == k))
        report(family, pd, defaulted, fold)
        seconds = (time.process_time() - start) / 5
        print(f"{'':<14}{seconds:.1f} CPU s a fit; last, {fit.trees} trees of depth {fit.depth}")
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            given, answer = Path(folder, "given.npz"), Path(folder, "pd.npy")
            encoder = fit.model.encoder
            categorical = np.array(encoder.feature_types) == "c"
            np.savez(given, x=encoder.encode(columns), y=defaulted, fold=fold, cats=categorical)
            script = Path(__file__).with_name("model_optbinning.py")
            subprocess.run([peer, script, given, answer], check=True)
            report("OptBinning", np.load(answer), defaulted, fold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tapes", nargs="*", default=list(TAPES))
    parser.add_argument("--family", action="append", choices=["xgboost", "scorecard"])
    parser.add_argument("--peer")
    options = parser.parse_args()
    for tape in options.tapes:
        file, column = TAPES[tape]
        chosen = options.family or ["xgboost", "scorecard"]
        measure(options.data / file, column, chosen, options.peer)
