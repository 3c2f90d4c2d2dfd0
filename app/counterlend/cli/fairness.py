"""The `report fairness` command."""

from typing import Annotated

import typer

from counterlend.cli.reports import AsOf
from counterlend.cli.terminal import AsJson, ProductArgument, print_json, progress
from counterlend.cli.workspace import Workspace

commands = typer.Typer()


@commands.command()
def fairness(
    name: ProductArgument,
    days: Annotated[int, typer.Option(help="The window, which ends today or on --as-of.")] = 365,
    as_of: AsOf = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Report on shadow decisions, in place of live ones.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Print every group, and every score band.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """How each protected group fares, and how much of a gap the features explain."""
    workspace = Workspace()
    with progress() as step:
        step("Reading the log")
        from counterlend.cli.fairness_text import print_fairness
        from counterlend.monitoring.fairness import fairness_job

        arguments = {"as_of": as_of and as_of.isoformat(), "days": days, "shadow": shadow}
        report = fairness_job(workspace.database, workspace.clock, name, arguments)
    if as_json:
        print_json(report)
    else:
        print_fairness(report, everything=everything)
