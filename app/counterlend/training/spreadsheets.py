"""Keep users' text as text in a file that a spreadsheet will open."""

import polars as pl

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"  # noqa: RUF001
_NUMBER = r"^[+-]?\d+([.,]\d+)?$"


def as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each cell or heading that would be run as a formula."""
    names = pl.select(_quoted(pl.lit(pl.Series(frame.columns)))).to_series()
    texts = [_quoted(pl.nth(i)) for i, kind in enumerate(frame.dtypes) if kind == pl.String]
    return frame.with_columns(texts).rename(dict(zip(frame.columns, names, strict=True)))


def _quoted(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(~is_formula).then(text).otherwise("'" + text)
