"""The checks that every new model passes, however its release was asked for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import orjson
import sqlalchemy as sa

from counterlend.database.decision_tables import decisions
from counterlend.database.ids import first_id_at
from counterlend.database.statements import in_order_of_id
from counterlend.errors import ReleaseRefusedError
from counterlend.releases.bundles import Sealed
from counterlend.releases.definitions import same_policy
from counterlend.releases.limits import MIN_REQUESTS, breaches, policy_breaches
from counterlend.releases.release import Release
from counterlend.releases.schema import FeatureSchema
from counterlend_models.bundle import Bundle
from counterlend_models.errors import InvalidModelError, ModelError
from counterlend_models.product import Product

_RECENT_REQUESTS = 1_000
_RECENT_PERIOD = timedelta(days=30)
# More than one, since a product with few features has few distinct requests.
_MAX_COPIES = 10
_MAX_ROWS_READ = 100_000


@dataclass(frozen=True, slots=True)
class Candidate:
    bundle: Bundle
    definition: Product
    brings_policy: bool
    is_rollback: bool


def open_servable(name: str, sealed: Sealed) -> Bundle:
    """The checks that nobody can overrule."""
    try:
        bundle = sealed.open()
        bundle.self_test()
    except ModelError as error:
        raise ReleaseRefusedError(str(error)) from error
    if bundle.product.name != name:
        raise ReleaseRefusedError(f"The model was trained for {bundle.product.name!r}.")
    if bundle.product.outcome.purpose == "behavioural":
        raise ReleaseRefusedError(
            "A behavioural model reads fields written after origination, so it cannot decide "
            "applications. Use it with `counterlend score`."
        )
    return bundle


def objections(
    candidate: Candidate, live: Release | None, recent: list[dict[str, Any]]
) -> list[str]:
    """Why the candidate should not go live. An admin may overrule these."""
    found = [] if live is None else list(_unsupplied(candidate, live, recent))
    if live and not candidate.brings_policy:
        found += _changes_of_meaning(candidate.definition, live.product)
    # A model that has served before met the limits then, and going back may be urgent.
    if not candidate.is_rollback:
        try:
            found += breaches(candidate.bundle, candidate.definition, live, recent)
            if live and not same_policy(candidate.definition, live.product):
                found += policy_breaches(candidate.bundle.model, candidate.definition, live, recent)
        except InvalidModelError as error:
            found.append(f"It cannot be compared with the live model. {error}")
    return found


def _changes_of_meaning(new: Product, live: Product) -> Iterator[str]:
    """The live policy's cut-offs and retention period suit the PD that it was written for."""
    for key in "purpose", "horizon_months":
        its, expected = (getattr(one.outcome, key) for one in (new, live))
        if its != expected:
            yield (
                f"Its {key} is {its!r}, and the live cut-offs were set for {expected!r}. Release "
                "it with its own policy, by `promote --with-policy`."
            )


def _unsupplied(candidate: Candidate, live: Release, recent: list[dict[str, Any]]) -> Iterator[str]:
    trained = candidate.bundle.product
    inputs = trained.feature_set.model_inputs & trained.feature_set.supplied.keys()
    unknown = inputs - live.product.feature_set.supplied.keys()
    # A whole new product file may change the schema freely while nobody is calling.
    if unknown and (recent or not candidate.brings_policy):
        yield (
            f"The model reads {', '.join(sorted(unknown))}, which callers do not send. Add it as "
            "optional with `policy apply`, and have callers send it first."
        )
    added = inputs - unknown - live.product.feature_set.model_inputs
    unsent = added - {name for request in recent for name in request}
    if unsent and len(recent) >= MIN_REQUESTS:
        yield f"The model reads {', '.join(sorted(unsent))}, which no recent request had."
    if broken := newly_refused(recent, live.product, candidate.definition) & (inputs - unknown):
        yield f"Recent requests would be refused for {', '.join(sorted(broken))}."


def recent_features(connection: sa.Connection, product: str, now: datetime) -> list[dict[str, Any]]:
    """The latest requests, among which a probe that repeats one cannot crowd out the applicants."""
    row = decisions.c
    recent = sa.select(row.features).where(row.id >= first_id_at(now - _RECENT_PERIOD))
    query = (
        in_order_of_id(connection, recent, row.id, product, newest_first=True)
        .limit(_MAX_ROWS_READ)
        .execution_options(yield_per=_RECENT_REQUESTS)
    )
    copies, requests = Counter[str](), []
    with connection.scalars(query) as stored:
        for features in filter(None, stored):
            copies[features] += 1
            if copies[features] <= _MAX_COPIES:
                requests.append(orjson.loads(features))
            if len(requests) == _RECENT_REQUESTS:
                break
    return requests


def newly_refused(requests: list[dict[str, Any]], old: Product, new: Product) -> set[str]:
    """The features for which `new` would refuse one of these requests, where `old` would not."""
    before, after = FeatureSchema(old.feature_set), FeatureSchema(new.feature_set)
    return {name for row in requests for name in after.faults(row) - before.faults(row)}
