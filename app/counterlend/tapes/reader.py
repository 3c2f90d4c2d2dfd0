"""The one reader behind every command that takes a file of loans."""

from collections.abc import Collection
from pathlib import Path

from counterlend.errors import InvalidInputError
from counterlend.tapes.absee import join_reports
from counterlend.tapes.files import read_cells
from counterlend.tapes.tape import Tape
from counterlend_models.tape_settings import TapeSettings

_AS_FOUND = TapeSettings()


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
    return join_reports(tape, latest=latest) if is_filing or settings.layout else tape
