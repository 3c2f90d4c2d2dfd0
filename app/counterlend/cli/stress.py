"""The `stress` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from counterlend.errors import InvalidInputError

if TYPE_CHECKING:
    from counterlend.counterfactuals.scenario import Stressed
    from counterlend_models.causal.stress import Shift
    from counterlend_models.expressions import Kind

commands = typer.Typer()


def _change(meaning: str) -> Any:
    return typer.Option(metavar="FEATURE=VALUE", help=f"{meaning} May be repeated.")


@commands.command()
def stress(
    name: ProductArgument,
    tape: Annotated[Path | None, typer.Argument(help="By default, the book.")] = None,
    times: Annotated[list[str] | None, _change("Multiply: income=0.95.")] = None,
    by: Annotated[list[str] | None, _change("Add: income=-2000.")] = None,
    to: Annotated[list[str] | None, _change("Set: cosigner=true.")] = None,
    segment: Annotated[
        str | None, typer.Option(help="Change only these loans, such as 'income < 40000'.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate what a change would do to the default rate and the expected loss."""
    from counterlend.counterfactuals.portfolios import stress_book, stress_tape
    from counterlend.counterfactuals.scenario import Scenario
    from counterlend.releases.release import live_release
    from counterlend.validation import validated

    workspace = Workspace()
    with workspace.database.read() as connection:
        kinds = live_release(connection, name).product.feature_set.kinds
    intervention = _intervention({"times": times or [], "by": by or [], "to": to or []}, kinds)
    scenario = validated(Scenario, intervention=intervention, segment=segment)
    notes: list[str] = []
    with progress() as step:
        step("Stressing the loans")
        if tape is None:
            result = stress_book(workspace.database, workspace.clock, name, scenario.model_dump())
        else:
            result, notes = stress_tape(workspace.database, name, scenario, tape)
    for line in notes:
        note(line)
    (print_json if as_json else _show)(result)


def _intervention(given: dict[str, list[str]], kinds: dict[str, Kind]) -> dict[str, Any]:
    from pydantic import TypeAdapter, ValidationError

    changes: dict[str, Any] = {}
    for word, texts in given.items():
        for text in texts:
            feature, equals, value = (part.strip() for part in text.partition("="))
            if not equals or feature in changes:
                raise InvalidInputError(f"--{word} takes FEATURE=VALUE, once for each feature.")
            kind = kinds.get(feature, "category") if word == "to" else "number"
            parser = TypeAdapter[Any]({"number": float, "boolean": bool, "category": str}[kind])
            try:
                changes[feature] = {word: parser.validate_python(value)}
            except ValidationError:
                raise InvalidInputError(f"--{word} {feature} needs a plain {kind}.") from None
    if not changes:
        raise InvalidInputError(
            "Give a change with --by, --to or --times, such as --times income=0.95."
        )
    return changes


def _cells(shift: Shift, form: str) -> list[str]:
    low, high = shift.interval
    return [
        *(format(level, form) for level in (shift.before, shift.after)),
        f"{shift.change:+{form}}",
        f"{low:+{form}} to {high:+{form}}",
        f"{shift.rescored_change:+{form}}",
    ]


def _show(result: Stressed) -> None:
    stress = result.stress
    typer.echo(
        f"Model {result.model_version} on {result.population}: {stress.portfolio.rows:,} loans, "
        f"{stress.segment_rows:,} in the segment, {stress.answered.rows:,} answered.\n"
    )
    shown = {"All loans": stress.portfolio}
    if stress.answered.rows < stress.portfolio.rows:
        shown = {"Answered loans": stress.answered, **shown}
    for title, totals in shown.items():
        columns = {
            title: ["Before", "After", "Change", "95% interval", "Re-scored change"],
            "Default rate": _cells(totals.default_rate, ".2%"),
        }
        if totals.expected_loss:
            columns["Expected loss"] = _cells(totals.expected_loss, ",.0f")
        print_table([*columns], zip(*columns.values(), strict=True))
    lines = [
        *(f"{group.rows:,} could not be answered. {group.reason}" for group in stress.unanswered),
        *([f"{result.left_out:,} could not be scored."] if result.left_out else []),
        f"Adjusted for: {', '.join(stress.adjusted_for) or 'nothing'}.",
        stress.assumption,
        *stress.warnings,
    ]
    typer.echo("\n".join(lines))
