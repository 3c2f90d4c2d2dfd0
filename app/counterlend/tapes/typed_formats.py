"""Excel, Parquet and JSON Lines. Their values become text, so that one parser serves all files."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any

import fastexcel
import polars as pl

from counterlend.errors import InvalidInputError
from counterlend.tapes.cells import (
    BATCH_CELLS,
    MAX_CELLS,
    Cells,
    cells_from_records,
    column_name,
    trimmed,
)
from counterlend.tapes.delimited import text_lines
from counterlend.tapes.grid import cells_from_grid, head_of
from counterlend.tapes.header import HEAD_ROWS, matches, name_key
from counterlend.tapes.text import encoding_of
from counterlend_models.documents import did_you_mean
from counterlend_models.tape_settings import TapeSettings

MAX_SHEET_CELLS = 100_000_000
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_excel(content: bytes, expect: Collection[str], settings: TapeSettings) -> Cells:
    _check_extent(content)
    try:
        book = fastexcel.read_excel(content)
        name = _choose_sheet(book, expect, settings.sheet)
        cells = cells_from_grid(iter([_sheet_rows(book, name)]), expect, settings)
    except fastexcel.FastExcelError:
        raise InvalidInputError(
            "The workbook is damaged or has a password. Save it again, without one."
        ) from None
    if len(book.sheet_names) > 1 and not settings.sheet:
        cells.notes.append(f"Read the sheet {name!r}. To read another, set sheet under [tape].")
    return cells


def _check_extent(content: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray far cell could exhaust the memory."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        for name in book.namelist():
            with book.open(name) as part:
                last = _LAST_CELL.search(part.read(4_096))
            if last:
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(last[1])))
                if width * int(last[2]) > MAX_SHEET_CELLS:
                    raise InvalidInputError(
                        f"A sheet spans over {MAX_SHEET_CELLS:,} cells. Delete its unused rows "
                        "and columns, or save it as CSV."
                    )


def _choose_sheet(book: fastexcel.ExcelReader, expect: Collection[str], stated: str | None) -> str:
    names = book.sheet_names
    if stated is not None:
        for name in names:
            if name_key(name) == name_key(stated):
                return name
        hint = did_you_mean(stated, names) or f" It has {', '.join(map(repr, names))}."
        raise InvalidInputError(f"The workbook has no sheet {stated!r}.{hint}")

    def merit(name: str) -> tuple[int, int]:
        head = head_of(_sheet_rows(book, name, HEAD_ROWS))
        return max((matches(row, expect) for row in head), default=0), sum(map(any, head))

    return max(names, key=merit) if len(names) > 1 else names[0]


def _sheet_rows(book: fastexcel.ExcelReader, name: str, limit: int | None = None) -> pl.Series:
    # With any inferred type, cells unlike the first ones would silently come back empty.
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=limit, dtypes="string")
    if not sheet.width:
        return pl.Series(dtype=pl.List(pl.String))
    return sheet.to_polars().select(pl.concat_list(pl.all())).to_series()


def read_parquet(content: bytes) -> Cells:
    cells = Cells()
    try:
        table = pl.scan_parquet(content)
        schema, count = table.collect_schema(), table.select(pl.len()).collect().item()
        if count * len(schema) > MAX_CELLS:
            raise InvalidInputError(f"A tape may have at most {MAX_CELLS:,} cells.")
        for index, (name, kind) in enumerate(schema.items()):
            if kind.is_nested() or kind in (pl.Binary, pl.Duration):
                cells.notes.append(f"The column {name!r} holds no plain values and was not read.")
                continue
            values = table.select(trimmed(pl.nth(index).cast(pl.String))).collect().to_series()
            column = cells.add_column(column_name(name))
            for start in range(0, count, BATCH_CELLS):
                column.append(values.slice(start, BATCH_CELLS))
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise InvalidInputError("The Parquet file is damaged or cut short.") from None
    cells.add_rows(range(1, count + 1))
    return cells


def read_json_lines(content: bytes, settings: TapeSettings) -> Cells:
    return cells_from_records(_records(content, encoding_of(content, settings.encoding)))


def _records(content: bytes, encoding: str) -> Iterator[tuple[int, dict[str, str | None]]]:
    # Numbers stay as they were written, so a long id loses no digit.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_flattened
    )
    for number, line in enumerate(text_lines(content, encoding), 1):
        if line.strip():
            try:
                record = decoder.decode(line)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                raise InvalidInputError(
                    f"Line {number:,} is not one whole JSON object with distinct keys. "
                    "JSON Lines holds one loan on each line."
                )
            yield number, record


def _flattened(pairs: list[tuple[str, Any]]) -> dict[str, str | None]:
    """`{"loan": {"term": 36}}` has the column `loan.term`."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    record: dict[str, str | None] = {}
    for key, value in pairs:
        if isinstance(value, dict):
            record |= {f"{key}.{inner}": text for inner, text in value.items()}
        elif isinstance(value, str):
            value.encode()  # half of a surrogate pair is a ValueError here, and a crash later
            record[key] = value
        else:
            record[key] = None if value is None else json.dumps(value)
    return record
