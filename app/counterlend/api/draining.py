"""How the supervisor tells all of its workers at once that the server is stopping."""

import os
from pathlib import Path

_VARIABLE = "COUNTERLEND_DRAINING_FILE"


def prepare_to_drain(folder: Path) -> None:
    """Call before the workers start, with a folder that is this server's alone."""
    os.environ[_VARIABLE] = str(folder / "draining")


def start_draining() -> None:
    Path(os.environ[_VARIABLE]).touch()


def is_draining() -> bool:
    return _VARIABLE in os.environ and Path(os.environ[_VARIABLE]).exists()
