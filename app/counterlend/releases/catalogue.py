"""A worker's copy of what is live."""

from dataclasses import dataclass

import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.errors import NoLiveModelError
from counterlend.logs import log
from counterlend.releases.release import Archive, Release
from counterlend_models.errors import ModelError


@dataclass(frozen=True, slots=True)
class Live:
    release: Release
    paused: bool


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.archive = Archive(database)
        self.live: dict[str, Live] = {}

    def get(self, product: str) -> Live:
        try:
            return self.live[product]
        except KeyError:
            raise NoLiveModelError(product) from None

    def refresh(self) -> None:
        """Load and warm any new release, and only then put it in service."""
        with self._database.read() as connection:
            query = sa.select(products).where(products.c.live_release_id.is_not(None))
            rows = connection.execute(query).all()
        live = {}
        for row in rows:
            release = self.live[row.name].release if row.name in self.live else None
            if release is None or release.id != row.live_release_id:
                release = self._warmed(row.live_release_id) or release
            if release is not None:
                live[row.name] = Live(release, row.paused)
        self.live = live

    def _warmed(self, release_id: int) -> Release | None:
        try:
            release = self.archive.get(release_id)
            release.bundle.self_test()  # also compiles the kernels
        except ModelError as error:
            # One damaged bundle must not stop the other products, or a pause, from being read.
            log.error("release cannot be loaded", release_id=release_id, cause=str(error))
            return None
        _ = release.schema
        return release
