"""The `report fairness` command."""

import typer

commands = typer.Typer()
