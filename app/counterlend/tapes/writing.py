"""Write tables, keeping users' text as text in a file that a spreadsheet will open."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from counterlend.csv_text import FORMULA, NUMBER
from counterlend.disk import written_whole
from counterlend.errors import InvalidInputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMATS = (*_SEPARATORS, ".jsonl", ".parquet")


def check_output(out: Path, *, source: Path | None = None) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise InvalidInputError(f"--out must end in one of {', '.join(_FORMATS)}.")
    if not out.parent.is_dir() or (out.exists() and not out.is_file()):
        raise InvalidInputError(f"--out must name a file in a folder that exists, not {out}.")
    if source and out.exists() and source.exists() and out.samefile(source):
        raise InvalidInputError("--out names the tape itself. Choose another file.")


@contextlib.contextmanager
def table_writer(out: Path, *, for_excel: bool = False) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends rows. `for_excel` marks a text file as UTF-8."""
    suffix, parts = out.suffix.lower(), list[Path]()
    with written_whole(out) as draft, draft.open("wb") as file:

        def write(rows: pl.DataFrame) -> None:
            if suffix == ".parquet":
                parts.append(draft.with_name(f"{len(parts)}.parquet"))
                rows.write_parquet(parts[-1], compression="lz4")
            elif suffix == ".jsonl":
                file.write(rows.write_ndjson().encode())
            else:
                is_first = not file.tell()
                text = as_plain_text(rows).write_csv(
                    include_header=is_first, separator=_SEPARATORS[suffix]
                )
                file.write(text.encode("utf-8-sig" if for_excel and is_first else "utf-8"))

        yield write
        if parts:
            pl.scan_parquet(parts, glob=False).sink_parquet(file)


def as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each cell or heading that would be run as a formula."""
    names = pl.select(_quoted(pl.lit(pl.Series(frame.columns)))).to_series()
    texts = [_quoted(pl.nth(i)) for i, kind in enumerate(frame.dtypes) if kind == pl.String]
    return frame.with_columns(texts).rename(dict(zip(frame.columns, names, strict=True)))


def _quoted(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return pl.when(~is_formula).then(text).otherwise("'" + text)
