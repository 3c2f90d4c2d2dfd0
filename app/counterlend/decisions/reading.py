"""Read stored decisions and the holdout log, as far as the caller's role allows."""

import uuid
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import Annotated, Any

import orjson
import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from counterlend.database.control_tables import products
from counterlend.database.decision_tables import IS_ADVERSE, decisions, holdout_draws
from counterlend.database.ids import first_id_at
from counterlend.database.statements import in_order_of_id
from counterlend.decisions.application import Identifier, Identities
from counterlend.decisions.records import SELECT_DECISIONS, Decision
from counterlend.errors import ErasedError, NotFoundError
from counterlend.keys.roles import Caller, Role
from counterlend.releases.release import Release
from counterlend_models.assessment import Verdict, assess
from counterlend_models.product import ProductName

MAX_PAGE = 1_000


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    product: ProductName | None = None
    since: AwareDatetime | None = None
    before: AwareDatetime | None = None
    cursor: Annotated[uuid.UUID | None, Field(description="The last page's `next_cursor`.")] = None
    limit: int = Field(default=100, ge=1, le=MAX_PAGE)


class DecisionQuery(PageQuery):
    application_id: Identifier | None = None
    applicant_id: Identifier | None = None
    decision: Verdict | None = None
    model_version: int | None = Field(default=None, ge=1, lt=2**31)


@dataclass(frozen=True, slots=True)
class Explanation:
    raw_score: float
    bias: float
    contributions: dict[str, float]


def get_decision(connection: sa.Connection, caller: Caller, decision_id: uuid.UUID) -> Decision:
    row = connection.execute(_one_decision(caller), {"id": str(decision_id)}).first()
    if row is None:
        raise NotFoundError("There is no such decision, or this key may not read it.")
    decision = Decision(*row)
    if decision.is_erased:
        raise ErasedError
    return decision


@lru_cache(1_000)
def _one_decision(caller: Caller) -> sa.Select[*tuple[Any, ...]]:
    # Building a statement takes longer than running it.
    query = SELECT_DECISIONS.where(decisions.c.id == sa.bindparam("id"), visible_to(caller.role))
    if caller.products is None:
        return query
    return query.where(decisions.c.product.in_(caller.products))


def explain(decision: Decision, release: Release) -> Explanation:
    """Exact Shapley values, from the stored inputs and the release that decided them."""
    model = release.bundle.model
    columns = release.schema.columns([orjson.loads(decision.features or "{}")])
    matrix = assess(release.product, model, columns).matrix
    shares = model.forest.contributions(matrix)[0].tolist()
    return Explanation(
        raw_score=float(model.forest.margins(matrix)[0]),
        bias=model.forest.bias,
        contributions=dict(zip(model.encoder.names, shares, strict=True)),
    )


def list_decisions(
    connection: sa.Connection,
    caller: Caller,
    query: DecisionQuery,
    identities: Identities,
) -> tuple[list[Decision], str | None]:
    """Newest first, with the cursor of the next page."""
    filters: list[sa.ColumnElement[bool]] = []
    names = products_asked(connection, caller, query)
    if caller.role is Role.UNDERWRITER and query.decision == "approve":
        return [], None  # the database would read every row to find none
    if query.application_id is not None:
        keys = [identities.application(name, query.application_id) for name in names]
        filters.append(decisions.c.application_key.in_(keys))
    if query.applicant_id is not None:
        tokens = [identities.applicant(name, query.applicant_id) for name in names]
        filters.append(decisions.c.applicant_token.in_(tokens))
    if by_name := bool(filters):
        # A search by name must not tie an erased row back to its applicant.
        filters.append(decisions.c.erased_at.is_(None))
    for name, value in query.model_dump(include={"decision", "model_version"}).items():
        if value is not None:
            filters.append(decisions.c[name] == value)
    if query.decision in ("refer", "decline"):
        filters.append(IS_ADVERSE)
    select = SELECT_DECISIONS.where(visible_to(caller.role), *filters)
    # The hashes hold the products already. Naming those too would tempt a planner to read all of
    # a product's rows in order, to save sorting a few.
    rows, cursor = page(connection, select, None if by_name else names, query)
    return [Decision(*row) for row in rows], cursor


def list_draws(
    connection: sa.Connection, caller: Caller, query: PageQuery
) -> tuple[list[dict[str, Any]], str | None]:
    draws, row = holdout_draws.c, decisions.c
    select = sa.select(
        draws.decision_id,
        *(row.product, row.application_id, row.revision, row.pd, row.amount),
        *(draws.probability, draws.policy_decision),
        (draws.policy_decision != "approve").label("overrode"),
        sa.cast(draws.charged_cents / 100.0, sa.Double).label("charged"),
        draws.recorded_at.label("decided_at"),
    ).join_from(holdout_draws, decisions, row.id == draws.decision_id)
    rows, cursor = page(connection, select, products_asked(connection, caller, query), query)
    return [row._asdict() for row in rows], cursor


@cache
def later_revision(*, approved: bool = False) -> sa.Exists:
    """For a query of decisions: whether the application was decided again, or approved, since."""
    later = decisions.alias("later").c
    return sa.exists().where(
        later.application_key == decisions.c.application_key,
        later.sequence > decisions.c.sequence,
        later.decision == "approve" if approved else sa.true(),
    )


def visible_to(role: Role) -> sa.ColumnElement[bool]:
    """For a query of decisions."""
    # A holdout loan is stored as approved, so this hides those too, and any revision that
    # led up to one. Every other approval is hidden alike, so that absence says nothing.
    return IS_ADVERSE & ~later_revision(approved=True) if role is Role.UNDERWRITER else sa.true()


def products_asked(connection: sa.Connection, caller: Caller, query: PageQuery) -> list[str]:
    if query.product is None:
        return [*filter(caller.may_use, connection.scalars(sa.select(products.c.name)))]
    caller.require_product(query.product)
    return [query.product]


def page(
    connection: sa.Connection,
    select: sa.Select[*tuple[Any, ...]],
    names: list[str] | None,
    query: PageQuery,
    *,
    newest_first: bool = True,
) -> tuple[list[sa.Row[*tuple[Any, ...]]], str | None]:
    """The first column of `select` is the id to page by. `names` of None leaves products to it."""
    row_id = select.selected_columns[0]
    if query.since is not None:
        select = select.where(row_id >= first_id_at(query.since))
    if query.before is not None:
        select = select.where(row_id < first_id_at(query.before))
    if query.cursor is not None:
        cursor = str(query.cursor)
        select = select.where(row_id < cursor if newest_first else row_id > cursor)
    if names is None:
        parts = [select.order_by(row_id.desc() if newest_first else row_id)]
    else:
        # Each index begins with the product, so products are read apart and merged.
        parts = [
            in_order_of_id(connection, select, row_id, name, newest_first=newest_first)
            for name in names
        ]
    rows = [row for part in parts for row in connection.execute(part.limit(query.limit + 1))]
    rows.sort(key=itemgetter(0), reverse=newest_first)
    return rows[: query.limit], rows[query.limit - 1][0] if len(rows) > query.limit else None
