"""The entry point: gathers the commands, and turns errors into one message and an exit code."""

import sys

import typer

from counterlend.cli import (
    backtest,
    demo,
    graph,
    import_model,
    init,
    keys,
    outcomes,
    plan,
    releases,
    reports,
    retrain,
    score,
    serve,
    train,
)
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
for module in (demo, init, train, import_model, retrain, serve, releases, score, graph, backtest):
    app.add_typer(module.commands)
holdout = typer.Typer(help="Plan, pause or resume the random holdout.", no_args_is_help=True)
holdout.add_typer(plan.commands)
holdout.add_typer(releases.holdout_commands)
app.add_typer(holdout, name="holdout")
app.add_typer(releases.policy_commands, name="policy")
app.add_typer(outcomes.commands, name="outcomes")
app.add_typer(reports.commands, name="report")
app.add_typer(keys.commands, name="keys")


def main() -> None:
    try:
        app()
    except tuple(EXIT_CODES) as error:
        note(f"Error: {error}")
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
