"""Back up the SQLite database, the embedded registry and its artifacts, while they are in use."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from counterlend.backups.archive import ARTIFACTS, DATABASE, REGISTRY, pack
from counterlend.backups.registry_paths import versions_without_files
from counterlend.backups.sqlite_files import file_of, opened, snapshot
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.console_tables import sessions
from counterlend.disk import written_whole
from counterlend.errors import ConflictError, NotFoundError, UnavailableError
from counterlend.settings import Settings


@dataclass(frozen=True, slots=True)
class Backup:
    file: str
    taken_at: datetime
    size_bytes: int
    decisions: int
    has_registry: bool
    warnings: list[str]


def back_up(settings: Settings, actor: Actor, file: Path) -> Backup:
    """`file` appears only once it is whole and on the disk."""
    file = file.absolute()
    # Not migrated first: a backup taken before an upgrade must hold the old schema.
    with contextlib.closing(Database(settings)) as database:
        source = file_of(database)
        if not source.is_file():
            raise NotFoundError(f"There is no database at {source}. Check COUNTERLEND_HOME.")
        if not file.parent.is_dir():
            raise NotFoundError(f"There is no folder {file.parent}.")
        _refuse_to_replace(file)
        with written_whole(file) as draft:
            folder, taken_at = draft.parent, actor.clock()
            # A version is written to the artifacts, then the registry, then the database. Copied
            # in the opposite order, each holds all that the one before it refers to.
            members = {DATABASE: snapshot(source, folder / DATABASE)}
            registry, warnings = _registry(settings, folder)
            with opened(members[DATABASE]) as copy:
                (decisions,) = copy.execute("SELECT count(*) FROM decisions").fetchone()
                # Whoever signs out later would be signed in again. Older schemas have no sessions.
                if copy.execute(f"PRAGMA table_info({sessions.name})").fetchall():
                    copy.execute("PRAGMA secure_delete = ON")
                    copy.execute(f"DELETE FROM {sessions.name}")
            pack(draft, members | registry, taken_at)
            _refuse_to_replace(file)
        try:
            with database.write() as connection:
                actor.record(connection, "backup taken", file=str(file), decisions=decisions)
        except UnavailableError as error:
            warnings.append(f"The backup is whole, but is not in the log of actions. {error}")
    return Backup(str(file), taken_at, file.stat().st_size, decisions, bool(registry), warnings)


def _refuse_to_replace(file: Path) -> None:
    if file.exists():
        raise ConflictError(f"{file} exists. Give the backup a new name.")


def _registry(settings: Settings, folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The registry's files by their names in the backup, and what is left out."""
    home = settings.home
    if settings.tracking_uri:
        return {}, ["The registry that MLFLOW_TRACKING_URI names is not in this backup."]
    if not (home / REGISTRY).is_file():
        return {}, []
    copy = snapshot(home / REGISTRY, folder / REGISTRY)
    artifacts = {
        path.relative_to(home).as_posix(): path
        for path in sorted((home / ARTIFACTS).rglob("*"))
        if path.is_file()
    }
    return {REGISTRY: copy, **artifacts}, [
        f"The registry's files for {version} are not in {home / ARTIFACTS}, so not in this backup."
        for version in versions_without_files(copy, home / ARTIFACTS)
    ]
