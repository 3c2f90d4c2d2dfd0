"""Dates as people write them: `2016-09-30`, `9/30/2016`, `Sep-2016`, `20160930`, `42643`."""

import datetime
from collections.abc import Callable

import polars as pl

from counterlend.tapes.cells import NO_QUANTITY
from counterlend.tapes.numbers import ENOUGH, folded

_TIME = r"(t|,? +)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d(:?\d\d)?)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Each shape, once its parts are joined with dashes. A month with no day is its first day.
_FORMS = {
    r"^\d{4}-\d\d?-\d\d?$": ("", "%Y-%m-%d"),
    r"^\d{8}$": ("", "%Y%m%d"),
    r"^\d{4}-\d\d?$": ("1-", "%d-%Y-%m"),
    r"^\d{6}$": ("1-", "%d-%Y%m"),
    r"^\d\d?-\d{4}$": ("1-", "%d-%m-%Y"),
    r"^\pL+-\d{4}$": ("1-", "%d-%b-%Y"),
    r"^\pL+-\d\d$": ("1-", "%d-%b-%y"),
    r"^\d{4}-\pL+$": ("1-", "%d-%Y-%b"),
    r"^\d\d?-\pL+-\d{4}$": ("", "%d-%b-%Y"),
    r"^\d\d?-\pL+-\d\d$": ("", "%d-%b-%y"),
    r"^\pL+-\d\d?-\d{4}$": ("", "%b-%d-%Y"),
    r"^\d{4}-\pL+-\d\d?$": ("", "%Y-%b-%d"),
}
_ORDERS = {"dmy": "%d-%m-", "mdy": "%m-%d-"}
_SPREADSHEET_DAY_ZERO = datetime.date(1899, 12, 30)
_EARLIEST, _LATEST = datetime.date(1900, 1, 1), datetime.date(2199, 12, 31)

_NOT_A_DATE = "not a date. Write it as 2024-01-31"
AMBIGUOUS = 'the day or the month could come first. Set date_order = "dmy" or "mdy" under [tape]'
_OTHER_ORDER = "its day and month are not in the order that the rest use. Write it as 2024-01-31"


def parse_dates(
    cells: pl.Series, *, stated: str | None, usual: Callable[[], str | None]
) -> pl.DataFrame:
    """A `value` and a `fault` for each cell. A time of day, and its zone, are dropped."""
    readings = _readings(cells)
    dmy, mdy = pl.col("dmy"), pl.col("mdy")
    shown = _shown_orders(readings)
    order = stated or (shown[0] if len(shown) == 1 else None)
    if not order and not shown and len(readings.filter(dmy != mdy)):
        order = usual()
    value = pl.coalesce("plain", pl.col(order) if order else pl.when(dmy == mdy).then(dmy))
    fault = (
        pl.when(value.is_not_null())
        .then(None)
        .when(dmy.is_null() & mdy.is_null())
        .then(pl.lit(_NOT_A_DATE))
        .otherwise(pl.lit(_OTHER_ORDER if order else AMBIGUOUS))
    )
    settled = readings.select("cell", value=value, fault=fault)
    return cells.to_frame("cell").join(settled, "cell", "left", maintain_order="left").drop("cell")


def date_order(cells: pl.Series) -> str | None:
    """The order that these cells, from any columns, show beyond doubt."""
    shown = _shown_orders(_readings(cells))
    return shown[0] if len(shown) == 1 else None


def _shown_orders(readings: pl.DataFrame) -> list[str]:
    """The orders that some cells insist on. One odd cell in twenty is a mistake, not an order.

    So are a few among many that could be read either way: `13/1/2020` among firsts of the month.
    """
    dmy, mdy = pl.col("dmy"), pl.col("mdy")
    # Nobody writes the month first with points.
    dotted = pl.col("cell").str.contains(r"^\d\d?\.")

    def cells(test: pl.Expr) -> int:
        return int(readings.filter(test)["count"].sum())

    counts = {
        "dmy": cells(dmy.is_not_null() & (mdy.is_null() | dotted)),
        "mdy": cells(mdy.is_not_null() & dmy.is_null()),
    }
    support, doubtful = sum(counts.values()), cells((dmy != mdy) & ~dotted)
    if support <= doubtful and support < max(ENOUGH, doubtful / 100):
        return []
    return [order for order, count in counts.items() if 20 * count > support]


def _readings(cells: pl.Series) -> pl.DataFrame:
    cell, text = folded(pl.col("cell")), pl.col("text")
    dashed = (
        cell.str.replace(_TIME, "")
        .str.replace(r"^(\d{5,8})\.0+$", "$1")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(_MONTH, "-$1-")
        .str.replace_all(r"[-/., 年月日]+", "-")
        .str.strip_chars("-")
    )

    def read(shape: str, lead: str, form: str) -> pl.Expr:
        date = pl.when(text.str.contains(shape)).then(lead + text).str.to_date(form, strict=False)
        return pl.when(date.is_between(_EARLIEST, _LATEST)).then(date)

    def ordered(form: str) -> pl.Expr:
        return pl.coalesce(
            read(r"^\d\d?-\d\d?-\d{4}$", "", form + "%Y"),
            read(r"^\d\d?-\d\d?-\d\d$", "", form + "%y"),
        )

    # Five digits cover 1927 to 2173.
    days = cell.str.extract(r"^([1-9]\d{4})([.,]\d+)?$").cast(pl.Int64)
    serial = pl.lit(_SPREADSHEET_DAY_ZERO) + pl.duration(days=days)
    return (
        cells.drop_nulls()
        .rename("cell")
        .value_counts()
        .filter(~cell.is_in(NO_QUANTITY))
        .with_columns(text=dashed)
        .with_columns(
            plain=pl.coalesce(*[read(shape, *form) for shape, form in _FORMS.items()], serial),
            **{order: ordered(form) for order, form in _ORDERS.items()},
        )
    )
