"""The `demo` command."""

import typer

from counterlend.cli.serve import Port
from counterlend.cli.terminal import progress
from counterlend.cli.workspace import Workspace
from counterlend.keys.roles import Role
from counterlend.settings import Settings

commands = typer.Typer()

_HOST = "127.0.0.1"


@commands.command()
def demo(port: Port = 8000) -> None:
    """Serve a simulated lender with two years of history, apart from any real data."""
    from counterlend.console.sessions import create_link
    from counterlend.demo.home import build_once, demo_settings
    from counterlend.demo.tour import tour
    from counterlend.keys.store import create_key
    from counterlend.server import supervisor

    real = Settings.from_environment()
    workspace = Workspace(demo_settings(real))
    settings, now = workspace.settings, workspace.clock()

    def build() -> None:
        with progress() as step:
            step("Simulating a lender")
            from counterlend.demo import lender, showcase

            lender.build(settings, now, step)
            showcase.prepare(workspace.database, workspace.registry, workspace.clock, step)

    # Listening comes first, so that a port in use costs no waiting.
    with supervisor.listen(_HOST, port) as listener:
        build_once(settings, build)
        key = create_key(workspace.database, workspace.actor, Role.ADMIN, name="demo")
        link = create_link(workspace.database, workspace.clock, key)
        workspace.database.close()
        url = f"http://{_HOST}:{listener.getsockname()[1]}"
        typer.echo(tour(url=url, key=key, link=link, demo=settings, real=real, today=now.date()))
        supervisor.serve(settings, listener, workers=1)
