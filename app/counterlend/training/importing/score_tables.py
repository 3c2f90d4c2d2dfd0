"""Read a table that maps a bureau score to a PD."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from counterlend.errors import InvalidInputError
from counterlend.tapes.numbers import NOT_A_NUMBER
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
_BUREAU = re.compile(r"^(fico|vantage|credit|bureau) ")
_NO_SCORE = r"(?i)^\(?(no score|no hit|none|missing|unscored|thin file)\)?$"
_SCORE = r"\s*(-?[\d.,]+)\s*"
_BETWEEN = rf"(?i)^{_SCORE}(?:-|–|—|to){_SCORE}$"
_UPWARD = [
    rf"(?i)^{_SCORE}(?:\+|(?:or|and|&) (?:more|above|over|higher|up))$",
    rf"^(?:>=|≥){_SCORE}$",
]
_DOWNWARD = [
    rf"(?i)^(?:<=?|≤|below|under|less than|up to){_SCORE}$",
    rf"(?i)^{_SCORE}(?:or|and|&) (?:less|below|under|lower)$",
]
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
    (starts, ends), pds, rows = _bands(tape, feature, spec.min), _pds(tape), tape.row_numbers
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
    phrases = {name: phrase(_PERCENT.sub("", name)) for name in tape.names}
    found = [name for name, words in phrases.items() if pattern.fullmatch(words)]
    if not found and not (also and also in tape):
        found = [n for n, words in phrases.items() if pattern.fullmatch(_BUREAU.sub("", words))]
    if len(found) > 1:
        raise InvalidInputError(f"{tape.source} has both {found[0]} and {found[1]}. Keep one.")
    return found[0] if found else tape.find(also) if also and also in tape else None


def _no_table(tape: Tape, lacking: str) -> InvalidInputError:
    return InvalidInputError(
        f"{tape.source} is no score table: no heading names its {lacking}. A table has {_EXAMPLE}."
    )


def _bands(tape: Tape, feature: str, least: float | None) -> tuple[FloatArray, FloatArray]:
    """Each band's lowest score, and its highest where stated. `<580` starts at `least`."""
    if not (name := _column(tape, _START, feature)):
        raise _no_table(tape, "scores")
    cell = pl.lit(tape.series(name, "text"))
    start = pl.coalesce(cell.str.extract(form) for form in (_BETWEEN, *_UPWARD))
    ceiling = pl.coalesce(cell.str.extract(form) for form in _DOWNWARD)
    has_no_start = cell.str.contains(_NO_SCORE) | ceiling.is_not_null()
    parts = pl.select(
        start=pl.when(~has_no_start).then(pl.coalesce(start, cell)),
        end=pl.coalesce(cell.str.extract(_BETWEEN, 2), ceiling),
        reworded=start.is_not_null() | has_no_start,
        is_lowest=ceiling.is_not_null(),
    )
    end = _column(tape, _END)
    split = tape.with_columns({name: parts["start"], "band's end": parts["end"]})
    source = split if parts["reworded"].any() else tape
    if len(worded := source.checked(name, "number").faults.eq(NOT_A_NUMBER).arg_true()):
        raise InvalidInputError(
            f"{tape.source}, row {tape.row_numbers[worded[0]]}: write the band as its lowest "
            "score, or like <580, 580-669, 740+ or No score."
        )
    starts, ends = source.numbers(name), split.numbers("band's end")
    if (is_lowest := parts["is_lowest"].to_numpy()).any():
        if least is None or (ends[is_lowest] < least).any():
            raise InvalidInputError(
                f"{tape.source}, row {tape.row_numbers[is_lowest.argmax()]}: the band has no "
                f"lowest score. Write one, or give {feature} a min in that band under [features]."
            )
        starts[is_lowest] = least
    # A table that starts with the best scores may write 850-740.
    backward = ends < starts
    starts[backward], ends[backward] = ends[backward], starts[backward]
    return starts, tape.numbers(end) if end else ends


def _pds(tape: Tape) -> FloatArray:
    if not (name := _column(tape, _PD)):
        raise _no_table(tape, "PDs")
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
