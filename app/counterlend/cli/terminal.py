"""Results go to standard output, and progress to standard error."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import orjson
import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ProductArgument = Annotated[str, typer.Argument(metavar="NAME", help="The product's name.")]
ProductFileArgument = Annotated[Path, typer.Argument(metavar="FILE.toml", help="A product file.")]
TapeArgument = Annotated[Path, typer.Argument(metavar="TAPE", help="A file of loans.")]


def print_json(result: Any) -> None:
    """Takes dictionaries, dataclasses, dates and NumPy values."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    typer.echo(orjson.dumps(result, option=options))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, title=title or None, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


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
