"""`score` on a million rows beside pandas with `pred_contribs`, and `train` on two million.

    python -m benchmarks.model_scale FOLDER prepare|score|peer|train

The tapes are simulated: 20 numbers and 2 categories. `score` and the peer use one model, of 300
trees of depth 4. The peer explains only the rows that are not approved, as `score` does.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.commands_timing import COUNTERLEND, timed

NUMBERS = [f"x{index}" for index in range(20)]
LEVELS = {"job": ["clerk", "driver", "nurse", "sales"], "housing": ["mort", "own", "rent"]}
PRODUCT = """
name = "{name}"
outcome = {{ column = "bad", default = ["1"], repaid = ["0"] }}
policy = {{ approve_below = 0.15, decline_from = 0.25 }}
holdout = {{ epsilon = 0 }}
model = {{ {model} }}
[features]
job = {{ type = "category" }}
housing = {{ type = "category" }}
"""


def write_tape(path: Path, rows: int, seed: int) -> None:
    import polars as pl

    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(NUMBERS), rows))
    codes = {name: rng.integers(len(levels), size=rows) for name, levels in LEVELS.items()}
    log_odds = -2.2 + 0.8 * x[0] - 0.5 * x[1] + 0.4 * x[2] * x[3] + 0.15 * x[4:12].sum(0)
    bad = rng.logistic(size=rows) < log_odds + 0.3 * codes["housing"]
    x[5, rng.random(rows) < 0.1] = np.nan
    columns = {"loan_id": np.arange(rows), "bad": bad * 1}
    columns |= dict(zip(NUMBERS, (500 + 100 * x).round(1), strict=True))
    levels = [pl.Series(name, LEVELS[name]).gather(codes[name]) for name in LEVELS]
    pl.DataFrame(columns, nan_to_null=True).with_columns(levels).write_csv(path)


def run(folder: Path, *command: object) -> None:
    """Print the command's time and peak memory, start-up included."""
    print(timed(command, os.environ | {"COUNTERLEND_HOME": str(folder / "home")}))


def prepare(folder: Path) -> None:
    features = "".join(f'{name} = {{ type = "number", optional = true }}\n' for name in NUMBERS)
    # The higher learning rate shortens the run. The number of trees has no bearing on memory.
    models = {"fixed": "trees = 300, depth = 4, compare = false", "large": "learning_rate = 0.4"}
    for name, model in models.items():
        (folder / f"{name}.toml").write_text(PRODUCT.format(name=name, model=model) + features)
    for seed, (name, rows) in enumerate({"small": 30_000, "1m": 10**6, "2m": 2 * 10**6}.items()):
        write_tape(folder / f"{name}.csv", rows, seed)


def peer(folder: Path, rows: int) -> None:
    """What an analyst would write. It checks its PDs and first reasons against `score`'s."""
    import json

    import pandas as pd
    import xgboost

    start = time.perf_counter()
    [path] = (folder / "home/artifacts").rglob("bundle.json")
    model = json.loads(path.read_text())["model"]
    booster = xgboost.Booster(model_file=bytearray(model["booster"].encode()))
    names, line = np.array(model["encoder"]["names"]), model["calibration"]
    tape = pd.read_csv(folder / "1m.csv", nrows=rows)
    for name, levels in model["encoder"]["levels"].items():
        tape[name] = pd.Categorical(tape[name], levels).codes + 1
    x = tape[names].to_numpy(np.float32)
    data = xgboost.DMatrix(x, feature_types=booster.feature_types, enable_categorical=True)
    log_odds = line["slope"] * booster.predict(data, output_margin=True) + line["intercept"]
    out = pd.DataFrame({"loan_id": tape["loan_id"], "pd": 1 / (1 + np.exp(-log_odds))})
    out["decision"] = np.select(
        [out["pd"] < 0.15, out["pd"] < 0.25], ["approve", "refer"], "decline"
    )
    adverse = np.flatnonzero(out["decision"] != "approve")
    shares = booster.predict(data.slice(adverse), pred_contribs=True)[:, :-1]
    out.loc[adverse, "reasons"] = ["; ".join(row) for row in names[np.argsort(-shares)[:, :4]]]
    out.to_csv(folder / "peer.csv", index=False)
    print(
        f"Peer: {time.perf_counter() - start:.1f} s, without start-up; {len(adverse):,} explained"
    )
    ours = pd.read_csv(folder / "scores.csv", usecols=["pd", "reasons"], nrows=rows)
    first = [frame["reasons"][adverse].str.split(";").str[0] for frame in (ours, out)]
    gap, same = (ours["pd"] - out["pd"]).abs().max(), (first[0] == first[1]).mean()
    print(f"Largest gap in PD {gap:.1e}; same first reason in {same:.4%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("step", choices=["prepare", "score", "peer", "train"])
    parser.add_argument("--rows", type=int, default=10**6, help="How many the peer scores.")
    options = parser.parse_args()
    folder, counterlend = options.folder.resolve(), COUNTERLEND
    if options.step == "prepare":
        folder.mkdir(parents=True)
        prepare(folder)
        run(folder, counterlend, "train", folder / "fixed.toml", folder / "small.csv", "--promote")
        # Compiles the kernels, which happens once for each installation.
        run(folder, counterlend, "score", "fixed", folder / "small.csv", "--out", folder / "s.csv")
    elif options.step == "score":
        run(
            folder, counterlend, "score", "fixed", folder / "1m.csv", "--out", folder / "scores.csv"
        )
    elif options.step == "peer":
        peer(folder, options.rows)
    else:
        run(folder / "large", counterlend, "train", folder / "large.toml", folder / "2m.csv")


if __name__ == "__main__":
    main()
