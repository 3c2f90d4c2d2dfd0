"""Numbers as people write them: `13.5%`, `$1,200`, `1.234,5`, `(40)`, ` 36 months`."""

from collections.abc import Callable

import polars as pl

from counterlend.tapes.cells import NO_QUANTITY
from counterlend_models.arrays import LARGEST

_CURRENCY = r"(?:[a-z]{1,2})?\p{Sc}|usd|eur|gbp|chf|cad|aud|jpy|inr|cny|sek|nok|dkk|pln|zar|rs\.?"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<currency>{_CURRENCY})? ?(?<inner>[-(])?"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:e[-+]?\d+)?)(?<minus>-)?"
    r"(?<unit> ?[%\p{Sc}]| \pL[\pL./]*)? ?(?<close>\))?$"
)
# Words that change the size or the sign of the number before them.
_NOT_UNITS = r"^(k|m|mm|mn|b|bn|mio|thousand|million|billion|lakh|crore|cr|dr|plu|e)$"
_EXPONENT = r"(e[-+]?\d+)?$"
# The second grouping is India's: 12,34,567.
_FORMS = {
    ".": r"^(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?" + _EXPONENT,
    ",": r"^(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?" + _EXPONENT,
}
# Fewer cells than this that can be read in only one way may be typing mistakes.
ENOUGH = 3

NOT_A_NUMBER = "not a number. Correct or empty it, or list it in a product file's sentinels"
AMBIGUOUS = 'a point or comma here could mark decimals or thousands. Set decimal = "." or ","'
AMBIGUOUS += " under [tape]"
_OTHER_MARK = "its decimal mark is not the one that the rest use. Correct it, or set decimal"
_OTHER_MARK += " under [tape]"
OTHER_UNIT = "its unit or currency is not the one that the rest of the column has"


def folded(cells: pl.Expr) -> pl.Expr:
    return cells.str.normalize("NFKC").str.to_lowercase()


def parse_numbers(
    cells: pl.Series, *, stated: str | None, usual: Callable[[], str | None]
) -> pl.DataFrame:
    """A `value` and a `fault` for each cell.

    The decimal mark is the `stated` one, or the one that this column shows, or the file's `usual`.
    """
    plain = cells.cast(pl.Float64, strict=False)
    odd = cells.filter(~(plain.abs() <= LARGEST).fill_null(False)).drop_nulls()
    if odd.unique().str.to_lowercase().is_in(NO_QUANTITY).all() and (
        (stated or usual()) == "." or not cells.str.contains(".", literal=True).any()
    ):
        return pl.DataFrame({"value": plain.fill_nan(None)}).with_columns(
            fault=pl.lit(None, pl.String)
        )
    readings = _readings(cells)
    doubtful = readings.filter(pl.col(".") != pl.col(","))["count"].sum()
    shown, support = _shown_mark(readings)
    if stated and doubtful:
        mark: str | None = stated
    elif support >= ENOUGH:
        mark = shown
    else:
        mark = stated or usual() or (shown if support > doubtful else None)
    settled = _settle(readings, mark)
    return cells.to_frame("cell").join(settled, "cell", "left", maintain_order="left").drop("cell")


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark that these cells, from any columns, show beyond doubt."""
    shown, support = _shown_mark(_readings(cells.filter(cells.str.contains(r"\d[.,]\d"))))
    return shown if support >= ENOUGH else None


def _readings(cells: pl.Series) -> pl.DataFrame:
    """Each distinct cell, with its count, its unit, and its value under either decimal mark."""
    text = folded(pl.col("cell")).str.replace_many(["−", "–", "\u2019"], ["-", "-", "'"])
    parts = (
        cells.drop_nulls()
        .rename("cell")
        .value_counts()
        .filter(~folded(pl.col("cell")).is_in(NO_QUANTITY))
        .with_columns(parts=text.str.extract_groups(_PARTS))
        .unnest("parts")
    )
    digits, sign, inner = pl.col("digits"), pl.col("sign"), pl.col("inner")
    opened = pl.col("open").is_not_null() | inner.eq_missing("(")
    minuses = pl.sum_horizontal(
        opened, sign.eq_missing("-"), inner.eq_missing("-"), pl.col("minus").is_not_null()
    )
    unit = pl.col("unit").str.strip_chars(" .").str.strip_suffix("s")
    sound = (opened == pl.col("close").is_not_null()) & (minuses <= 1)
    sound &= ~unit.str.contains(_NOT_UNITS).fill_null(False)

    def value(mark: str) -> pl.Expr:
        bare = digits.str.replace_all(rf"[^\de+\-{mark}]", "").str.replace(",", ".", literal=True)
        number = bare.cast(pl.Float64, strict=False) * pl.when(minuses == 1).then(-1).otherwise(1)
        fits = sound & digits.str.contains(_FORMS[mark]) & (number.abs() <= LARGEST)
        return pl.when(fits).then(number).alias(mark)

    both = parts.select("cell", "count", value("."), value(","), unit=pl.coalesce("currency", unit))
    # $1,200 is twelve hundred: prices have no third decimal.
    dollars = (pl.col("unit").is_in(["$", "£"]) & (pl.col(".") > pl.col(","))).fill_null(False)
    return both.with_columns(pl.when(~dollars).then(pl.col(",")))


def _shown_mark(readings: pl.DataFrame) -> tuple[str, int]:
    """The mark that more cells insist on, and how many do."""
    point, comma = pl.col("."), pl.col(",")
    points = readings.filter(point.is_not_null() & comma.is_null())["count"].sum()
    commas = readings.filter(comma.is_not_null() & point.is_null())["count"].sum()
    return (".", int(points)) if points >= commas else (",", int(commas))


def _settle(readings: pl.DataFrame, mark: str | None) -> pl.DataFrame:
    point, comma, unit = pl.col("."), pl.col(","), pl.col("unit")
    value = pl.col(mark) if mark else pl.coalesce(point, comma)
    units = readings.filter(value.is_not_null()).drop_nulls("unit").group_by("unit")
    ranked = units.agg(pl.sum("count")).sort("count", "unit", descending=True)["unit"]
    usual_unit = ranked[0] if len(ranked) else ""
    odd_unit = unit != usual_unit
    if usual_unit == "%":
        # Among 13.5% and 9%, a bare 0.12 is probably 12% and possibly 0.12%.
        fractions = value.filter(unit.is_null()).abs().max() < 1
        odd_unit = odd_unit | (unit.is_null() & (value != 0) & fractions)
    fault = (
        pl.when(point.is_null() & comma.is_null())
        .then(pl.lit(NOT_A_NUMBER))
        .when(value.is_null())
        .then(pl.lit(_OTHER_MARK))
        .when((point != comma) & (mark is None))
        .then(pl.lit(AMBIGUOUS))
        .when(odd_unit)
        .then(pl.lit(OTHER_UNIT))
    )
    return readings.select("cell", value=pl.when(fault.is_null()).then(value), fault=fault)
