"""The one reader behind every command that takes a file of loans."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from counterlend.errors import InvalidInputError
from counterlend.tapes.absee import join_reports
from counterlend.tapes.files import read_cells
from counterlend.tapes.tape import Tape
from counterlend_models.tape_settings import TapeSettings

_AS_FOUND = TapeSettings()
# A figure could equal the sum of fewer by chance.
_LEAST_SUMMED = 10


def read_tape(
    path: Path,
    *,
    expect: Collection[str] = (),
    settings: TapeSettings = _AS_FOUND,
    latest: bool = False,
) -> Tape:
    """Read CSV, Excel, Parquet, JSON Lines or ABS-EE XML, plain, zipped or gzipped.

    `expect` names columns that help to find the header; they need not all be there. ABS-EE
    filings give one row per loan: as first reported or, with `latest`, as last reported.
    """
    try:
        cells, is_filing = read_cells(Path(path), expect, settings)
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot read {path}. {error}") from None
    tape = Tape(str(path), cells, settings)
    if not len(tape):
        raise InvalidInputError(f"{path} has no rows of data under the row taken as its header.")
    if any(_ends_in_its_sum(tape, name) for name in cells.footed):
        tape = tape.take(np.arange(len(tape) - 1))
        tape.left_out["totals row"] = tape.left_out.get("totals row", 0) + 1
    return join_reports(tape, latest=latest) if is_filing or settings.layout else tape


def _ends_in_its_sum(tape: Tape, name: str) -> bool:
    """As a spreadsheet's AutoSum leaves a column, with no word to mark the row."""
    if tape.is_repeated(name):
        return False
    values = tape.checked(name, "number").values.fill_null(0).to_numpy()
    above = values[:-1]
    return bool(
        np.count_nonzero(above) >= _LEAST_SUMMED
        and above.min() >= 0
        and np.isclose(values[-1], above.sum(), rtol=1e-4, atol=0)
    )
