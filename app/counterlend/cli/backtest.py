"""`backtest` and `simulate`: what a holdout would learn, before it costs anything."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductFileArgument,
    TapeArgument,
    note,
    print_json,
    print_table,
    progress,
)
from counterlend.errors import InvalidInputError

if TYPE_CHECKING:
    from counterlend.tapes.loans import Loans
    from counterlend_models.holdout.backtest import Backtest
    from counterlend_models.holdout.estimation import Figure
    from counterlend_models.product import Product
    from counterlend_models.simulator.retraining import World

commands = typer.Typer()

_DEFAULT_EPSILON = 0.05


def share(value: float | None) -> float | None:
    """A callback for options. Click's own ranges let NaN through."""
    if value is not None and not 0 < value <= 1:
        raise typer.BadParameter("give a share above 0 and at most 1, such as 0.05 for 5%.")
    return value


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def percent_with_interval(figure: "Figure") -> str:
    if figure.interval is None:
        return "-"
    low, high = figure.interval
    return f"{percent(figure.estimate)} ({100 * low:.1f}–{100 * high:.1f})"


def read_defaults(file: Path, tape: Path) -> tuple["Product", "Loans"]:
    """A product that decides applications by their chance of default, and its tape."""
    from counterlend.releases.product_file import read_product_file
    from counterlend.tapes.loans import read_loans

    product = read_product_file(file)
    if product.outcome.purpose != "origination":
        raise InvalidInputError(
            f"A holdout needs a model of default at origination, and the outcome's purpose in "
            f"{file} is {product.outcome.purpose!r}."
        )
    loans = read_loans(tape, product)
    for line in loans.notes:
        note(line)
    return product, loans


Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


@commands.command()
def backtest(
    file: ProductFileArgument,
    tape: TapeArgument,
    epsilon: Annotated[
        float | None,
        typer.Option(
            callback=share,
            help="One draw probability with no caps, in place of the file's holdout. "
            f"{_DEFAULT_EPSILON} where that is off.",
        ),
    ] = None,
    decline_share: Annotated[
        float | None,
        typer.Option(
            callback=share, help="Decline this share of the riskiest, in place of the cut-offs."
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=100_000, help="Runs of the draw.")] = 1_000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Hide a tape's declined outcomes, run the holdout, and compare it with the truth."""
    import numpy as np

    from counterlend_models.holdout import backtest as backtesting
    from counterlend_models.product import Holdout

    product, loans = read_defaults(file, tape)
    holdout = product.holdout
    if epsilon is None and not holdout.is_on:
        note(f"The file's holdout is off, so this uses epsilon {_DEFAULT_EPSILON}.")
        epsilon = _DEFAULT_EPSILON
    if epsilon is not None:
        holdout = Holdout(epsilon=epsilon)
    with progress() as report:
        scored = backtesting.score_tape(
            product,
            columns=loans.columns,
            defaulted=loans.defaulted,
            decline_share=decline_share,
            seed=seed,
            progress=report,
        )
        report(f"Drawing {repeats:,} holdouts")
        # A stream of its own, so that who is drawn owes nothing to the folds.
        rng = np.random.default_rng([seed, 1])
        result = backtesting.backtest(product, scored, holdout=holdout, repeats=repeats, rng=rng)
    if as_json:
        print_json(result)
    else:
        _print_backtest(result)


def _print_backtest(result: "Backtest") -> None:
    trials = result.holdout
    typer.echo(
        f"Of {result.rows:,} rows, {result.approved:,} are approved and the score declines "
        f"{result.declined:,}. The holdout can reach {result.reachable:,} of those."
    )
    print_table(
        ["Their default rate", "Estimate", "RMSE, in points"],
        [
            ["The truth", percent(result.true_default_rate), ""],
            [
                "A model of approved loans only",
                percent(result.approved_only_estimate),
                f"{100 * result.approved_only_error:.2f}",
            ],
            ["The holdout, first run", percent_with_interval(trials.first), ""],
            ["The holdout, all runs", percent(trials.mean_estimate), f"{100 * trials.rmse:.2f}"],
        ],
    )
    typer.echo(
        f"The 95% interval held the truth in {trials.coverage:.1%} of "
        f"{trials.repeats - trials.refused:,} runs, with {trials.mean_loans:,.0f} loans a run."
    )
    if trials.refused:
        typer.echo(f"Another {trials.refused:,} runs drew too few loans for an estimate.")
    if result.mean_amount_lent is not None:
        typer.echo(
            f"A run lends {result.mean_amount_lent:,.0f} to declined applicants, at a net cost of "
            f"{result.mean_net_cost:,.0f}. The monthly budget is not applied."
        )
    typer.echo(
        f"The approved-only model's AUC is {result.auc_approved:.3f} on approved loans and "
        f"{result.auc_all_applicants:.3f} on all applicants."
    )


@commands.command()
def simulate(
    years: Annotated[int, typer.Option(min=3, max=20, help="Retraining starts in year 3.")] = 5,
    monthly_applications: Annotated[int, typer.Option(min=200, max=20_000)] = 2_000,
    epsilon: Annotated[
        float, typer.Option(callback=share, help="The draw probability.")
    ] = _DEFAULT_EPSILON,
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


def _print_world(world: "World") -> None:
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
