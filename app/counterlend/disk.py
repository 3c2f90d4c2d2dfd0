"""Files that are written whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield where to write a draft file or folder, which then takes the place of `path`.

    Only its owner may read it. Scratch files may be put beside the draft, and are removed.
    """
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".counterlend-") as folder:
        draft = Path(folder, "draft")
        yield draft
        seal(draft)
        draft.replace(path)
    sync(path.parent)


def seal(path: Path) -> None:
    """Close a file, or a folder and all in it, to everyone but its owner; and put it on disk."""
    for each in (*path.rglob("*"), path):
        each.chmod(0o700 if each.is_dir() else 0o600)
        sync(each)


def sync(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
