"""Commands that report on the decision log."""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from counterlend.cli.terminal import AsJson, ProductArgument, print_json, progress, share
from counterlend.cli.workspace import Workspace

commands = typer.Typer(help="Report on the decisions and their outcomes.", no_args_is_help=True)


def _day(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("give a date such as 2026-01-31.") from None


AsOf = Annotated[
    dt.date | None,
    typer.Option(
        parser=_day,
        metavar="YYYY-MM-DD",
        help="Use only what was recorded by the end of this day, in UTC.",
    ),
]


@commands.command()
def holdout(name: ProductArgument, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """What the declined applicants really do, and what it cost to find out."""
    workspace = Workspace()
    with progress() as step:
        step("Reading the log")
        from counterlend.cli.report_text import print_holdout
        from counterlend.outcomes.reports import report_holdout

        report = report_holdout(workspace.database, workspace.clock, name, as_of=as_of)
    (print_json if as_json else print_holdout)(report)


@commands.command()
def cutoff(
    name: ProductArgument,
    draft: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Also value this product file's policy."),
    ] = None,
    max_default_rate: Annotated[
        float | None,
        typer.Option(callback=share, help="Recommend only what is clearly under this ceiling."),
    ] = None,
    min_parity: Annotated[
        float | None,
        typer.Option(
            callback=share,
            help="A floor for the lowest group's approval rate over the highest, such as 0.8.",
        ),
    ] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """What each cut-off would have earned, and which to choose."""
    from counterlend.releases.product_file import read_product_file

    policy, workspace = None if draft is None else read_product_file(draft), Workspace()
    with progress() as step:
        step("Reading the log")
        from counterlend.cli.report_text import print_cutoff
        from counterlend.outcomes.reports import report_cutoff

        report = report_cutoff(
            workspace.database,
            workspace.clock,
            name,
            as_of=as_of,
            draft=policy,
            max_default_rate=max_default_rate,
            min_parity=min_parity,
        )
    (print_json if as_json else print_cutoff)(report)
