"""The real `demo` command, on a shorter history than it would write."""

import shutil
from unittest import mock

from counterlend.cli.workspace import Workspace
from counterlend.demo import lender, showcase
from counterlend.demo.home import build_once, demo_settings
from counterlend.settings import Settings
from tests.support.processes import PROGRAMS, Daemon, environment, free_port

PER_MONTH = 250
# Each demo draws with a new secret. At 5%, a history this short often has too few holdout loans.
_PRODUCT_FILE = lender.PRODUCT_FILE.replace("epsilon = 0.05", "epsilon = 0.15")


def build_demo(folder):
    """Return its home folder. A second caller waits for the first."""
    workspace = Workspace(demo_settings(Settings(folder)))

    def build():
        with mock.patch.object(lender, "PRODUCT_FILE", _PRODUCT_FILE):
            lender.build(workspace.settings, workspace.clock(), str, per_month=PER_MONTH)
        showcase.prepare(workspace.database, workspace.registry, workspace.clock, str)
        workspace.database.close()

    build_once(workspace.settings, build)
    return workspace.settings.home


def demo_server(real, built):
    """The command finds a copy of a finished demo, and builds nothing."""
    shutil.copytree(built, demo_settings(real).home)
    port = free_port()
    return Daemon(
        [PROGRAMS / "counterlend", "demo", "--port", port],
        port=port,
        ready_path="/ready",
        log=real.home.parent / "demo.log",
        env=environment(real),
    )
