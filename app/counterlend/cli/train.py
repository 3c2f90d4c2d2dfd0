"""The `train` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.releases import Force, Reason, check_force, publish_alias, show_release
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


@commands.command()
def train(
    file: ProductFileArgument,
    tape: TapeArgument,
    promote: Annotated[
        bool, typer.Option("--promote", help="Make it live, with the file's policy.")
    ] = False,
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
    if not as_json:
        describe(trained)
    released = go_live(workspace, trained, reason=reason, force=force) if promote else None
    if as_json:
        print_json(summary(trained) | {"release": released})
    elif released:
        show_release(released, as_json=False)
    else:
        typer.echo(f"To make it live: counterlend promote {product.name} {trained.version}")


def go_live(
    workspace: Workspace, trained: "Trained", *, reason: str | None = None, force: bool = False
) -> "Released":
    from counterlend.releases.changes import ModelRequest, release_model

    name = trained.bundle.product.name
    request = ModelRequest(
        name, trained.version, trained.sealed, with_policy=True, reason=reason, force=force
    )
    released = release_model(workspace.database, workspace.actor, request)
    publish_alias(workspace, name)
    return released


def summary(trained: "Trained") -> dict[str, object]:
    bundle = trained.bundle
    return {
        "product": bundle.product.name,
        "version": trained.version,
        "sha256": trained.sealed.sha256,
        **bundle.training,
        "metrics": bundle.metrics,
        "effects": bundle.effects.summary(),
    }


def describe(trained: "Trained") -> None:
    bundle = trained.bundle
    facts, metrics, reach = bundle.training, bundle.metrics, bundle.training["holdout_reach"]
    mix = ", ".join(f"{verdict} {share:.1%}" for verdict, share in facts["decision_mix"].items())
    lines = [
        f"Registered {bundle.product.name} version {trained.version}: {facts['trees']} trees of "
        f"depth {facts['depth']}, from {facts['rows']:,} loans, {facts['defaults']:,} defaulted.",
        f"PD means: {facts['pd_meaning']}.",
        *facts["notes"],
        "",
        f"On {facts['test_rows']:,} unseen loans ({facts['split']} split):",
        f"  AUC {metrics['auc']:.3f}, KS {metrics['ks']:.3f}, Brier {metrics['brier']:.4f}",
        f"  Mean PD {metrics['mean_pd']:.1%}, against a default rate of "
        f"{metrics['default_rate']:.1%}",
        f"  Decisions: {mix}",
        f"  The holdout can reach {reach['reachable']:,} of the {reach['not_approved']:,} not "
        f"approved, and would approve about {reach['expected_overrides']:,.0f}, budget allowing."
        if bundle.product.holdout.is_on
        else "  The holdout is off, so declined applicants will stay unmeasured.",
        *(f"  The tape lacks the inputs of the rule {name}." for name in facts["rules_not_tried"]),
        "",
        *(f"Effect of {e['treatment']}: {e['reading']}" for e in bundle.effects.summary()),
    ]
    typer.echo("\n".join(lines))
