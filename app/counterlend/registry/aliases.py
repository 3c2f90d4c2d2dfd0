"""Keep MLflow's `champion` alias and the live release in step.

The database says what is live. An alias that differs from the last one seen is a request, which
is judged once; otherwise the alias is set to the live version. The `challenger` alias names
the version to score in shadow.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.control_tables import products, releases
from counterlend.database.leases import Lease
from counterlend.errors import (
    ConfirmationNeededError,
    ConflictError,
    NotFoundError,
    ReleaseRefusedError,
    UnavailableError,
)
from counterlend.logs import log
from counterlend.registry.client import CHALLENGER, CHAMPION, GATE_TAG, Registry
from counterlend.releases.bundles import Sealed, find_bundle, store_bundle
from counterlend.releases.changes import ModelRequest, record_refusal, release_model
from counterlend.releases.gate import open_servable

_LEASE_SECONDS = 45


class _State(NamedTuple):
    live: int | None
    seen: int | None


class Aliases:
    def __init__(self, database: Database, registry: Registry, actor: Actor) -> None:
        self._database, self._registry, self._actor = database, registry, actor

    def watch_all(self) -> None:
        """One product's failure is raised only after the others have had their turn."""
        with self._database.read() as connection:
            names = connection.scalars(sa.select(products.c.name)).all()
        with contextlib.ExitStack() as each:
            for name in names:
                each.callback(self.watch, name)

    def watch(self, name: str) -> None:
        """Judge the alias if someone moved it, and leave it on the live version."""
        aliases = self._registry.aliases(name)
        if self._state(name) != (aliases.get(CHAMPION),) * 2:
            self._watch_champion(name)
        self._watch_challenger(name, aliases.get(CHALLENGER))

    def _watch_champion(self, name: str) -> None:
        with self._alone(name) as alone:
            if not alone:
                return
            # Read again: a command may have been moving the alias a moment ago.
            alias, state = self._registry.aliased(name, CHAMPION), self._state(name)
            if alias is not None and alias not in state:
                self._judge(name, alias, state.seen)
            self._follow_live(name, alias)

    def see_challenger(self, name: str) -> None:
        self._watch_challenger(name, self._registry.aliased(name, CHALLENGER))

    def publish(self, name: str) -> None:
        """Point the alias at the version that a command has just made live."""
        with self._alone(name) as alone:
            # Otherwise the watcher holds the lease, and does this on its next round.
            if alone:
                self._follow_live(name, self._registry.aliased(name, CHAMPION))

    def _judge(self, name: str, version: int, seen_before: int | None) -> None:
        # Seen first: a crash may then drop a request, but can never repeat one over a rollback.
        self._see(name, version)
        try:
            sealed = self.fetch(name, version)
            request = ModelRequest(name, version, sealed, reason="Alias moved", by_alias=True)
            release_model(self._database, self._actor, request)
            event, verdict = "released", "Released."
        except UnavailableError, ConflictError:
            if self._state(name).live != version:
                self._see(name, seen_before)
            raise
        except (ReleaseRefusedError, NotFoundError) as refusal:
            event, verdict = "release refused", str(refusal)
        except ConfirmationNeededError as waiting:
            event, verdict = "release awaits confirmation", str(waiting)
            with self._database.write() as connection:
                self._actor.record(connection, event, name, version=version)
        log.warning(event, product=name, version=version, verdict=verdict)
        self.tag(name, version, verdict)

    def tag(self, name: str, version: int, verdict: str) -> None:
        # The verdict is in the database too, and must stand whether or not the registry takes it.
        with contextlib.suppress(UnavailableError):
            self._registry.tag(name, version, GATE_TAG, verdict)

    def _watch_challenger(self, name: str, version: int | None) -> None:
        row = products.c.name == name
        with self._database.read() as connection:
            if connection.scalar(sa.select(products.c.challenger_seen).where(row)) == version:
                return
        sealed = None
        try:
            if version is not None:
                fetched = self.fetch(name, version)
                open_servable(name, fetched)
                sealed = fetched
        except (ReleaseRefusedError, NotFoundError) as refusal:
            log.warning("challenger refused", product=name, version=version, verdict=str(refusal))
            self.tag(name, version or 0, str(refusal))
        with self._database.write() as connection:
            accepted = version if sealed else None
            if sealed and version:
                store_bundle(connection, self._actor.clock, name, version, sealed)
            seen = (
                sa.update(products).where(row).values(challenger_seen=version, challenger=accepted)
            )
            connection.execute(seen)
            self._actor.record(connection, "challenger set", name, version=accepted)

    def fetch(self, name: str, version: int) -> Sealed:
        try:
            sealed = self._registry.download(name, version)
            with self._database.read() as connection:
                stored = find_bundle(connection, name, version)
            if stored is not None and stored.sha256 != sealed.sha256:
                raise ReleaseRefusedError("It is not the model that was trained as this version.")
        except ReleaseRefusedError as refusal:
            record_refusal(self._database, self._actor, name, version, str(refusal))
            raise
        return sealed

    def _follow_live(self, name: str, alias: int | None) -> None:
        live, seen = self._state(name)
        if live is None or live == alias == seen:
            return
        if alias not in (None, live, seen):
            self._see(name, alias)  # a command's release overtakes a move that was not yet judged
        if alias == live or self._registry.set_alias(name, CHAMPION, live):
            self._see(name, live)

    def _state(self, name: str) -> _State:
        query = (
            sa.select(releases.c.model_version, products.c.alias_seen)
            .outerjoin_from(products, releases, releases.c.id == products.c.live_release_id)
            .where(products.c.name == name)
        )
        with self._database.read() as connection:
            return _State(*connection.execute(query).one())

    def _see(self, name: str, version: int | None) -> None:
        with self._database.write() as connection:
            seen = sa.update(products).where(products.c.name == name).values(alias_seen=version)
            connection.execute(seen)

    @contextlib.contextmanager
    def _alone(self, name: str) -> Iterator[bool]:
        lease = Lease(self._database, self._actor.clock, f"alias {name}", seconds=_LEASE_SECONDS)
        try:
            # A release that lost a race is still unseen, so the next round judges it again.
            with contextlib.suppress(ConflictError):
                yield lease.acquire()
        finally:
            lease.release()
