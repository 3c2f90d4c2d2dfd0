"""Results go to standard output, and progress to standard error."""

import contextlib
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

if TYPE_CHECKING:
    from counterlend_models.holdout.estimation import Figure

# A column of longer cells is prose, which may wrap down to this width.
_LONGEST_FIGURE, _NARROWEST_PROSE = 36, 20
_PROSE_WIDTH = 80

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ProductArgument = Annotated[str, typer.Argument(metavar="NAME", help="The product's name.")]
ProductFileArgument = Annotated[Path, typer.Argument(metavar="FILE.toml", help="A product file.")]
TapeArgument = Annotated[Path, typer.Argument(metavar="TAPE", help="A file of loans.")]
TapeOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--tape", metavar="KEY=VALUE", help="A [tape] setting, such as date_order=dmy or decimal=,"
    ),
]


def share(value: float | None) -> float | None:
    """A callback for options. Click's own ranges let NaN through."""
    if value is not None and not 0 < value <= 1:
        raise typer.BadParameter("give a share above 0 and at most 1, such as 0.05 for 5%.")
    return value


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def percent_with_interval(figure: Figure) -> str:
    if figure.interval is None:
        return "-"
    low, high = figure.interval
    return f"{percent(figure.estimate)} ({100 * low:.1f}–{100 * high:.1f})"


def print_json(result: Any) -> None:
    """Takes dictionaries, dataclasses, dates and NumPy values."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    typer.echo(orjson.dumps(result, option=options))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Headings and prose wrap to fit. A figure or an id is never broken or cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    rows = [["\n".join(map(printable, cell.split("\n"))) for cell in row] for row in rows]
    gaps = 2 * (len(header) - 1)
    room = console.width - gaps
    if sum(widths := _column_widths(header, rows, room)) > room:
        # An interval goes under its estimate.
        rows = [[re.sub(r"(?<=[\d%]) (?=\([-+\d])", "\n", cell) for cell in row] for row in rows]
        widths = _column_widths(header, rows, room)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading, width in zip(header, widths, strict=True):
        table.add_column(heading, width=width, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.width = max(console.width, sum(widths) + gaps)
    console.print(*[title] * bool(title), table, "", sep="\n")


def _column_widths(header: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """The columns with the most to spare give way first."""
    from rich.cells import cell_len

    widths, least = [], []
    for heading, *cells in zip(header, *rows, strict=True):
        longest = max(map(cell_len, "\n".join(cells).splitlines()), default=1)
        kept = longest if longest <= _LONGEST_FIGURE else _NARROWEST_PROSE
        widths.append(max(longest, cell_len(heading)))
        least.append(max([kept, *map(cell_len, heading.split())]))
    for index in sorted(range(len(header)), key=lambda index: least[index] - widths[index]):
        widths[index] = max(widths[index] - max(sum(widths) - room, 0), least[index])
    return widths


def say(*paragraphs: str) -> None:
    for paragraph in paragraphs:
        typer.echo(textwrap.fill(printable(paragraph), _PROSE_WIDTH, break_on_hyphens=False) + "\n")


def printable(text: str) -> str:
    """A caller's text may hold characters that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def note(message: str) -> None:
    typer.echo(message, err=True)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current step: a spinner on a terminal, else lines."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    if not console.is_terminal:
        yield note
        return
    with console.status("") as status:
        yield lambda step: status.update(Text(step))
