"""Simulated tapes, product files and a foreign model for `commands`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl


class Shape(NamedTuple):
    numbers: int
    levels: tuple[int, ...]  # of each category

    def __str__(self) -> str:
        many = f", with up to {max(self.levels):,} levels" if len(self.levels) > 20 else ""
        return f"{self.numbers + len(self.levels)} features{many}"


NARROW = Shape(4, (4,))
USUAL = Shape(18, (4, 12))
WIDE = Shape(190, (5,) * 10)
CATEGORIES = Shape(5, (10, 30, 100, 250, 1_000) * 5)


def write_tape(path: Path, shape: Shape, rows: int, seed: int) -> None:
    """Skewed numbers with gaps, and levels of unequal size. A third of the features matter."""
    law, rng = np.random.default_rng(0), np.random.default_rng(seed)
    x = rng.normal(size=(shape.numbers, rows)) + 0.4 * rng.normal(size=rows)
    slopes = law.normal(size=shape.numbers) * (np.arange(shape.numbers) % 3 == 1)
    log_odds = -2.2 + slopes @ x / np.linalg.norm(slopes) + 0.3 * x[0] + 0.3 * x[1] * x[2]
    values = np.exp(8 + 0.5 * x).round(1)
    values[3::4][rng.random(values[3::4].shape) < 0.1] = np.nan
    names = ["amount", *(f"measure_{index}_x" for index in range(1, shape.numbers))]
    columns = dict(zip(names, values, strict=True))
    for index, levels in enumerate(shape.levels):
        codes = (levels * rng.random(rows) ** 2).astype(int)
        log_odds += law.normal(size=levels)[codes] * 0.3 * (index % 3 == 0)
        columns[f"kind_{index}_x"] = "level " + pl.Series(codes).cast(str)
    bad = rng.logistic(size=rows) < log_odds
    table = {"loan_id": np.arange(rows), "bad": bad * 1} | columns
    pl.DataFrame(table, nan_to_null=True).write_csv(path)


def write_study(path: Path, rows: int) -> None:
    """One table with a treatment for each of the four designs."""
    rng = np.random.default_rng(0)
    score, income, soft = rng.normal(size=(3, rows))
    branch, month, offer = (rng.integers(count, size=rows) for count in (40, 24, 2))
    treatments = {
        "autopay": rng.logistic(size=rows) < 0.5 * score + 0.3 * income,
        "enrolled": rng.logistic(size=rows) < 2 * offer - 1 + soft,
        "new_rule": (branch < 20) & (month >= 12),
        "low_rate": score >= 0,
    }
    log_odds = -1.2 - 0.6 * score - 0.3 * income + 0.3 * soft - 0.2 * sum(treatments.values())
    flags = treatments | {"bad": rng.logistic(size=rows) < log_odds}
    table = {"score": (660 + 50 * score).round(2), "income": income.round(3), "offer": offer}
    table |= {"branch": branch, "month": month} | {name: x * 1 for name, x in flags.items()}
    pl.DataFrame(table).write_csv(path)


def write_foreign_model(path: Path, tape: Path) -> None:
    """An XGBoost model of the tape's numbers, as another team would have saved it."""
    import xgboost

    table = pl.read_csv(tape)
    numbers = table.select("amount", "^measure.*$")
    data = xgboost.DMatrix(numbers.to_numpy(), table["bad"], feature_names=numbers.columns)
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1}
    xgboost.train(settings, data, 50).save_model(path)
