"""The entry point: gathers the commands, and turns errors into one message and an exit code."""

import gc
import os
import sys

import typer

from counterlend.cli import (
    audit,
    backtest,
    backups,
    challenger,
    demo,
    drift,
    estimate,
    fairness,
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
    simulate,
    stress,
    train,
)
from counterlend.cli.terminal import note
from counterlend.errors import (
    CounterlendError,
    InvalidInputError,
    NoLiveModelError,
    UnavailableError,
)
from counterlend.settings import Settings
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
for module in (
    *(demo, init, train, import_model, retrain, serve, releases, score),
    *(graph, stress, backtest, simulate, audit, backups),
):
    app.add_typer(module.commands)
for name, meaning, parts in (
    ("holdout", "Plan, pause or resume the holdout.", [plan.commands, releases.holdout_commands]),
    (
        "report",
        "Report on decisions and outcomes.",
        [reports.commands, drift.commands, fairness.commands, challenger.commands],
    ),
):
    group = typer.Typer(help=meaning, no_args_is_help=True)
    for part in parts:
        group.add_typer(part)
    app.add_typer(group, name=name)
app.add_typer(releases.policy_commands, name="policy")
app.add_typer(outcomes.commands, name="outcomes")
app.add_typer(estimate.commands, name="estimate")
app.add_typer(keys.commands, name="keys")
app.add_typer(audit.hold_commands, name="hold")


def main() -> None:
    # Commands hold millions of rows that form no cycles, which the default would scan many times.
    gc.set_threshold(200_000)
    # XGBoost's threads would spin while they wait, which makes training crawl on busy cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        app()
    except tuple(EXIT_CODES) as error:
        note(f"Error: {error}")
        if isinstance(error, NoLiveModelError):
            settings = Settings.from_environment()
            where = "COUNTERLEND_DATABASE_URL" if settings.database_url else settings.home
            note(f"It was looked for in {where}.")
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
    finally:
        # Otherwise Python spends up to a second taking the libraries apart before it exits.
        gc.freeze()
