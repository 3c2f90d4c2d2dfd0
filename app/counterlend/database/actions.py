"""The log of administrative actions."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.control_tables import actions


@dataclass(frozen=True, slots=True)
class Actor:
    """Who is acting, and their clock."""

    name: str
    clock: Clock

    def record(
        self, connection: sa.Connection, action: str, product: str | None = None, **detail: Any
    ) -> None:
        """Log an action in the transaction that performs it."""
        connection.execute(
            sa.insert(actions).values(
                actor=self.name,
                action=action,
                product=product,
                detail=detail,
                recorded_at=self.clock(),
            )
        )


def list_actions(
    connection: sa.Connection, product: str | None, limit: int, only: Collection[str] = ()
) -> list[dict[str, Any]]:
    query = sa.select(actions).order_by(actions.c.id.desc()).limit(limit)
    if only:
        query = query.where(actions.c.action.in_(only))
    rows = connection.execute(query.where(actions.c.product == product) if product else query)
    return [row._asdict() for row in rows]
