"""Commands that back up, restore and move the service's state."""

from pathlib import Path
from typing import Annotated

import typer

from counterlend.cli.terminal import AsJson, note, print_json, print_table, progress
from counterlend.cli.workspace import Workspace
from counterlend_models.wording import counted

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", help="A new file to write.")],
    as_json: AsJson = False,
) -> None:
    """Save the SQLite database and the embedded registry, also while serving."""
    from counterlend.backups.taking import back_up

    workspace = Workspace()
    with progress() as step:
        step("Copying, checking and compressing")
        taken = back_up(workspace.settings, workspace.actor, file)
    for warning in taken.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print_json(taken)
        return
    typer.echo(
        f"Saved {_contents(taken.decisions, taken.has_registry)} to {taken.file} "
        f"({taken.size_bytes / 1e6:,.1f} MB).\n"
        "It holds applicants' data and the service's secrets, and is not encrypted."
    )


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", help="As `backup` wrote it.")],
    as_json: AsJson = False,
) -> None:
    """Unpack a backup into a home folder that holds no data."""
    from counterlend.backups import restoring

    workspace = Workspace()
    with progress() as step:
        step("Unpacking and checking")
        restored = restoring.restore(workspace.settings, workspace.actor, file)
    if as_json:
        print_json(restored)
        return
    typer.echo(
        f"Restored {_contents(restored.decisions, restored.has_registry)} to {restored.home}, "
        f"as of {restored.taken_at:%Y-%m-%d %H:%M:%S} UTC.\n"
        "Before serving, repeat the erasures, key revocations and releases made since."
    )
    for name in restored.paused:
        typer.echo(
            f"The holdout of {name} is paused, as its budget lacks what was lent since the backup. "
            f"To restart it: counterlend holdout resume {name}"
        )


@commands.command()
def move_to_postgresql(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="The home folder's database unless given."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Move the SQLite database to the empty one that COUNTERLEND_DATABASE_URL names."""
    from counterlend.backups import archive, moving

    workspace = Workspace()
    file = source or workspace.settings.home / archive.DATABASE
    with progress() as step:
        moved = moving.move_to_postgresql(file, workspace.settings, workspace.actor, step)
    if as_json:
        print_json(moved)
        return
    print_table(["Table", "Rows"], ([name, f"{rows:,}"] for name, rows in moved.rows.items()))
    typer.echo(
        "Every row was read back and is equal. Keep COUNTERLEND_DATABASE_URL set from now on.\n"
        f"The old file is now {moved.retired_as}. Erasure does not reach it: delete it once "
        "PostgreSQL has a backup."
    )


def _contents(decisions: int, has_registry: bool) -> str:
    database = f"the database ({counted(decisions, 'decision')})"
    return f"{database} and the registry" if has_registry else database
