"""The `backtest` command: what a holdout would learn, before it costs anything."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductFileArgument,
    TapeArgument,
    note,
    percent,
    percent_with_interval,
    print_json,
    print_table,
    progress,
    share,
)
from counterlend.errors import InvalidInputError
from counterlend_models.wording import counted

if TYPE_CHECKING:
    from counterlend.tapes.loans import Loans
    from counterlend_models.holdout.backtest import Backtest
    from counterlend_models.product import Product

commands = typer.Typer()

DEFAULT_EPSILON = 0.05


def read_defaults(file: Path, tape: Path) -> tuple[Product, Loans]:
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
            f"{DEFAULT_EPSILON} where that is off.",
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
        note(f"The file's holdout is off, so this uses epsilon {DEFAULT_EPSILON}.")
        epsilon = DEFAULT_EPSILON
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
        report(f"Drawing {counted(repeats, 'holdout')}")
        # A stream of its own, so that who is drawn owes nothing to the folds.
        rng = np.random.default_rng([seed, 1])
        result = backtesting.backtest(product, scored, holdout=holdout, repeats=repeats, rng=rng)
    if as_json:
        print_json(result)
    else:
        _print_backtest(result)


def _print_backtest(result: Backtest) -> None:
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
        f"{counted(trials.repeats - trials.refused, 'run')}, "
        f"with {trials.mean_loans:,.0f} loans a run."
    )
    if trials.refused:
        typer.echo(f"Another {counted(trials.refused, 'run')} drew too few loans for an estimate.")
    if result.mean_amount_lent is not None:
        typer.echo(
            f"A run lends {result.mean_amount_lent:,.0f} to declined applicants, at a net cost of "
            f"{result.mean_net_cost:,.0f}. The monthly budget is not applied."
        )
    typer.echo(
        f"The approved-only model's AUC is {result.auc_approved:.3f} on approved loans and "
        f"{result.auc_all_applicants:.3f} on all applicants."
    )
