"""Keep users' text as text in a file that a spreadsheet will open."""

import csv
import io
import re
from collections.abc import Iterable

# A cell that matches the first, and not the second, gets an apostrophe before it.
FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"  # noqa: RUF001
NUMBER = r"^[+-]?\d+([.,]\d+)?$"


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_plain, row) for row in rows)
    return text.getvalue()


def _plain(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.search(FORMULA, cell) and not re.search(NUMBER, cell)
    return f"'{cell}" if is_formula else cell
