"""The `report drift` command."""

from typing import Annotated

import typer

from counterlend.cli.reports import AsOf
from counterlend.cli.terminal import AsJson, ProductArgument, print_json, progress
from counterlend.cli.workspace import Workspace

commands = typer.Typer()
_DAY = "YYYY-MM-DD"


@commands.command()
def drift(
    name: ProductArgument,
    days: Annotated[
        int | None,
        typer.Option(help="The window of applications. By default 30, or 90 if they are few."),
    ] = None,
    reference_from: Annotated[
        str | None,
        typer.Option(
            metavar=_DAY,
            help="Compare with the applications from this day, and not with those of the live "
            "model's first three months.",
        ),
    ] = None,
    reference_to: Annotated[
        str | None, typer.Option(metavar=_DAY, help="The reference's last day.")
    ] = None,
    vintages: Annotated[
        int, typer.Option(help="How many mature vintages to compare with those before them.")
    ] = 6,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """What has changed in the applicants and their loans, and what to do about it."""
    workspace = Workspace()
    with progress() as step:
        step("Reading the log")
        from counterlend.cli.drift_text import print_drift
        from counterlend.monitoring.drift import drift_job

        arguments = {
            "as_of": as_of and as_of.isoformat(),
            "days": days,
            "reference_from": reference_from,
            "reference_to": reference_to,
            "vintages": vintages,
        }
        report = drift_job(workspace.database, workspace.clock, name, arguments)
    (print_json if as_json else print_drift)(report)
