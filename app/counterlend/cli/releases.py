"""Commands that change what is live."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductArgument,
    ProductFileArgument,
    note,
    print_json,
    print_table,
)
from counterlend.cli.workspace import Workspace
from counterlend.errors import InvalidInputError, ReleaseRefusedError, UnavailableError

if TYPE_CHECKING:
    from counterlend.releases.changes import ModelRequest, Released

commands = typer.Typer()
policy_commands = typer.Typer(help="Release a policy.", no_args_is_help=True)
holdout_commands = typer.Typer()

Reason = Annotated[str | None, typer.Option(help="Why, for the release history.")]
Force = Annotated[
    bool, typer.Option("--force", help="Overrule the release gate's objections. Needs --reason.")
]


@commands.command()
def promote(
    name: ProductArgument,
    version: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="As `train` printed it.")],
    with_policy: Annotated[
        bool, typer.Option("--with-policy", help="Also take the policy that it was trained with.")
    ] = False,
    reason: Reason = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Make a model version live, under the live policy."""
    from counterlend.releases.bundles import find_bundle
    from counterlend.releases.changes import ModelRequest

    check_force(force, reason)
    workspace = Workspace()
    with workspace.database.read() as connection:
        sealed = find_bundle(connection, name, version)
    if sealed is None:
        with _refusal_tagged(workspace, name, version):
            sealed = workspace.aliases.fetch(name, version)
    request = ModelRequest(
        name, version, sealed, with_policy=with_policy, reason=reason, force=force
    )
    show_release(release(workspace, request), as_json)


@commands.command()
def rollback(
    name: ProductArgument, reason: Reason = None, force: Force = False, as_json: AsJson = False
) -> None:
    """Go back to the model before the live one, under the live policy."""
    from counterlend.releases.changes import roll_back

    check_force(force, reason)
    workspace = Workspace()
    released = roll_back(workspace.database, workspace.actor, name, reason=reason, force=force)
    # Said first: someone who interrupts a hung registry and tries again would go back twice.
    show_release(released, as_json)
    publish_alias(workspace, name)


@commands.command()
def history(name: ProductArgument, as_json: AsJson = False) -> None:
    """Show who released what, when and why."""
    from counterlend.releases import changes

    releases = changes.history(Workspace().database, name)
    if as_json:
        print_json({"releases": releases})
        return
    rows = (
        [
            f"{release['recorded_at']:%Y-%m-%d %H:%M:%S}",
            *(str(release[key]) for key in ("kind", "model_version", "policy_version", "actor")),
            ("Forced: " if release["overruled"] else "") + (release["reason"] or ""),
        ]
        for release in releases
    )
    print_table(["When (UTC)", "What", "Model", "Policy", "Who", "Why"], rows)


@policy_commands.command()
def apply(
    file: ProductFileArgument, reason: Reason = None, force: Force = False, as_json: AsJson = False
) -> None:
    """Release the file's policy, economics and holdout for the live model."""
    from counterlend.releases.changes import apply_policy
    from counterlend.releases.product_file import read_product_file

    check_force(force, reason)
    policy, workspace = read_product_file(file), Workspace()
    released = apply_policy(workspace.database, workspace.actor, policy, reason=reason, force=force)
    show_release(released, as_json)


@holdout_commands.command()
def pause(name: ProductArgument, as_json: AsJson = False) -> None:
    """Stop draws on every worker."""
    _set_paused(name, True, as_json)


@holdout_commands.command()
def resume(name: ProductArgument, as_json: AsJson = False) -> None:
    """Restart draws on every worker."""
    _set_paused(name, False, as_json)


def _set_paused(name: str, paused: bool, as_json: bool) -> None:
    from counterlend.releases.changes import set_paused

    workspace = Workspace()
    set_paused(workspace.database, workspace.actor, name, paused=paused)
    if as_json:
        print_json({"product": name, "paused": paused})
    else:
        typer.echo(f"Draws for {name} {'stop' if paused else 'restart'} within about a second.")


def check_force(force: bool, reason: str | None) -> None:
    if force and not (reason or "").strip():
        raise InvalidInputError("--force needs --reason, which is kept in the release history.")


def release(workspace: Workspace, request: ModelRequest) -> Released:
    """Put a model through the gate, and tell the registry the result."""
    from counterlend.releases.changes import release_model

    with _refusal_tagged(workspace, request.product, request.version):
        released = release_model(workspace.database, workspace.actor, request)
    publish_alias(workspace, request.product)
    return released


@contextlib.contextmanager
def _refusal_tagged(workspace: Workspace, name: str, version: int) -> Iterator[None]:
    try:
        yield
    except ReleaseRefusedError as refusal:
        workspace.aliases.tag(name, version, str(refusal))
        raise


def publish_alias(workspace: Workspace, name: str) -> None:
    try:
        workspace.aliases.publish(name)
    except UnavailableError as error:
        note(f"The release is live. {error} A running server sets the alias when it returns.")


def show_release(released: Released, as_json: bool) -> None:
    if as_json:
        print_json(released)
        return
    typer.echo(
        f"{released.product} {'now' if released.changed else 'already'} serves "
        f"model {released.model_version} under policy {released.policy_version}."
    )
    for change in released.changes:
        typer.echo(f"  {change}")
    for warning in released.warnings:
        note(f"Warning: {warning}")
