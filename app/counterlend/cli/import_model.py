"""The `import-model` command."""

import csv
from pathlib import Path
from typing import Annotated, Literal

import typer

from counterlend.cli.releases import Force, Reason, check_force
from counterlend.cli.terminal import AsJson, ProductFileArgument, progress
from counterlend.cli.train import Promote, conclude
from counterlend.cli.workspace import Workspace

commands = typer.Typer()


@commands.command("import-model")
def import_model(
    file: ProductFileArgument,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="An XGBoost .json or .ubj file, models:/NAME/VERSION, or a table of score and pd.",
        ),
    ],
    tape: Annotated[
        Path | None, typer.Argument(metavar="[TAPE]", help="Past loans to validate it on.")
    ] = None,
    calibration: Annotated[
        Literal["keep", "refit"] | None,
        typer.Option(help="Serve the model's own PDs, as by default, or refit them on the tape."),
    ] = None,
    features: Annotated[
        str, typer.Option(metavar="A,B,C", help="The model's features in order, if it names none.")
    ] = "",
    levels: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE=A,B,C", help="A category's levels, in order of their codes."),
    ] = None,
    promote: Promote = False,
    reason: Reason = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Register an XGBoost model, or a table from a bureau score to a PD, as a new version."""
    from counterlend.releases.product_file import read_product_file

    check_force(force, reason)
    product, workspace = read_product_file(file), Workspace()
    pairs = (entry.partition("=") for entry in levels or ())
    listed = {name.strip(): _items(text) for name, _, text in pairs}
    with progress() as step:
        from counterlend.training.importing import register

        request = register.Request(model, tape, calibration, _items(features), listed)
        trained = register.import_model(
            workspace.database, workspace.registry, workspace.clock, product, request, step
        )
    conclude(workspace, trained, promote=promote, reason=reason, force=force, as_json=as_json)


def _items(text: str) -> list[str]:
    """Quotes keep a comma in its item."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for row in rows for item in row]
