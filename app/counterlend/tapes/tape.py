"""A file of loans, whose columns are given a type only when they are asked for."""

import copy
import functools
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend.errors import InvalidInputError
from counterlend.tapes.cells import NO_QUANTITY, Cells
from counterlend.tapes.dates import date_order, parse_dates
from counterlend.tapes.header import HEAD_ROWS, name_key, share_of_values
from counterlend.tapes.numbers import decimal_mark, folded, parse_numbers
from counterlend_models.arrays import BoolArray, DateArray, FloatArray, IntArray, normalise_level
from counterlend_models.documents import did_you_mean
from counterlend_models.tape_settings import TapeSettings

type ColumnKind = Literal["text", "number", "boolean", "category", "date"]

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1.00", "1,0", "wahr", "vrai"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0.00", "0,0", "falsch", "faux"), 0.0),
}
_NOT_A_TRUTH = "not true or false, yes or no, 1 or 0"


@dataclass(frozen=True, slots=True)
class Checked:
    """A column's values, null where missing or faulty; and each row's fault, or null."""

    values: pl.Series
    faults: pl.Series


class Tape:
    """The typed accessors refuse the file at its first faulty cell; `checked` reports them all."""

    def __init__(self, source: str, cells: Cells, settings: TapeSettings) -> None:
        self.source = source
        self.notes = list(cells.notes)
        self.left_out = dict(cells.left_out)
        self.remarks = cells.remarks
        self._cells, self._settings = cells, settings
        self._rows: IntArray | None = None
        self._added: dict[str, pl.Series] = {}
        self._positions: dict[str, list[int]] = {}
        for index, (name, column) in enumerate(zip(cells.names, cells.columns, strict=True)):
            if name or not column.is_empty:
                self._positions.setdefault(name or f"column {index + 1}", []).append(index)
        self._by_key: dict[str, list[str]] = {}
        for name in self._positions:
            self._by_key.setdefault(name_key(name), []).append(name)

    @property
    def names(self) -> list[str]:
        """The columns, in order. One without a name is called `column 1` and so on."""
        return list(dict.fromkeys([*self._positions, *self._added]))

    def __len__(self) -> int:
        return len(self._cells.rows) if self._rows is None else len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    @property
    def row_numbers(self) -> IntArray:
        """Each row's number in the file, as a spreadsheet shows it."""
        return self._chosen(self._cells.rows["number"]).to_numpy()

    def take(self, rows: BoolArray | IntArray) -> Self:
        """These rows only. Number and date formats are still judged on the whole file."""
        taken = copy.copy(self)
        taken._rows = (np.arange(len(self)) if self._rows is None else self._rows)[rows]
        taken._added = {
            name: pl.Series(values).gather(np.arange(len(self))[rows])
            for name, values in self._added.items()
        }
        taken.notes, taken.left_out = list(self.notes), dict(self.left_out)
        return taken

    def with_columns(self, columns: Mapping[str, pl.Series]) -> Self:
        """Add computed columns, or replace the file's own."""
        extended = self.take(np.arange(len(self)))
        named = {
            self.find(name) if name in self else name: cells for name, cells in columns.items()
        }
        extended._added |= named
        extended._by_key = self._by_key | {name_key(name): [name] for name in named}
        return extended

    def find(self, name: str) -> str:
        """The tape's own spelling of a column's name."""
        found = self._by_key.get(name_key(name), [])
        if not found:
            shown = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            # With no header, the "names" would be an applicant's values.
            headless = share_of_values(self.names) > 0.2
            hint = did_you_mean(name, self.names) or f" It has {shown}."
            hint = " Its first row must name the columns." if headless else hint
            raise InvalidInputError(f"{self.source} has no column {name!r}.{hint}")
        own = name if name in found else found[0]
        if (name not in found and len(found) > 1) or self.is_repeated(own):
            raise InvalidInputError(
                f"{self.source} has more than one column called {name!r}. Rename all but one."
            )
        return own

    def is_repeated(self, name: str) -> bool:
        return len(self._positions.get(name, ())) > 1

    def checked(self, name: str, kind: ColumnKind, sentinels: Collection[str] = ()) -> Checked:
        """Values are String, Float64 (numbers, and booleans as 0 or 1) or Date.

        Cells that spell one of `sentinels` are missing.
        """
        own = self.find(name)
        is_added = own in self._added
        cells = (
            self._added[own].cast(pl.String)
            if is_added
            else self._cells.columns[self._positions[own][0]].unpack()
        )
        if sentinels:
            codes = [unicodedata.normalize("NFKC", code).strip().lower() for code in sentinels]
            cell = pl.lit(cells)
            cells = pl.select(pl.when(~folded(cell).is_in(codes)).then(cell)).to_series()
        parsed = self._parse(cells, kind, is_added)
        if not is_added and self._rows is not None:
            parsed = parsed[self._rows]
        fault = pl.coalesce(pl.lit(self._chosen(self._cells.rows["fault"])), "fault")
        result = parsed.select(value=pl.when(fault.is_null()).then("value"), fault=fault)
        return Checked(result["value"].rename(name), result["fault"])

    def series(self, name: str, kind: ColumnKind, sentinels: Collection[str] = ()) -> pl.Series:
        checked = self.checked(name, kind, sentinels)
        faulty = checked.faults.is_not_null().arg_true()
        if len(faulty):
            row = int(faulty[0])
            whole_row = self._chosen(self._cells.rows["fault"])[row] is not None
            place = f"row {self.row_numbers[row]:,}" + ("" if whole_row else f", column {name!r}")
            others = f" {len(faulty):,} rows have a fault here." if len(faulty) > 1 else ""
            raise InvalidInputError(f"{self.source}, {place}: {checked.faults[row]}.{others}")
        return checked.values

    def array(self, name: str, kind: ColumnKind, sentinels: Collection[str] = ()) -> NDArray[Any]:
        values = self.series(name, kind, sentinels)
        return level_array(values) if kind == "category" else values.to_numpy(writable=True)

    def texts(self, name: str) -> NDArray[Any]:
        """Cells as written, less the spaces around them; None where empty."""
        return self.array(name, "text")

    def numbers(self, name: str) -> FloatArray:
        """NaN where missing. `13.5%` is 13.5."""
        return self.array(name, "number")

    def categories(self, name: str) -> NDArray[Any]:
        """Levels spelled as `normalise_level` does; None where missing."""
        return self.array(name, "category")

    def dates(self, name: str) -> DateArray:
        """datetime64[D]; NaT where missing."""
        return self.array(name, "date")

    def _chosen(self, values: pl.Series) -> pl.Series:
        return values if self._rows is None else values.gather(self._rows)

    def _parse(self, cells: pl.Series, kind: ColumnKind, is_added: bool) -> pl.DataFrame:
        settings = self._settings
        if kind == "number":
            # A format that stores numbers writes them with a point, whatever the settings say.
            stored = is_added or (self._cells.separator is None and _all_plain(cells))
            stated = "." if stored else settings.decimal
            return parse_numbers(cells, stated=stated, usual=lambda: self._usual_mark)
        if kind == "date":
            return parse_dates(cells, stated=settings.date_order, usual=lambda: self._usual_order)
        frame, no_fault = cells.to_frame("cell"), pl.lit(None, pl.String)
        if kind == "text":
            return frame.select(value="cell", fault=no_fault)
        if kind == "category":
            distinct = cells.drop_nulls().unique()
            levels = pl.Series([*map(normalise_level, distinct)], dtype=pl.String)
            value = pl.col("cell").replace_strict(distinct, levels, default=None)
            return frame.select(value=value.cast(pl.String), fault=no_fault)
        word = folded(pl.col("cell"))
        truth = word.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
        unknown = truth.is_null() & ~word.is_in(NO_QUANTITY)
        return frame.select(value=truth, fault=pl.when(unknown).then(pl.lit(_NOT_A_TRUTH)))

    @functools.cached_property
    def _sample(self) -> pl.Series:
        return pl.concat([column.unpack(1).head(5 * HEAD_ROWS) for column in self._cells.columns])

    @functools.cached_property
    def _usual_mark(self) -> str | None:
        # Where the comma marks decimals, spreadsheets separate fields with something else.
        return decimal_mark(self._sample) or ("." if self._cells.separator == "," else None)

    @functools.cached_property
    def _usual_order(self) -> str | None:
        return date_order(self._sample)


def level_array(values: pl.Series) -> NDArray[Any]:
    """Rows share one string per level, which is a seventh of the memory."""
    levels = values.drop_nulls().unique()
    codes = values.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(len(levels))
    return np.array([*levels, None], dtype=object).take(np.asarray(codes))


def _all_plain(cells: pl.Series) -> bool:
    return not cells.str.contains(",", literal=True).any()


def left_out_notes(rows_by_cause: Mapping[str, int]) -> list[str]:
    return [f"Left out {rows:,}: {cause}." for cause, rows in rows_by_cause.items()]
