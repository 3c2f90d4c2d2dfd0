"""The `report challenger` command."""

from typing import TYPE_CHECKING

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductArgument,
    note,
    print_json,
    print_table,
    progress,
)
from counterlend.cli.workspace import Workspace
from counterlend.errors import UnavailableError

if TYPE_CHECKING:
    from counterlend.monitoring.challenger import ChallengerReport, Side

commands = typer.Typer()


@commands.command()
def challenger(name: ProductArgument, as_json: AsJson = False) -> None:
    """The `challenger` alias beside the live model, on the same applications."""
    workspace = Workspace()
    with progress() as step:
        step("Scoring in shadow")
        from counterlend.monitoring.challenger import challenger_job

        try:
            workspace.aliases.see_challenger(name)
        except UnavailableError as error:
            note(f"{error} Using the last challenger seen.")
        report = challenger_job(workspace.database, workspace.clock, name, {})
    (print_json if as_json else _show)(report)


def _show(report: ChallengerReport) -> None:
    def cells(side: Side) -> list[str]:
        auc, brier = side.performance.auc, side.performance.brier
        return [
            f"{side.mean_pd or 0:.2%}",
            *(f"{count:,}" for count in side.decisions.values()),
            f"{auc.estimate:.3f} ({auc.interval[0]:.3f} to {auc.interval[1]:.3f})"
            if auc.interval
            else "",
            f"{brier.brier:.4f}" if brier else "",
        ]

    typer.echo(
        f"Version {report.challenger_version} scored {report.compared:,} decisions in shadow, and "
        f"would change {report.changed_share or 0:.1%}."
        + (f" It could not score {report.not_scored:,} more." if report.not_scored else "")
    )
    sides = {"Champion": report.champion, "Challenger": report.challenger}
    header = ["", "Mean PD", *map(str.title, report.transitions), "AUC (95%)", "Brier"]
    print_table(header, ([label, *cells(side)] for label, side in sides.items()))
    moves = ([was, *(f"{n:,}" for n in now.values())] for was, now in report.transitions.items())
    print_table(["Champion", *(f"to {verdict}" for verdict in report.transitions)], moves)
    if reason := report.challenger.performance.auc.reason:
        typer.echo(f"No comparison on outcomes yet. {reason}")
