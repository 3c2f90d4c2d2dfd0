"""The absolute paths at which the embedded MLflow registry expects its artifacts."""

import sqlite3
from pathlib import Path

from counterlend.backups.sqlite_files import opened

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def relocate(registry: Path, artifacts: Path) -> None:
    """Point everything that lay in the old artifacts folder at this one."""
    with opened(registry) as connection:
        for old in _roots(connection):
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": artifacts.as_uri()},
                )


def versions_without_files(registry: Path, artifacts: Path) -> list[str]:
    """The model versions whose files are not in this folder, and so in no backup of it."""
    with opened(registry) as connection:
        roots = [f"{root}/" for root in _roots(connection)]
        versions = connection.execute(
            "SELECT name, version, coalesce(storage_location, source) FROM model_versions "
            "WHERE current_stage != 'Deleted_Internal' ORDER BY name, version"
        ).fetchall()
    return [
        f"{name} version {version}"
        for name, version, location in versions
        if not any(
            location.startswith(root) and (artifacts / location.removeprefix(root)).exists()
            for root in roots
        )
    ]


def _roots(connection: sqlite3.Connection) -> list[str]:
    """Read from the registry, since its home folder may have been moved by hand."""
    rows = connection.execute(
        "SELECT DISTINCT artifact_location FROM experiments "
        "WHERE name LIKE 'counterlend-%' AND artifact_location LIKE 'file:%'"
    )
    return [root for (root,) in rows]
