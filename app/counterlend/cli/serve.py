"""The `serve` command."""

from typing import Annotated

import typer

from counterlend.settings import Settings

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="0.0.0.0 accepts calls from other machines.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 picks a free one.")]
Workers = Annotated[int, typer.Option(min=1, max=256, help="About one for each core.")]


@commands.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, workers: Workers = 1) -> None:
    """Migrate the database, then serve every live product."""
    from counterlend.server import supervisor

    with supervisor.listen(host, port) as listener:
        supervisor.serve(Settings.from_environment(), listener, workers)
