"""From the rows of a CSV file or a sheet to named columns, without titles, gaps and totals."""

import itertools
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from counterlend.tapes.cells import Cells, check_width, column_name, trimmed
from counterlend.tapes.header import HEAD_ROWS, Row, find_header, share_of_values
from counterlend_models.tape_settings import TapeSettings

_TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt)(\s*:|\s+[\pL(]|$)"
_STATISTIC = r"(?i)^((weighted )?(average|avg|mean)|median|count|(min|max)(imum)?)\s*[.:]?$"
_SUBTOTAL = " Total"
_FOOT_ROWS = 8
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
        tests = _subtotals(frame, len(names), is_first=start == 1)
        tests |= _not_loans(names, is_last=following is None)
        start += len(rows)
        for cause, test in tests.items():
            if cause == REMARK:
                cells.remarks += frame.filter(test)["number"].to_list()
            kept = frame.filter(~test.fill_null(False))
            left_out[cause] += len(frame) - len(kept)
            frame = kept
        for index, column in enumerate(cells.columns):
            column.append(frame[str(index)])
        cells.add_rows(frame["number"], frame.select(_fault(lengths, len(names))).to_series())
        if len(frame):
            cells.footed = _footed(frame, names)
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
    elif len(names) == 2:
        # Here two words could be a level whose value was left off.
        tests[REMARK] = (pl.col("length") == 1) & leading.str.contains(r"\pL:? \pL+ \pL")
    if is_last:
        totals = leading.str.contains(_TOTAL).fill_null(False)
        # Average is also a grade, but then its row is as full as the first one.
        sparse = pl.any_horizontal(c.is_null() & c.first().is_not_null() for c in columns)
        measures = leading.str.contains(_STATISTIC).fill_null(False)
        foot = (totals | (measures & sparse)).cast(pl.Int8).cum_min(reverse=True) == 1
        totals |= measures & (foot | ~measures).all()
        # A level called Total would be found further up as well, or have other rows after it.
        ends_file = totals.cast(pl.Int8).cum_min(reverse=True) == 1
        tests["totals row"] = totals & (totals == ends_file).all() & (totals.sum() <= _FOOT_ROWS)
    return tests


def _subtotals(frame: pl.DataFrame, width: int, *, is_first: bool) -> dict[str, pl.Expr]:
    """Excel's Subtotal command puts `North Total` under the last row of `North`."""
    columns = [pl.col(str(index)) for index in range(width)]
    leading = pl.coalesce(columns)
    labelled = leading.str.ends_with(_SUBTOTAL) & ~leading.str.contains(_TOTAL)
    if not frame.select(labelled.any()).item():
        return {}
    group = leading.str.strip_suffix(_SUBTOTAL)
    closes_group = pl.any_horizontal(column.shift() == group for column in columns)
    # The group's last row may have ended the batch before.
    opens_batch = (pl.int_range(pl.len()) == 0) & (not is_first)
    return {"subtotal row": labelled & (closes_group | opens_batch)}


def _footed(frame: pl.DataFrame, names: Row) -> list[str]:
    """The last row's filled columns, if it has only figures, and a gap where no other row has."""
    last, gaps = frame.row(-1)[: len(names)], frame.null_count().row(0)
    if share_of_values([cell or "" for cell in last]) < 1 or not any(
        cell is None and gaps[index] == 1 for index, cell in enumerate(last)
    ):
        return []
    return [name for name, cell in zip(names, last, strict=True) if name and cell]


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
