"""The `simulate` command: a made-up lender, retrained with and without a holdout."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.backtest import DEFAULT_EPSILON, Seed
from counterlend.cli.terminal import (
    AsJson,
    percent,
    percent_with_interval,
    print_json,
    print_table,
    progress,
    share,
)
from counterlend.errors import InvalidInputError

if TYPE_CHECKING:
    from counterlend_models.simulator.retraining import World

commands = typer.Typer()


@commands.command()
def simulate(
    years: Annotated[int, typer.Option(min=3, max=20, help="Retraining starts in year 3.")] = 5,
    monthly_applications: Annotated[int, typer.Option(min=200, max=20_000)] = 2_000,
    epsilon: Annotated[
        float, typer.Option(callback=share, help="The draw probability.")
    ] = DEFAULT_EPSILON,
    soft_effect: Annotated[
        list[float] | None,
        typer.Option(
            min=0,
            max=3,
            help="How much officers know that the model does not, in log-odds per standard "
            "deviation. Repeat it for several worlds; the default is 0 and 1.",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Retrain a simulated lender year after year, with and without a holdout."""
    from counterlend_models.simulator.retraining import simulate_world

    effects = soft_effect or [0.0, 1.0]
    if any(map(math.isnan, effects)):
        raise InvalidInputError("--soft-effect must be a number from 0 to 3.")
    with progress() as report:
        worlds = [
            simulate_world(
                soft_effect=effect,
                epsilon=epsilon,
                years=years,
                per_month=monthly_applications,
                seed=seed,
                progress=report,
            )
            for effect in effects
        ]
    if as_json:
        print_json({"epsilon": epsilon, "worlds": worlds})
        return
    for world in worlds:
        _print_world(world)
    typer.echo(
        "Predicted, true and measured are the declined applicants' default rate. Profit is per "
        "application, after the holdout's cost."
    )


def _print_world(world: World) -> None:
    for name, years in (("with", world.with_holdout), ("without", world.without_holdout)):
        print_table(
            ["Year", "Approved", "AUC", "Predicted", "True", "Measured", "Profit"],
            [
                [
                    str(year.year),
                    percent(year.approval_rate),
                    f"{year.auc:.3f}",
                    percent(year.declined_predicted),
                    percent(year.declined_true),
                    percent_with_interval(year.declined_measured),
                    f"{year.profit:,.0f}",
                ]
                for year in years
            ],
            title=f"Soft effect {world.soft_effect:g}, {name} a holdout",
        )
