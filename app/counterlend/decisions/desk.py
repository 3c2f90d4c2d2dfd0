"""Decide applications. No answer leaves before its commit."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter

from counterlend.clock import Clock
from counterlend.database.appends import RolledBackError, make_appender
from counterlend.database.batching import Batcher, Waiting
from counterlend.database.connection import Database
from counterlend.database.secrets import load_secret
from counterlend.decisions.application import Application, Identities
from counterlend.decisions.budget import Purse
from counterlend.decisions.cases import Case, read_histories
from counterlend.decisions.judging import check, judge
from counterlend.decisions.lottery import Lottery
from counterlend.decisions.records import Decision, LoggedDraw
from counterlend.errors import ForbiddenError
from counterlend.keys.roles import Caller, Role
from counterlend.releases.catalogue import Catalogue, Live

type Pending = Waiting[Case, Decision]


class Desk:
    """One per worker. Scores and stores its concurrent applications together."""

    def __init__(
        self,
        database: Database,
        catalogue: Catalogue,
        clock: Clock,
        on_stored: Callable[[Sequence[Decision]], None] = lambda _: None,
    ) -> None:
        self._database, self._catalogue, self._clock = database, catalogue, clock
        self._on_stored = on_stored
        self.identities = Identities.load(database)
        self._draw_secret = load_secret(database, "draws")
        self._purse = Purse(database)
        self._appender = make_appender(database)
        self._stored = Batcher(self._decide_and_store)
        self._dry = Batcher(self._decide_only)

    def decide(self, application: Application, caller: Caller) -> asyncio.Future[Decision]:
        """A repeat gets the row that was stored first, which may not be the one just computed."""
        product = application.product
        caller.require_product(product)
        if caller.role is Role.ANALYST and not application.dry_run:
            raise ForbiddenError('An analyst key may only ask for a dry run: "dry_run": true.')
        self._catalogue.get(product)
        case = Case.of(application, caller.key_id, self.identities)
        return (self._dry if application.dry_run else self._stored).submit(case)

    def require_room(self) -> None:
        self._stored.require_room()

    async def close(self) -> None:
        await self._stored.drain()
        await self._appender.close()
        await asyncio.to_thread(self._purse.hand_back)

    async def _decide_only(self, group: list[Pending]) -> None:
        live, now = self._catalogue.live, self._clock()
        for one in group:
            check(one.item, live[one.item.application.product].release)
        # With the lottery closed, a dry run cannot touch the purse that real decisions share.
        closed = {name: Live(state.release, paused=True) for name, state in live.items()}
        decided, _ = await self._judge([one for one in group if not one.item.fault], closed, now)
        for one, decision in decided:
            one.settle(decision)
        for one in group:
            if one.item.fault:
                one.settle(one.item.fault)

    async def _decide_and_store(self, group: list[Pending]) -> None:
        live = self._catalogue.live
        fresh = await self._settle_from_history(group, live)
        if not fresh:
            return
        try:
            decided, draws = await self._judge(_one_each(fresh), live, self._clock())
            rows = sorted((row for _, row in decided), key=attrgetter("product", "id"))
            stored = await self._appender.append_decisions(rows, draws) if rows else set()
        except RolledBackError:
            self._purse.forget()
            return
        except BaseException:
            self._purse.forget()
            raise
        if any(draw.debit and draw.decision_id not in stored for draw in draws):
            self._purse.forget()
        for one, decision in decided:
            if decision.id in stored:
                one.settle(decision)
        # Queued behind the replies, which need not wait for it.
        asyncio.get_running_loop().call_soon(self._on_stored, [r for r in rows if r.id in stored])
        # The rest met a unique index or a twin in this group. They go round again, better informed.
        for one in fresh:
            one.item.needs_history = True

    async def _settle_from_history(
        self, group: list[Pending], live: dict[str, Live]
    ) -> list[Pending]:
        """Answer repeats, conflicts and faults, and return the rest."""
        for one in group:
            if one.item.fault is None:
                check(one.item, live[one.item.application.product].release)
        # A faulty request may be a repeat of one that an earlier schema accepted.
        doubtful = [one for one in group if one.item.needs_history or one.item.fault]
        if not doubtful:
            return group
        await asyncio.to_thread(read_histories, self._database, [one.item for one in doubtful])
        for one in doubtful:
            if (answer := one.item.prior_answer()) is not None:
                one.settle(answer)
        return [one for one in group if not one.future.done()]

    async def _judge(
        self, group: list[Pending], live: dict[str, Live], now: datetime
    ) -> tuple[list[tuple[Pending, Decision]], list[LoggedDraw]]:
        by_product = defaultdict(list)
        for one in group:
            by_product[one.item.application.product].append(one)
        decided, draws = [], []
        for name, pending in by_product.items():
            lottery = Lottery(live[name], self._purse, self._draw_secret, now)
            cases = [one.item for one in pending]
            rows, logged = await judge(cases, live[name].release, lottery, now)
            decided += [(one, row) for one, row in zip(pending, rows, strict=True) if row]
            draws += logged
        return decided, draws


def _one_each(group: list[Pending]) -> list[Pending]:
    """The first of each application, since a later revision depends on the one before."""
    first: dict[bytes, Pending] = {}
    for one in group:
        first.setdefault(one.item.key, one)
    return list(first.values())
