"""One worker's parts, wired together, and the loop that keeps them current."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from counterlend.api.metrics import Metrics
from counterlend.clock import Clock
from counterlend.counterfactuals.asking import Adviser
from counterlend.database.batching import DEADLINE_SECONDS
from counterlend.database.connection import Database, DatabaseUnavailableError
from counterlend.decisions.desk import Desk
from counterlend.errors import UnauthenticatedError, UnavailableError
from counterlend.keys.roles import Caller
from counterlend.keys.store import digest, load_callers
from counterlend.logs import log
from counterlend.releases.catalogue import Catalogue

_REFRESH_SECONDS = 1.0
_MIN_REFRESH_SECONDS = 0.05
_READY_FOR_SECONDS = 5.0


class Service:
    def __init__(self, database: Database, clock: Clock) -> None:
        self.database, self.clock = database, clock
        self.catalogue = Catalogue(database)
        self.metrics = Metrics(database, self.catalogue, clock)
        self.desk = Desk(database, self.catalogue, clock, self.metrics.count_decisions)
        self.adviser = Adviser(database, self.catalogue, clock)
        self._callers: dict[bytes, Caller] = {}
        self._refreshed_at: float | None = None
        self._hurry = asyncio.Event()
        self._next_refresh = asyncio.Event()
        self._refresh()

    @property
    def is_ready(self) -> bool:
        at = self._refreshed_at
        return at is not None and time.monotonic() - at < _READY_FOR_SECONDS

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        refresher = asyncio.create_task(self._keep_current())
        try:
            yield
        finally:
            # It waits for its thread, which may still hold a connection.
            refresher.cancel()
            await asyncio.wait([refresher])
            await self.desk.close()
            await self.adviser.close()
            self.database.close()

    async def authenticate(self, authorization: bytes) -> Caller:
        scheme, _, key = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthenticatedError
        hashed = digest(key.strip())
        if hashed not in self._callers:
            await self.catch_up()
        try:
            return self._callers[hashed]
        except KeyError:
            raise UnauthenticatedError from None

    async def learn_of(self, product: str) -> None:
        if product not in self.catalogue.live:
            await self.catch_up()

    async def catch_up(self) -> None:
        """Wait for a fresh look at the database, so that a new key or product works at once."""
        self._hurry.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE_SECONDS):
                await self._next_refresh.wait()
                if self.is_ready:
                    return
        raise DatabaseUnavailableError("keys and releases cannot be read")

    async def _keep_current(self) -> None:
        with ThreadPoolExecutor(1, "refresh") as thread:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._hurry.wait(), _REFRESH_SECONDS)
                self._hurry.clear()
                done, self._next_refresh = self._next_refresh, asyncio.Event()
                try:
                    await asyncio.wrap_future(thread.submit(self._refresh))
                except UnavailableError as error:
                    if self._refreshed_at is not None:
                        log.error("database lost", cause=str(error))
                    self._refreshed_at = None
                except Exception:
                    log.exception("refresh failed")
                done.set()
                await asyncio.sleep(_MIN_REFRESH_SECONDS)

    def _refresh(self) -> None:
        with self.database.read() as connection:
            self._callers = load_callers(connection)
        self.catalogue.refresh()
        self.metrics.show_live_versions()
        if self._refreshed_at is None:
            log.info("database reached", products=sorted(self.catalogue.live))
        self._refreshed_at = time.monotonic()
