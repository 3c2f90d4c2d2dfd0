"""Commands for loan events."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductArgument,
    TapeOptions,
    note,
    print_json,
    progress,
)
from counterlend.cli.workspace import Workspace
from counterlend.errors import InvalidInputError
from counterlend_models.wording import counted, plural

commands = typer.Typer(help="Load what became of the loans.", no_args_is_help=True)

_ROWS_SHOWN = 20


@commands.command("import")
def import_file(
    name: ProductArgument,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Columns: application_id, event, occurred_on and, where needed, days_past_due, "
            "amount, revision, retracted.",
        ),
    ],
    tape_setting: TapeOptions = None,
    as_json: AsJson = False,
) -> None:
    """Load loan events. Sound rows are kept even if others are refused; repeats change nothing."""
    from counterlend.outcomes.importing import import_outcomes
    from counterlend.releases.product_file import parse_tape_settings

    settings, workspace = parse_tape_settings(tape_setting or ()), Workspace()
    with progress() as step:
        receipt, notes = import_outcomes(
            workspace.database, workspace.actor, name, file, settings, step
        )
    for line in notes:
        note(line)
    if as_json:
        print_json(receipt)
    else:
        typer.echo(
            f"Stored {counted(receipt.stored, 'event')}; "
            f"{counted(receipt.repeated, 'was', 'were')} already known, "
            f"and {counted(receipt.refused, 'was', 'were')} refused."
        )
        rows = defaultdict(list)
        for error in receipt.errors:
            rows[f"{error.field}: {error.message}"].append(error.row)
        for fault, numbers in rows.items():
            shown, hidden = ", ".join(map(str, numbers[:_ROWS_SHOWN])), len(numbers) - _ROWS_SHOWN
            more = f" and {hidden:,} more, which --json lists" if hidden > 0 else ""
            typer.echo(f"  {fault} {plural(len(numbers), 'Row')} {shown}{more}.")
    # A nightly job must not lose defaults in silence.
    if receipt.refused:
        raise InvalidInputError(
            f"{counted(receipt.refused, 'row was', 'rows were')} refused. "
            "Mend the file, and import it again."
        )
