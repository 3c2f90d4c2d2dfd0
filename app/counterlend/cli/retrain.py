"""`retrain` and `export`: the matured log as a training set."""

from pathlib import Path
from typing import Annotated

import typer

from counterlend.cli.reports import AsOf
from counterlend.cli.terminal import AsJson, ProductArgument, note, print_json, progress
from counterlend.cli.train import describe, summary
from counterlend.cli.workspace import Workspace
from counterlend_models.wording import counted

commands = typer.Typer()


@commands.command()
def retrain(
    name: ProductArgument,
    tape: Annotated[
        Path | None,
        typer.Argument(metavar="[TAPE]", help="Also learn from these loans, from before the log."),
    ] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Train on the matured log, with the holdout's weights, and register a challenger."""
    workspace = Workspace()
    with progress() as step:
        from counterlend.training import retraining

        trained = retraining.retrain(
            workspace.database,
            workspace.registry,
            workspace.clock,
            name,
            tape=tape,
            as_of=as_of,
            progress=step,
        )
    if as_json:
        print_json(summary(trained))
        return
    describe(trained)
    typer.echo(
        f"It is the challenger. To make it live: counterlend promote {name} {trained.version}"
    )


@commands.command()
def export(
    name: ProductArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv, .jsonl or .parquet.")],
    everyone: Annotated[
        bool, typer.Option("--all", help="Add every other application, with a weight of 0.")
    ] = False,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Write the rows that `retrain` learns from, with their outcomes and weights."""
    workspace = Workspace()
    with progress() as step:
        step("Reading the log")
        from counterlend.outcomes import exporting

        exported = exporting.export(
            workspace.database, workspace.actor, name, out, as_of=as_of, everyone=everyone
        )
    if as_json:
        print_json(exported)
        return
    typer.echo(f"Wrote {counted(exported.rows, 'row')} to {out}, as of {exported.as_of}.")
    if exported.left_out:
        note(
            f"Left out of training: {counted(exported.left_out, 'loan')}, "
            "erased or without a required feature."
        )
    for warning in exported.warnings:
        note(warning)
