"""Array types, the column form in which applicants travel, and the arithmetic that all share."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]
type IntArray = NDArray[np.int64]
type DateArray = NDArray[np.datetime64]
type Matrix = NDArray[np.float32]

# One array per feature. Numbers and booleans (0 or 1) are float64 with NaN for missing;
# categories are objects: text from `normalise_level`, or None.
type Columns = Mapping[str, NDArray[Any]]

# Trees compare in single precision, so this is the largest value that a model can take.
LARGEST = float(np.finfo(np.float32).max)

# Keeps a PD strictly between 0 and 1 in double precision, and every ratio of PDs finite.
LOG_ODDS_LIMIT = 30.0
# Standard errors in half of a 95% interval.
Z_95 = 1.959963984540054

# What exports write for "no value", in a column of any type.
NO_VALUE = ("na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "#n/a", "#na", "#null!")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")
# A code column with gaps comes out of pandas as 1.0, 2.0.
_WHOLE = re.compile(r"(-?\d+)\.0+")


def normalise_level(text: str) -> str | None:
    """One spelling for `RENT` and ` rent.`, and for `1` and `1.0`. Blanks and `N/A` are missing.

    Every level passes through here, be it on a tape, in a request or in a rule.
    """
    level = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split()).casefold()
    bare = level.rstrip(". ") or level
    if not level or level in NO_VALUE or bare in NO_VALUE:
        return None
    return whole[1] if (whole := _WHOLE.fullmatch(bare)) else bare


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take_rows(columns: Columns, rows: BoolArray | IntArray | slice) -> dict[str, NDArray[Any]]:
    return {name: column[rows] for name, column in columns.items()}


def is_missing(column: NDArray[Any]) -> BoolArray:
    missing: BoolArray = (
        np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    )
    return missing


def expit(log_odds: FloatArray) -> FloatArray:
    """The logistic function, here so that serving need not import SciPy."""
    probability: FloatArray = np.exp(-np.logaddexp(0.0, -log_odds))
    return probability


def logit(probability: FloatArray) -> FloatArray:
    log_odds: FloatArray = np.log(probability) - np.log1p(-probability)
    return log_odds


def bounded(log_odds: FloatArray) -> FloatArray:
    # On the few rows of a request, this is several times as fast as `clip`.
    return np.minimum(np.maximum(log_odds, -LOG_ODDS_LIMIT), LOG_ODDS_LIMIT)


def effective_count(weights: FloatArray) -> float:
    """Kish's: how many equal weights would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def rarer_count(outcome: BoolArray | FloatArray) -> int:
    """How many rows have the less common value of a yes or no."""
    yes = int(np.count_nonzero(outcome))
    return min(yes, len(outcome) - yes)


def level_codes(column: NDArray[Any]) -> tuple[IntArray, list[str]]:
    """Each row's index into the sorted levels; −1 where missing."""
    if column.dtype != object:
        present, codes = ~np.isnan(column), np.full(len(column), -1)
        levels, codes[present] = np.unique(column[present], return_inverse=True)
        return codes, [f"{level:.15g}" for level in levels.tolist()]
    cells = column.tolist()
    texts = sorted(set(cells) - {None})
    index = {None: -1} | {text: code for code, text in enumerate(texts)}
    return np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)), texts
