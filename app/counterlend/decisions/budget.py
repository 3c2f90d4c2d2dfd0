"""The holdout's monthly budget, which each worker spends from a small lease.

The holdout log is the truth about what is spent. A lease is granted under the product's row lock
from what is neither spent nor leased, and the statement that logs a draw also debits its lease,
which cannot go below zero. So no crash, race or wrong clock can overspend.
"""

import asyncio
import contextlib
import math
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal, Self

import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.database.decision_tables import budget_leases, holdout_draws
from counterlend.database.statements import insert_into, shared_time
from counterlend.errors import UnavailableError
from counterlend_models.product import Product

_SPENDABLE_FOR = timedelta(seconds=15)
_TAKEN_BACK_AFTER = timedelta(seconds=30)
_ASK_AGAIN_AFTER = timedelta(seconds=1)
_PER_UNIT = {"cents": 100, "loans": 1}
_SHARES = 32  # a lease is what is needed now, plus this fraction of what is free


def cents(amount: float) -> int:
    """Rounded up, but not for the noise in a float."""
    return math.ceil(amount * 100 - 5e-5)


@dataclass(frozen=True, slots=True)
class Budget:
    product: str
    month: date  # its first day, in UTC
    unit: Literal["cents", "loans"]
    limit: int

    @classmethod
    def of(cls, product: Product, now: datetime) -> Self | None:
        holdout, month = product.holdout, now.astimezone(UTC).date().replace(day=1)
        if holdout.monthly_budget is not None:
            return cls(product.name, month, "cents", round(holdout.monthly_budget * 100))
        if holdout.monthly_count is not None:
            return cls(product.name, month, "loans", holdout.monthly_count)
        return None

    @property
    def allowed(self) -> float:
        """The limit, in money or in loans."""
        return self.limit / _PER_UNIT[self.unit]

    def spent_so_far(self, connection: sa.Connection) -> float:
        """In money or in loans."""
        return int(connection.scalar(sa.select(self.spent())) or 0) / _PER_UNIT[self.unit]

    def cost(self, amount: float | None) -> int:
        return 1 if self.unit == "loans" else cents(amount or 0)

    def spent(self) -> sa.ScalarSelect[int]:
        start = datetime(self.month.year, self.month.month, 1, tzinfo=UTC)
        total = sa.func.count if self.unit == "loans" else sa.func.sum
        return (
            sa.select(sa.func.coalesce(total(holdout_draws.c.charged_cents), 0))
            .where(holdout_draws.c.product == self.product, holdout_draws.c.recorded_at >= start)
            .where(holdout_draws.c.recorded_at < start + relativedelta(months=1))
            .scalar_subquery()
        )


@dataclass(slots=True)
class BudgetLease:
    id: str
    budget: Budget
    remaining: int = 0
    unsaved: int = 0  # spent by the group of decisions in hand
    granted_at: datetime | None = None
    most: int = 0  # the largest cost that could have been granted then

    def covers(self, cost: int, now: datetime) -> bool | None:
        """None when only the database can say."""
        if self.granted_at is None or now - self.granted_at > _SPENDABLE_FOR:
            return None
        if cost <= self.remaining:
            return True
        return False if cost > self.most and now - self.granted_at < _ASK_AGAIN_AFTER else None

    def spend(self, cost: int) -> None:
        self.remaining -= cost
        self.unsaved += cost


class Purse:
    """One worker's leases."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._holder = uuid.uuid4().hex
        self._leases: dict[str, BudgetLease] = {}
        self._ids: set[str] = set()

    def lease(self, product: Product, now: datetime) -> BudgetLease | None:
        """The lease to spend one group of decisions from, or None when there is no limit."""
        budget = Budget.of(product, now)
        if budget is None:
            return None
        lease = self._leases.get(product.name)
        if lease is None or lease.budget != budget:
            name = f"{self._holder} {budget.product} {budget.month} {budget.unit}"
            lease = self._leases[product.name] = BudgetLease(name, budget)
            self._ids.add(name)
        lease.unsaved = 0
        return lease

    async def renew(self, lease: BudgetLease, cost: int, now: datetime) -> bool:
        """Return the lease and take another. Says whether it covers `cost`."""
        granted, free = await asyncio.to_thread(self._grant, lease, cost)
        lease.remaining, lease.most = granted - lease.unsaved, free - lease.unsaved
        lease.granted_at = now
        return cost <= lease.remaining

    def forget(self) -> None:
        """After a failed or partial insert, ask the database before spending again."""
        self._leases.clear()

    def hand_back(self) -> None:
        if self._ids:
            ours = sa.update(budget_leases).where(budget_leases.c.id.in_(self._ids))
            # With the database down, they are taken back when they expire.
            with contextlib.suppress(UnavailableError), self._database.write() as connection:
                connection.execute(ours.values(remaining=0))

    def _grant(self, lease: BudgetLease, cost: int) -> tuple[int, int]:
        """What is granted, and what was free."""
        budget, rows = lease.budget, budget_leases.c
        key = {"product": budget.product, "month": budget.month, "unit": budget.unit}
        same_budget = sa.and_(*(rows[name] == value for name, value in key.items()))
        leased = sa.select(sa.func.coalesce(sa.func.sum(rows.remaining), 0)).where(same_budget)
        with self._database.write() as connection:
            product = sa.select(products.c.name).where(products.c.name == budget.product)
            connection.execute(product.with_for_update(key_share=True))
            # One clock for all servers, or a fast one would take back leases that are in use.
            now = shared_time(connection)
            # Emptying a lease waits for any insert that is debiting it, so the sums include that.
            returned = (rows.id == lease.id) | ((rows.expires_at < now) & (rows.remaining > 0))
            empty = sa.update(budget_leases).where(same_budget, returned).values(remaining=0)
            connection.execute(empty)
            # One statement, so that a draw is seen as spent or as leased, and never as neither.
            taken = connection.scalar(sa.select(budget.spent() + leased.scalar_subquery()))
            free = max(0, budget.limit - int(taken or 0))
            needed = lease.unsaved + (cost if lease.unsaved + cost <= free else 0)
            granted = min(free, needed + free // _SHARES)
            terms = {"remaining": granted, "expires_at": now + _TAKEN_BACK_AFTER}
            new = insert_into(connection, budget_leases).values(id=lease.id, **key, **terms)
            connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=terms))
        return granted, free
