"""Read a table that maps a bureau score to a PD."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from counterlend.errors import InvalidInputError
from counterlend.tapes.reader import read_tape
from counterlend.tapes.tape import Tape
from counterlend.training.column_names import phrase
from counterlend.training.importing.boosters import Imported
from counterlend.training.probes import probes_of
from counterlend_models.arrays import FloatArray
from counterlend_models.product import Product
from counterlend_models.risk.score_table import score_table_model

MAX_BANDS = 10_000
_PD = re.compile(r"pd|(default|bad) rate|probability( of default)?")
_PERCENT = re.compile(r"(?i)%|percent|pct")
_START = re.compile(r"(score )?(from|min|minimum|low|lower)( score)?|(score )?(band|range)|score")
_END = re.compile(r"(score )?(to|max|maximum|high|upper)( score)?")
_NO_SCORE = r"(?i)^\(?(no score|no hit|none|missing|unscored|thin file)\)?$"
_RANGE = r"(?i)^(-?[\d.,]+)\s*(?:(?:-|–|—|to)\s*(-?[\d.,]+)|\+|or more|and (?:above|up))$"
_EXAMPLE = "one row for each band, with its lowest score under `score` and its PD under `pd`"


def import_score_table(path: Path, product: Product) -> Imported:
    [feature, *others] = product.feature_set.modelled
    spec = product.features[feature]
    if others or product.feature_set.kinds[feature] != "number":
        raise InvalidInputError(
            "A score table reads one number. Give every other feature model = false."
        )
    settings = product.tape.model_validate(product.tape.model_dump(include={"decimal"}))
    tape = read_tape(path, expect=["score", "pd", feature], settings=settings)
    if len(tape) > MAX_BANDS:
        raise InvalidInputError(f"A score table may have at most {MAX_BANDS:,} rows: {_EXAMPLE}.")
    (starts, ends), pds, rows = _bands(tape, feature), _pds(tape), tape.row_numbers
    unscored = np.isnan(starts)
    order = np.argsort(starts)[: (~unscored).sum()]
    if unscored.sum() > 1 or len(order) < 2:
        raise InvalidInputError(f"{path} needs two bands or more, and at most one with no score.")
    starts, ends, rates, rows = starts[order], ends[order], pds[order], rows[order]
    gaps = starts[1:] - ends[:-1]
    direction = {"increasing": 1, "decreasing": -1, None: np.sign(rates[-1] - rates[0])}
    for broken, fault in (
        (np.diff(starts.astype(np.float32)) == 0, "start at the same score"),
        (gaps < 0, "overlap"),
        (gaps > 1, "leave a gap"),
        (np.diff(rates) * (direction[spec.monotone] or 1) < 0, "have PDs that run the wrong way"),
    ):
        if broken.any():
            at = int(broken.argmax())
            raise InvalidInputError(f"{path}: rows {rows[at]} and {rows[at + 1]} {fault}.")
    if not spec.formula and (spec.min is None or spec.min < starts[0]):
        raise InvalidInputError(
            f"The table gives no PD below {starts[0]:g}. Give {feature} min = {starts[0]:g} under "
            "[features], or add a row for lower scores."
        )
    if (spec.optional or spec.formula) and not unscored.any():
        raise InvalidInputError(
            f"{feature} can be missing, so the table needs a row with a PD and an empty score."
        )
    model = score_table_model(
        feature=feature,
        starts=starts.tolist(),
        pds=rates,
        unscored_pd=float(pds[unscored][0]) if unscored.any() else None,
    )
    note = f"{len(starts)} bands, with PDs from {rates.min():.2%} to {rates.max():.2%}."
    return Imported(model, probes_of(model), [note])


def _column(tape: Tape, pattern: re.Pattern[str], also: str = "") -> str | None:
    found = [n for n in tape.names if pattern.fullmatch(phrase(_PERCENT.sub("", n)))]
    if len(found) > 1:
        raise InvalidInputError(f"{tape.source} has both {found[0]} and {found[1]}. Keep one.")
    return found[0] if found else tape.find(also) if also and also in tape else None


def _bands(tape: Tape, feature: str) -> tuple[FloatArray, FloatArray]:
    """Each band's lowest score, and its highest where stated. `580-669` and `800+` are read."""
    if not (name := _column(tape, _START, feature)):
        raise InvalidInputError(f"{tape.source} is no score table, which has {_EXAMPLE}.")
    cell = pl.lit(tape.series(name, "text"))
    is_range, is_blank = cell.str.contains(_RANGE), cell.str.contains(_NO_SCORE)
    parts = pl.select(
        start=pl.when(~is_blank).then(pl.coalesce(cell.str.extract(_RANGE, 1), cell)),
        end=cell.str.extract(_RANGE, 2),
        reworded=is_range | is_blank,
    )
    end = _column(tape, _END)
    split = tape.with_columns({name: parts["start"], "band's end": parts["end"]})
    starts = (split if parts["reworded"].any() else tape).numbers(name)
    return starts, tape.numbers(end) if end else split.numbers("band's end")


def _pds(tape: Tape) -> FloatArray:
    if not (name := _column(tape, _PD)):
        raise InvalidInputError(f"{tape.source} is no score table, which has {_EXAMPLE}.")
    signed = tape.series(name, "text").str.contains("[%％]").fill_null(False).to_numpy()  # noqa: RUF001
    pds = tape.numbers(name)
    if (absent := np.isnan(pds)).any():
        raise InvalidInputError(f"{tape.source}, row {tape.row_numbers[absent.argmax()]}: no PD.")
    if _PERCENT.search(name) and not signed.any() and not (pds >= 1).any():
        # A spreadsheet stores 5% as 0.05, whatever the heading says.
        raise InvalidInputError(
            f"{tape.source}: {name} could be fractions or percents. Call it pd, and write each "
            "as a fraction (0.05) or with its sign (5%)."
        )
    # Rounded, as 1.1 / 100 is not quite 0.011.
    pds = np.where(signed | bool(_PERCENT.search(name)), (pds / 100).round(14), pds)
    if (wrong := ~((pds >= 1e-9) & (pds <= 1 - 1e-9)) | (signed != signed.any())).any():
        raise InvalidInputError(
            f"{tape.source}, row {tape.row_numbers[wrong.argmax()]}: a PD is above 0 and below 1. "
            "Write them all as fractions (0.05), or all with a sign (5%)."
        )
    return pds
