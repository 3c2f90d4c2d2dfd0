"""The entry point: gathers the commands, and turns errors into one message and an exit code."""

import sys

import typer

from counterlend.cli import backtest, graph, init, plan
from counterlend.cli.terminal import note
from counterlend.errors import CounterlendError, InvalidInputError, UnavailableError
from counterlend_models.errors import ModelError

# The first match wins. Usage errors exit with 2 as well.
EXIT_CODES: dict[type[Exception], int] = {
    InvalidInputError: 2,
    UnavailableError: 3,
    CounterlendError: 1,
    ModelError: 1,
    OSError: 1,
}

app = typer.Typer(
    help="Decide loan applications, and learn the truth about the ones you decline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (init, graph, backtest):
    app.add_typer(module.commands)
app.add_typer(plan.commands, name="holdout")


def main() -> None:
    try:
        app()
    except tuple(EXIT_CODES) as error:
        note(f"Error: {error}")
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
