"""Commands for API keys."""

from typing import Annotated

import typer

from counterlend.cli.terminal import AsJson, print_json, print_table
from counterlend.cli.workspace import Workspace
from counterlend.keys.roles import Role

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    role: Annotated[Role, typer.Option(help="What the key may do.")],
    name: Annotated[str | None, typer.Option(help="Who or what holds it.")] = None,
    product: Annotated[
        list[str] | None, typer.Option(help="Limit it to this product. May be repeated.")
    ] = None,
) -> None:
    """Print a new key. Only its hash is kept, so it cannot be shown again."""
    from counterlend.keys.store import create_key

    workspace = Workspace()
    typer.echo(
        create_key(workspace.database, workspace.actor, role, name=name, products=product or ())
    )


@commands.command("list")
def list_all(as_json: AsJson = False) -> None:
    """Show every key's id, name and role."""
    from counterlend.keys.store import list_keys

    keys = list_keys(Workspace().database)
    if as_json:
        print_json({"keys": keys})
        return
    rows = (
        [
            *(key[part] for part in ("id", "name", "role")),
            ", ".join(key["products"] or ["all"]),
            *(f"{key[at]:%Y-%m-%d}" if key[at] else "" for at in ("recorded_at", "revoked_at")),
        ]
        for key in keys
    )
    print_table(["Id", "Name", "Role", "Products", "Created", "Revoked"], rows)


@commands.command()
def revoke(key: Annotated[str, typer.Argument(help="Its id or its name.")]) -> None:
    """Stop a key from working, on every worker."""
    from counterlend.keys.store import revoke_key

    workspace = Workspace()
    typer.echo(f"Key {revoke_key(workspace.database, workspace.actor, key)} is revoked.")
