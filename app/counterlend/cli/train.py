"""The `train` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.releases import Force, Reason, check_force, release, show_release
from counterlend.cli.terminal import (
    AsJson,
    ProductFileArgument,
    TapeArgument,
    print_json,
    progress,
)
from counterlend.cli.workspace import Workspace

if TYPE_CHECKING:
    from counterlend.releases.changes import Released
    from counterlend.training.train import Trained

commands = typer.Typer()

Promote = Annotated[bool, typer.Option("--promote", help="Make it live, with the file's policy.")]


@commands.command()
def train(
    file: ProductFileArgument,
    tape: TapeArgument,
    promote: Promote = False,
    reason: Reason = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train, validate and register a new model version."""
    from counterlend.releases.product_file import read_product_file

    check_force(force, reason)
    product, workspace = read_product_file(file), Workspace()
    with progress() as step:
        from counterlend.training import train as training

        trained = training.train(
            workspace.database, workspace.registry, workspace.clock, product, tape, step
        )
    conclude(workspace, trained, promote=promote, reason=reason, force=force, as_json=as_json)


def conclude(
    workspace: Workspace,
    trained: Trained,
    *,
    promote: bool,
    reason: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Report on a new version, and make it live if asked."""
    product = trained.bundle.product
    if not as_json:
        describe(trained)
    released = go_live(workspace, trained, reason=reason, force=force) if promote else None
    if as_json:
        print_json(summary(trained) | {"release": released})
    elif released:
        show_release(released, as_json=False)
    elif product.outcome.purpose == "behavioural":
        command = f"counterlend score {product.name} TAPE --version {trained.version} --out FILE"
        typer.echo(f"To score a book: {command}")
    else:
        typer.echo(f"To make it live: counterlend promote {product.name} {trained.version}")


def go_live(
    workspace: Workspace, trained: Trained, *, reason: str | None = None, force: bool = False
) -> Released:
    from counterlend.releases.changes import ModelRequest

    name = trained.bundle.product.name
    request = ModelRequest(
        name, trained.version, trained.sealed, with_policy=True, reason=reason, force=force
    )
    return release(workspace, request)


def summary(trained: Trained) -> dict[str, object]:
    from counterlend.training.report.wording import cautions

    bundle = trained.bundle
    rivals = bundle.findings.contenders if bundle.findings else []
    return {
        "product": bundle.product.name,
        "version": trained.version,
        "sha256": trained.sealed.sha256,
        **bundle.training,
        "metrics": bundle.metrics,
        "comparisons": [rival.model_dump() for rival in rivals],
        "effects": bundle.effects.summary(),
        "cautions": cautions(bundle),
        "report": str(trained.report),
    }


def describe(trained: Trained) -> None:
    from counterlend.training.report.digest import digest

    headline = f"Registered {trained.bundle.product.name} version {trained.version}"
    typer.echo(f"{headline}: {digest(trained.bundle)}\n\nReport: {trained.report}")
