"""`holdout plan`: what a budget will buy, and the band rates that buy the most."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.backtest import read_defaults
from counterlend.cli.terminal import (
    AsJson,
    ProductFileArgument,
    TapeArgument,
    note,
    percent,
    print_json,
    print_table,
    progress,
    share,
)
from counterlend.errors import InvalidInputError

if TYPE_CHECKING:
    from counterlend.tapes.loans import Loans
    from counterlend_models.arrays import Columns, FloatArray
    from counterlend_models.holdout.planning import Plan, Precision, Question, Unit
    from counterlend_models.product import Product

commands = typer.Typer()


def _within(low: float, high: float) -> Callable[[float | None], float | None]:
    def check(value: float | None) -> float | None:
        if value is not None and not low <= value <= high:
            raise typer.BadParameter(f"give a number from {low:g} to {high:g}.")
        return value

    return check


@commands.command()
def plan(
    file: ProductFileArgument,
    tape: TapeArgument,
    monthly_applications: Annotated[
        int, typer.Option(min=1, max=10**9, help="Applications a month, declines included.")
    ],
    take_up: Annotated[
        float, typer.Option(callback=share, help="The share of approvals that become loans.")
    ] = 0.7,
    budget: Annotated[
        float | None,
        typer.Option(callback=_within(1, 1e15), help="The amount of overrides a month."),
    ] = None,
    loss_budget: Annotated[
        float | None,
        typer.Option(callback=_within(1, 1e15), help="Or their expected loss a month."),
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Or their number a month.")
    ] = None,
    applications: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Recent applications, declines included. They need no outcome. "
            "Without them, the tape's rows stand for applicants.",
        ),
    ] = None,
    points: Annotated[
        float,
        typer.Option(callback=_within(1, 100), help="The points of approval rate in question."),
    ] = 10,
    focus: Annotated[
        float, typer.Option(callback=_within(0.05, 0.95), help="Their share of the budget.")
    ] = 0.8,
    start: Annotated[
        dt.datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The first day of draws; today if not given."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plan a holdout: its band rates, its precision, and when that arrives.

    With no budget given, it spends what the file's holdout does.
    """
    import tomlkit

    from counterlend_models.assessment import APPROVE, amounts, apply_rules
    from counterlend_models.holdout.planning import Budget, plan_holdout

    limits: dict[Unit, float | None] = {
        "amount": budget,
        "expected_loss": loss_budget,
        "count": count,
    }
    given = [Budget(unit, limit) for unit, limit in limits.items() if limit is not None]
    if len(given) > 1:
        raise InvalidInputError("Give only one of --budget, --loss-budget and --count.")
    if start is not None and not 1900 <= start.year <= 9000:
        raise InvalidInputError("--start must be a date from the year 1900 to 9000.")
    product, loans = read_defaults(file, tape)
    columns, pd = _typical_applicants(product, loans, applications)
    result = plan_holdout(
        product,
        pd=pd,
        amount=amounts(product, columns),
        ruled=apply_rules(product, columns)[1] != APPROVE,
        monthly_applications=monthly_applications,
        take_up=take_up,
        start=(start or dt.datetime.now(dt.UTC)).date(),
        budget=given[0] if given else None,
        points=points,
        focus=focus,
    )
    table = result.holdout.model_dump(exclude_none=True)
    toml = tomlkit.dumps({"holdout": table})
    if as_json:
        print_json({"holdout": table, "toml": toml, "forecast": result.forecast})
    else:
        _print_plan(result, take_up)
        typer.echo(f"\nReplace the product file's [holdout] with:\n\n{toml}")


def _typical_applicants(
    product: Product, loans: Loans, applications: Path | None
) -> tuple[Columns, FloatArray]:
    from counterlend.tapes.loans import read_applicants
    from counterlend_models.arrays import is_missing, take_rows
    from counterlend_models.holdout.crossfit import cross_fitted_pd
    from counterlend_models.risk.boosting import fit_risk_model

    if applications is None:
        with progress() as report:
            return loans.columns, cross_fitted_pd(
                product,
                columns=loans.columns,
                defaulted=loans.defaulted,
                progress=lambda step: report(f"Scoring the tape, {step}"),
            )
    applicants = read_applicants(applications, product)
    for line in applicants.notes:
        note(line)
    accepted = is_missing(applicants.refusals)
    if not accepted.any():
        raise InvalidInputError(f"{applications} holds no application that the API would accept.")
    columns = take_rows(applicants.columns, accepted)
    with progress() as report:
        fit = fit_risk_model(
            features=product.feature_set,
            columns=loans.columns,
            defaulted=loans.defaulted,
            settings=product.model,
            progress=report,
        )
    return columns, fit.model.pd(columns)


def _print_plan(result: Plan, take_up: float) -> None:
    forecast = result.forecast
    typer.echo(
        f"The plan makes about {forecast.monthly_overrides:,.0f} overrides a month, and assumes "
        f"that {take_up:.0%} are taken up."
    )
    if forecast.monthly_amount_approved is not None:
        typer.echo(
            f"They come to {forecast.monthly_amount_approved:,.0f}, with an expected loss of "
            f"{forecast.monthly_expected_loss:,.0f}."
        )
    typer.echo(
        f"A uniform epsilon of {forecast.uniform_epsilon:.3g} costs the same. Rules and caps put "
        f"{percent(forecast.unreachable_share)} of those turned down out of reach.\n"
    )
    _print_question("The next points", forecast.next_points)
    if forecast.declined:
        _print_question("All declined applicants", forecast.declined)
    typer.echo("Margins are of the 95% interval for the default rate, if the PDs are right.")
    for warning in forecast.warnings:
        note(f"Warning: {warning}")


def _print_question(name: str, question: Question) -> None:
    def cells(precision: Precision) -> list[str]:
        margin = "too few" if precision.margin is None else f"±{100 * precision.margin:.1f} pts"
        return [f"{precision.loans:,.0f}", margin]

    print_table(
        ["Months", "Known by", "Loans", "Margin", "Uniform loans", "Uniform margin"],
        [
            [str(planned.months), str(planned.ready_on), *cells(planned), *cells(uniform)]
            for planned, uniform in zip(question.planned, question.uniform, strict=True)
        ],
        title=f"{name}: PD {question.from_pd:g} to {question.to_pd:g}, "
        f"predicted {percent(question.predicted)}",
    )
