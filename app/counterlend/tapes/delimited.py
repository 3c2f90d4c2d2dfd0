"""CSV and its relatives.

The standard library splits quoted rows, as polars pads short ones silently and takes neither a lone
carriage return nor a space before a quote.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from counterlend.errors import InvalidInputError
from counterlend.tapes.cells import BATCH_CELLS, Cells, check_width
from counterlend.tapes.grid import cells_from_grid
from counterlend.tapes.header import HEAD_ROWS, matches
from counterlend.tapes.text import encoding_of
from counterlend_models.tape_settings import TapeSettings

MAX_LINE = 2_000_000
_SEPARATORS = ",;\t|"
# ASCII's unit separator. Rows reach polars much faster as joined text than as lists.
_UNIT = "\x1f"
# A row after the last one, which an unclosed quote swallows.
_END = "\x1e"


def text_lines(content: bytes, encoding: str) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(content), encoding, newline=None)
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InvalidInputError(f"Line {number:,} has over {MAX_LINE:,} characters.")
        yield line.removeprefix("\ufeff")


def read_delimited(content: bytes, expect: Collection[str], settings: TapeSettings) -> Cells:
    encoding = encoding_of(content, settings.encoding)
    head = list(itertools.islice(text_lines(content, encoding), HEAD_ROWS))
    separator = settings.separator or _separator(head, expect)
    width = max((line.count(separator) + 1 for line in head), default=1)
    lines = text_lines(content, encoding)
    # With no quote in the file, each line is a row, and polars alone can split it.
    rows, joint = (_rows(lines, separator), _UNIT) if b'"' in content else (lines, separator)
    batches = _batches(rows, joint, max(BATCH_CELLS // width, HEAD_ROWS))
    cells = cells_from_grid(batches, expect, settings)
    cells.separator = separator
    if not settings.encoding and not encoding.startswith(("ascii", "utf")):
        cells.notes.append(
            f"The file is not Unicode and was read as {encoding}. If accented letters look wrong, "
            "set encoding under [tape]."
        )
    return cells


def _separator(head: list[str], expect: Collection[str]) -> str:
    """The one that shows the expected names, or else splits the most rows alike.

    `csv.Sniffer` gives up on a title row, and takes decimal commas for separators.
    """
    if head and (stated := re.fullmatch(r'"?sep=([^"])"?\s*', head[0])):
        return stated[1]

    def merit(separator: str) -> tuple[int, int, int]:
        try:
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return 0, 0, 0
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        length, count = lengths.most_common(1)[0] if lengths else (0, 0)
        return max((matches(row, expect) for row in rows), default=0), count, length

    return max(_SEPARATORS, key=merit)


def _rows(lines: Iterable[str], separator: str) -> Iterator[str]:
    reader = csv.reader(itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    number, line = 0, 0
    try:
        for row in reader:
            if row == [_END]:
                return
            joined = _UNIT.join(row)
            # A stray quote closed by another, rows later, would hide the rows between them.
            if reader.line_num > line + 1 and _holds_rows(row, separator):
                break
            number, line = number + 1, reader.line_num
            yield joined
    except csv.Error:
        pass
    raise InvalidInputError(
        f"Row {number + 1:,} opens a quote that is not closed, or has a cell of over "
        f"{csv.field_size_limit():,} characters."
    )


def _holds_rows(row: list[str], separator: str) -> bool:
    if row[-1].endswith(_END):
        return True
    inner = [line for cell in row for line in cell.split("\n")[1:-1]]
    alike = sum(line.count(separator) == len(row) - 1 for line in inner)
    return len(row) > 2 and 2 * alike > len(inner)


def _batches(rows: Iterator[str], joint: str, size: int) -> Iterator[pl.Series]:
    for batch in itertools.batched(rows, size, strict=False):
        joined = pl.Series(batch, dtype=pl.String)
        check_width(int(joined.str.count_matches(joint, literal=True).to_numpy().max()) + 1)
        yield joined.str.split(joint)
