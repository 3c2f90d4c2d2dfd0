"""The `report drift` command."""

import typer

commands = typer.Typer()
