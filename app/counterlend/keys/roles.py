"""Who is calling, and what they may do."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from counterlend.errors import ForbiddenError


class Role(StrEnum):
    ORIGINATION = "origination"
    UNDERWRITER = "underwriter"
    ANALYST = "analyst"
    ADMIN = "admin"
    METRICS = "metrics"  # for Prometheus, which needs the business figures and no decision


@dataclass(frozen=True, slots=True)
class Caller:
    key_id: str
    name: str
    role: Role
    products: frozenset[str] | None = None  # None allows all

    @property
    def sees_holdout(self) -> bool:
        """Staff who know that a loan is a test treat it differently, so few are told."""
        return self.role in (Role.ANALYST, Role.ADMIN)

    @property
    def signature(self) -> str:
        """How the action log names it."""
        return f"key {self.key_id} ({self.name})"

    def may(self, roles: Collection[Role]) -> bool:
        return self.role in roles or self.role is Role.ADMIN

    def require(self, roles: Collection[Role]) -> None:
        if not self.may(roles):
            allowed = " or ".join([*roles, Role.ADMIN])
            raise ForbiddenError(f"This needs a key with the role {allowed}, not {self.role}.")

    def may_use(self, product: str) -> bool:
        return self.products is None or product in self.products

    def require_product(self, product: str) -> None:
        if not self.may_use(product):
            raise ForbiddenError("This key is limited to other products.")
