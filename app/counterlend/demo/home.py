"""The demo's own home folder, which no real service shares."""

import shutil
from collections.abc import Callable

import filelock

from counterlend.errors import ConflictError
from counterlend.settings import Settings

# Written first and last. Only a folder that has the first is ever emptied.
_STARTED, _READY = "demo.started", "demo.ready"


def demo_settings(real: Settings) -> Settings:
    """SQLite and the embedded registry in `<home>/demo`, whatever the environment names."""
    # After the printed `export` line, the home folder is the demo's already.
    return Settings(real.home if (real.home / _STARTED).exists() else real.in_home("demo"))


def build_once(settings: Settings, build: Callable[[], None]) -> None:
    """Leave a finished demo as it is, and start an interrupted one again."""
    home = settings.home
    with filelock.FileLock(home.with_name(f"{home.name}.lock")):
        if (home / _READY).exists():
            return
        if (home / _STARTED).exists():
            shutil.rmtree(home)
        elif home.exists() and any(home.iterdir()):
            raise ConflictError(
                f"{home} holds files that the demo did not make. Set COUNTERLEND_HOME elsewhere."
            )
        settings.in_home(_STARTED).touch()
        build()
        settings.in_home(_READY).touch()
