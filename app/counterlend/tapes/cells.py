"""A file's cells as text, before any column is given a type."""

import io
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from counterlend.errors import InvalidInputError
from counterlend_models.arrays import NO_VALUE

MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000
BATCH_CELLS = 1_000_000

_PADDING = " \t\r\n\x00\xa0\u2007\u202f\u200b\u3000\ufeff"
# These can be real levels of a category, but are no number, date or truth value.
NO_QUANTITY = (
    *NO_VALUE,
    *("none", "-", "--", "–", "—", ".", "?", "#div/0!", "#value!", "#ref!", "#name?", "#num!"),
)


def trimmed(cells: pl.Expr) -> pl.Expr:
    text = cells.str.strip_chars(_PADDING)
    return pl.when(text != "").then(text)


def column_name(cell: str | None) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in cell or "").split())


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInputError(f"A tape may have at most {MAX_COLUMNS:,} columns.")


class PackedColumn:
    """Text held compressed, so that a large tape costs about its size on disk."""

    def __init__(self) -> None:
        self._parts: list[bytes | int] = []  # a number stands for that many empty cells
        self.length = 0

    def append(self, cells: pl.Series) -> None:
        if cells.null_count() == len(cells):
            self.pad_to(self.length + len(cells))
            return
        buffer = io.BytesIO()
        cells.to_frame("cell").write_ipc_stream(buffer, compression="lz4")
        self._parts.append(buffer.getvalue())
        self.length += len(cells)

    def pad_to(self, length: int) -> None:
        if length > self.length:
            self._parts.append(length - self.length)
            self.length = length

    @property
    def is_empty(self) -> bool:
        return all(isinstance(part, int) for part in self._parts)

    def unpack(self, parts: int | None = None) -> pl.Series:
        empty = pl.Series("cell", dtype=pl.String)
        unpacked = [
            empty.clear(part) if isinstance(part, int) else pl.read_ipc_stream(part).to_series()
            for part in self._parts[:parts]
        ]
        return pl.concat([empty, *unpacked])


@dataclass(slots=True)
class Cells:
    names: list[str] = field(default_factory=list)
    columns: list[PackedColumn] = field(default_factory=list)
    # Per row: its `number` in the file, and a `fault` that spoils all of its cells, or null.
    rows: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"number": pl.Int64, "fault": pl.String})
    )
    # The field separator; None for a format that stores numbers as numbers.
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    # The numbers of the rows left out as remarks. One may be a record typed without separators.
    remarks: list[int] = field(default_factory=list)
    # Where the last row could be sums with no label, the columns that it has figures in.
    footed: list[str] = field(default_factory=list)

    def add_column(self, name: str) -> PackedColumn:
        check_width(len(self.names) + 1)
        self.names.append(name)
        self.columns.append(PackedColumn())
        self.columns[-1].pad_to(len(self.rows))
        return self.columns[-1]

    def add_rows(self, numbers: Iterable[int], faults: pl.Series | None = None) -> None:
        """Call once a batch's cells are appended. Columns that it lacks are left empty."""
        rows = pl.Series("number", numbers, pl.Int64).to_frame()
        self.rows.vstack(rows.with_columns(fault=pl.lit(faults).cast(pl.String)), in_place=True)
        if len(self.rows) * len(self.columns) > MAX_CELLS:
            raise InvalidInputError(f"A tape may have at most {MAX_CELLS:,} cells.")
        for column in self.columns:
            column.pad_to(len(self.rows))


def cells_from_records(records: Iterable[tuple[int, Mapping[str, str | None]]]) -> Cells:
    """Gather numbered records, each of which may have fields that the others lack."""
    cells = Cells()
    by_key: dict[str, PackedColumn] = {}
    for batch in itertools.batched(records, 5_000, strict=False):
        keys = dict.fromkeys(itertools.chain.from_iterable(record for _, record in batch))
        check_width(len(keys))
        for key in keys:
            if key not in by_key:
                by_key[key] = cells.add_column(column_name(key))
            values = pl.Series([record.get(key) for _, record in batch], dtype=pl.String)
            by_key[key].append(pl.select(trimmed(pl.lit(values))).to_series())
        cells.add_rows([number for number, _ in batch])
    return cells
