"""Whose records are meant: an applicant's, or one application's."""

from collections.abc import Sequence
from typing import Self

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterlend.database.control_tables import products
from counterlend.database.decision_tables import counterfactuals, decisions
from counterlend.decisions.application import Identifier, Identities
from counterlend.errors import NotFoundError
from counterlend.keys.roles import Caller
from counterlend_models.product import ProductName


class Subject(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    product: ProductName | None = Field(default=None, description="By default, every product.")
    applicant_id: Identifier | None = None
    application_id: Identifier | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.applicant_id is None) == (self.application_id is None):
            raise ValueError("Give either an applicant or an application.")
        if self.application_id is not None and self.product is None:
            raise ValueError("An application's id is its product's own, so give the product too.")
        return self

    def hashes(self, names: Sequence[str], identities: Identities) -> dict[str, bytes]:
        """The applicant's token, or the application's key, in each product."""
        hashed = identities.applicant if self.applicant_id else identities.application
        return {
            name: hashed(name, self.applicant_id or self.application_id or "") for name in names
        }


def product_names(
    connection: sa.Connection, product: str | None, caller: Caller | None = None
) -> list[str]:
    if caller and product:
        caller.require_product(product)
    names = connection.scalars(sa.select(products.c.name).order_by(products.c.name))
    chosen = [n for n in names if product in (None, n) and (caller is None or caller.may_use(n))]
    if product and not chosen:
        raise NotFoundError(f"There is no product called {product!r}.")
    return chosen


def applications_of(
    connection: sa.Connection, subject: Subject, identities: Identities, caller: Caller | None
) -> list[bytes]:
    """The keys of the subject's applications, oldest first."""
    hashes = subject.hashes(product_names(connection, subject.product, caller), identities)
    column = decisions.c.applicant_token if subject.applicant_id else decisions.c.application_key
    query = sa.select(decisions.c.application_key).where(column.in_(hashes.values()))
    keys: list[bytes] = list(dict.fromkeys(connection.scalars(query.order_by(decisions.c.id))))
    if not keys:
        raise NotFoundError("No decision is stored under that id.")
    return keys


def asked_about(keys: Sequence[bytes]) -> sa.ColumnElement[bool]:
    """The counterfactuals about these applications: by a decision's id, or by its very features."""
    theirs = decisions.c.application_key.in_(keys)
    return sa.or_(
        counterfactuals.c.decision_id.in_(sa.select(decisions.c.id).where(theirs)),
        sa.tuple_(counterfactuals.c.product, counterfactuals.c.features).in_(
            sa.select(decisions.c.product, decisions.c.features).where(theirs)
        ),
    )
