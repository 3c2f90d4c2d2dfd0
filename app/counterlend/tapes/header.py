"""Find the header among the first rows of a sheet, and match column names as people type them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from counterlend.errors import InvalidInputError
from counterlend.tapes.cells import NO_QUANTITY

HEAD_ROWS = 200
_VALUE = re.compile(r"[-+($€£¥\s]*[.,]?\d[\d\s.,:/%$€£)eE+T-]*")

Row = Sequence[str]


@dataclass(frozen=True, slots=True)
class Header:
    row: int  # both count from 0
    first_data_row: int


def name_key(name: str) -> str:
    """One spelling for `loan_amount`, `Loan Amount ` and `loanAmount`."""
    return re.sub(r"[\s_\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def matches(row: Row, expect: Collection[str]) -> int:
    return len({*map(name_key, expect)} & {*map(name_key, row)})


def find_header(head: Sequence[Row], expect: Collection[str], stated: int | None) -> Header:
    """`head` holds the first rows, trimmed, with "" for an empty cell."""
    if not any(map(any, head)):
        raise InvalidInputError("The file is empty.")
    if stated is not None and (stated > len(head) or not any(head[stated - 1])):
        raise InvalidInputError(f"header_row is {stated}, but that row is empty.")
    row = _likeliest(head, expect) if stated is None else stated - 1
    first = row + 1
    while first < min(row + 3, len(head)) and _is_caption(head[first], head[first + 1 :]):
        first += 1
    return Header(row, first)


def _likeliest(head: Sequence[Row], expect: Collection[str]) -> int:
    distinct = [len({*row} - {""}) for row in head]
    found = [matches(row, expect) for row in head]
    if max(found):
        # An export's details may name a column too, but on a narrower row.
        best = [index for index, count in enumerate(found) if count == max(found)]
        widest = max(distinct[index] for index in best)
        return next(index for index in best if 2 * distinct[index] > widest)
    filled = [sum(map(bool, row)) for row in head]
    wide = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    first_values = next((index for index in wide if share_of_values(head[index]) > 0), wide[0])
    above = [index for index in wide if index < first_values][:3]
    # Of group names, column names and units, the column names are the most varied.
    return max(above, key=lambda index: (distinct[index], -index), default=wide[0])


def share_of_values(cells: Row) -> float:
    filled = [cell for cell in cells if cell and cell.casefold() not in NO_QUANTITY]
    return sum(bool(_VALUE.fullmatch(cell)) for cell in filled) / max(len(filled), 1)


def _is_caption(row: Row, below: Sequence[Row]) -> bool:
    """Whether this is a row of units or second names: only words, over columns of numbers."""
    if share_of_values(row) > 0:
        return False
    # Units of columns that have none, or a rule under the header.
    if sum(map(bool, row)) > 1 and not "".join(row).strip("-–—="):
        return True
    worded = [i for i, cell in enumerate(row) if cell and cell.casefold() not in NO_QUANTITY]
    under = {i: [other[i] for other in below[:30] if i < len(other)] for i in worded}
    over_numbers = sum(share_of_values(cells) > 0.9 for cells in under.values())
    # A loan with a mistyped number or two still has its id and its levels, over other words.
    return over_numbers > 0 and (over_numbers == len(worded) or over_numbers >= 3)
