"""Restore a backup into a home folder that holds no data."""

import contextlib
import shutil
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from counterlend.backups.archive import ARTIFACTS, DATABASE, REGISTRY, Manifest, unpack
from counterlend.backups.registry_paths import relocate
from counterlend.backups.sqlite_files import check, file_of, opened
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.database.decision_tables import decisions
from counterlend.database.migrate import migrate
from counterlend.disk import seal, sync
from counterlend.errors import ConflictError, InvalidInputError, NotFoundError
from counterlend.releases.changes import set_paused
from counterlend.releases.release import live_release
from counterlend.settings import Settings


@dataclass(frozen=True, slots=True)
class Restored:
    home: str
    taken_at: datetime
    decisions: int
    has_registry: bool
    paused: list[str]  # the products whose holdout the restore paused


def restore(settings: Settings, actor: Actor, file: Path) -> Restored:
    """Everything is unpacked, checked and upgraded aside, and only then moved into place."""
    if file.is_dir():
        raise InvalidInputError(f"{file} is a folder. Give the zip file that `backup` wrote.")
    if not file.is_file():
        raise NotFoundError(f"There is no file {file}.")
    with contextlib.closing(Database(settings)) as database:
        # The database goes last, so that a restore which is cut short never looks whole.
        places = {
            ARTIFACTS: settings.in_home(ARTIFACTS),
            REGISTRY: settings.in_home(REGISTRY),
            DATABASE: file_of(database),
        }
        _refuse_to_replace(places)
        with tempfile.TemporaryDirectory(prefix=".restore-", dir=settings.home) as name:
            folder = Path(name)
            manifest = unpack(file, folder)
            if has_registry := REGISTRY in manifest.files:
                check(folder / REGISTRY)
                relocate(folder / REGISTRY, places[ARTIFACTS])
            count, paused = _prepare_database(folder, actor, manifest)
            seal(folder)
            # A server or command that starts now waits here before it would create a database.
            with database.exclusive():
                _refuse_to_replace(places)
                for member, place in places.items():
                    if (folder / member).exists():
                        shutil.move(folder / member, place)
                        sync(place)
                        sync(place.parent)
    return Restored(str(settings.home), manifest.taken_at, count, has_registry, paused)


def _refuse_to_replace(places: dict[str, Path]) -> None:
    for place in places.values():
        # SQLite would play a stray log into the restored file.
        for path in (Path(f"{place}{suffix}") for suffix in ("", "-wal", "-journal")):
            if path.exists():
                raise ConflictError(
                    f"{path} exists, and a restore replaces nothing. Set COUNTERLEND_HOME to a "
                    "new folder, or stop the service and move the old data aside."
                )


def _prepare_database(folder: Path, actor: Actor, manifest: Manifest) -> tuple[int, list[str]]:
    check(folder / DATABASE)
    with opened(folder / DATABASE) as copy:
        # A snapshot has the rollback journal, under which every reader would hold up decisions.
        copy.execute("PRAGMA journal_mode = WAL")
    with contextlib.closing(Database(Settings(folder))) as database:
        migrate(database)
        paused = _pause_holdouts(database, actor)
        with database.write() as connection:
            actor.record(connection, "backup restored", taken_at=manifest.taken_at.isoformat())
            count = connection.execute(sa.select(sa.func.count(decisions.c.id))).scalar_one()
    return count, paused


def _pause_holdouts(database: Database, actor: Actor) -> list[str]:
    """The backup knows neither what was lent since, nor of a pause since."""
    running = products.c.live_release_id.is_not(None) & ~products.c.paused
    with database.read() as connection:
        names = connection.scalars(sa.select(products.c.name).where(running)).all()
        drawing = [name for name in names if live_release(connection, name).product.holdout.is_on]
    for name in drawing:
        set_paused(database, actor, name, paused=True)
    return drawing
