"""From the rows of a CSV file or a sheet to named columns, without titles, gaps and totals."""

import itertools
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from counterlend.tapes.cells import Cells, check_width, column_name, trimmed
from counterlend.tapes.header import HEAD_ROWS, Row, find_header
from counterlend_models.tape_settings import TapeSettings

_TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt)(\s*:|\s+[\pL(]|$)"
_FOOT_ROWS = 5
REMARK = "remark"


def head_of(rows: pl.Series) -> list[list[str]]:
    return [[column_name(cell) for cell in row] for row in rows.head(HEAD_ROWS).to_list()]


def cells_from_grid(
    batches: Iterator[pl.Series], expect: Collection[str], settings: TapeSettings
) -> Cells:
    """Each batch holds one list of cells per row; the first has the head of the file."""
    first = next(batches, pl.Series(dtype=pl.List(pl.String)))
    head = head_of(first)
    header = find_header(head, expect, settings.header_row)
    names = head[header.row]
    check_width(len(names))
    cells = Cells()
    for name in names:
        cells.add_column(name)
    if header.row:
        cells.notes.append(f"The column names are in row {header.row + 1}.")
    left_out = Counter({"second header row": header.first_data_row - header.row - 1})
    lengths = _usual_lengths(names, head[header.first_data_row :], settings.pad_short_rows)

    start = 1
    for rows, following in itertools.pairwise(itertools.chain([first], batches, [None])):
        assert rows is not None
        frame = _spread(rows, start, len(names)).filter(pl.col("number") > header.first_data_row)
        start += len(rows)
        for cause, test in _not_loans(names, is_last=following is None).items():
            if cause == REMARK:
                cells.remarks += frame.filter(test)["number"].to_list()
            kept = frame.filter(~test.fill_null(False))
            left_out[cause] += len(frame) - len(kept)
            frame = kept
        for index, column in enumerate(cells.columns):
            column.append(frame[str(index)])
        cells.add_rows(frame["number"], frame.select(_fault(lengths, len(names))).to_series())
    cells.left_out = dict(+left_out)
    return cells


def _usual_lengths(names: Row, body: Sequence[Row], pad: bool) -> list[int]:
    """The cell counts of a sound row. The header, or every row, may end in a spare separator."""
    named = max(index for index, name in enumerate(names, 1) if name)
    usual = statistics.mode([len(row) for row in body if any(row)] or [named])
    return [*range(1 if pad else named, len(names) + 1), max(usual, named)]


def _spread(rows: pl.Series, start: int, width: int) -> pl.DataFrame:
    row = pl.col("row")
    return rows.to_frame("row").select(
        *[trimmed(row.list.get(i, null_on_oob=True)).alias(str(i)) for i in range(width)],
        number=pl.int_range(start, start + len(rows)),
        length=row.list.len(),
        overflows=trimmed(row.list.slice(width).list.join("")).is_not_null(),
    )


def _not_loans(names: Row, *, is_last: bool) -> dict[str, pl.Expr]:
    columns = [pl.col(str(index)) for index in range(len(names))]
    leading = pl.coalesce(columns)
    named = [(column, name) for column, name in zip(columns, names, strict=True) if name][:3]
    tests = {
        "empty row": leading.is_null() & ~pl.col("overflows"),
        "repeated header": pl.all_horizontal(column == name for column, name in named),
    }
    if len(names) > 2:
        # Words with no separator. A lone id or number is more likely a row that was cut short.
        tests[REMARK] = (pl.col("length") == 1) & leading.str.contains(r"\pL \pL|^\W+$")
    if is_last:
        totals = leading.str.contains(_TOTAL).fill_null(False)
        # A level called Total would be found further up as well, or have other rows after it.
        ends_file = totals.cast(pl.Int8).cum_min(reverse=True) == 1
        tests["totals row"] = totals & (totals == ends_file).all() & (totals.sum() <= _FOOT_ROWS)
    return tests


def _fault(lengths: list[int], width: int) -> pl.Expr:
    length = pl.col("length")
    odd = ~length.is_in(lengths)
    counts = f"the row has {{}} cells and the header has {width}. "
    return (
        pl.when(pl.col("overflows") | (odd & (length > width)))
        .then(pl.format(counts + "Put quotes around a value that holds the separator", length))
        .when(odd)
        .then(
            pl.format(
                counts
                + "If rows leave off their empty last cells, set pad_short_rows under [tape]",
                length,
            )
        )
    )
