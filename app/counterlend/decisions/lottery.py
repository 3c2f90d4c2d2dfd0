"""Each applicant's part in the holdout: their ticket, the budget, and then the draw."""

from datetime import datetime
from typing import NamedTuple, Protocol

from dateutil.relativedelta import relativedelta

from counterlend.decisions.budget import Purse, cents
from counterlend.decisions.cases import Case
from counterlend.releases.catalogue import Live
from counterlend_models.holdout.draws import is_drawn


class Draw(NamedTuple):
    probability: float = 0.0
    drawn: bool = False
    ticket: int | None = None
    charged_cents: int | None = None
    lease_id: str | None = None
    debit: int = 0


NO_DRAW = Draw()


class Drum(Protocol):
    """Where draws come from: the lottery, or for a replay, the record."""

    async def enter(
        self, case: Case, *, epsilon: float, amount: float | None, approved: bool
    ) -> Draw: ...


class Lottery:
    """Serves one group of decisions for one product."""

    def __init__(self, live: Live, purse: Purse, secret: bytes, now: datetime) -> None:
        product = live.release.product
        self._purse, self._secret, self._now = purse, secret, now
        self._horizon_months = product.outcome.horizon_months
        self._offer_days = product.holdout.offer_days
        self._is_open = product.holdout.is_on and not live.paused
        self._lease = purse.lease(product, now) if self._is_open else None

    async def enter(
        self, case: Case, *, epsilon: float, amount: float | None, approved: bool
    ) -> Draw:
        """For an applicant who passes the rules and the caps. `approved` is the policy's view."""
        if case.earlier and any(one.ticket for one in case.earlier):
            return await self._keep_first_draw(case, amount, approved)
        ticket = self._ticket_due(case)
        if not (self._is_open and epsilon and ticket and case.token):
            return NO_DRAW
        # Settled before the hash is looked at. Asking only of winners would log a probability
        # for losers that never applied to them.
        if not await self._fits(amount):
            return NO_DRAW
        drawn = is_drawn(
            secret=self._secret, applicant_token=case.token, ticket=ticket, probability=epsilon
        )
        draw = Draw(epsilon, drawn, ticket)
        return self._charged(draw, amount) if drawn and not approved else draw

    async def _keep_first_draw(self, case: Case, amount: float | None, approved: bool) -> Draw:
        first = next(one for one in case.earlier if one.ticket)
        if (self._now - first.recorded_at).days >= self._offer_days:
            return NO_DRAW
        if first.amount is not None and (amount is None or amount > first.amount):
            return NO_DRAW
        kept = Draw(first.probability, first.drawn)
        paid_for = any(one.probability and one.policy_decision != "approve" for one in case.earlier)
        if approved or paid_for:
            return kept
        # The first amount, because a later revision may go back up to it at no further charge.
        if not (self._is_open and await self._fits(first.amount)):
            return NO_DRAW
        return self._charged(kept, first.amount) if first.drawn else kept

    def _ticket_due(self, case: Case) -> int | None:
        if case.last_ticket is None:
            return 1
        number, used_at = case.last_ticket
        due = used_at + relativedelta(months=self._horizon_months)
        return number + 1 if self._now >= due else None

    async def _fits(self, amount: float | None) -> bool:
        if self._lease is None:
            return True
        if amount is None and self._lease.budget.unit == "cents":
            return False
        cost = self._lease.budget.cost(amount)
        covered = self._lease.covers(cost, self._now)
        return await self._purse.renew(self._lease, cost, self._now) if covered is None else covered

    def _charged(self, draw: Draw, amount: float | None) -> Draw:
        # Logged with no budget too, so that one set later in the month counts it.
        draw = draw._replace(charged_cents=cents(amount or 0))
        if self._lease is None:
            return draw
        cost = self._lease.budget.cost(amount)
        self._lease.spend(cost)
        return draw._replace(lease_id=self._lease.id, debit=cost)
