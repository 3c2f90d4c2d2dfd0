"""Everything that is stored about an application, in a form that stands by itself."""

import dataclasses
import math
from typing import Any

import orjson
import sqlalchemy as sa

from counterlend.audit.subjects import Subject, applications_of, asked_about
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.control_tables import bundles, keys, releases
from counterlend.database.decision_tables import counterfactuals, decisions, holdout_draws
from counterlend.database.outcome_tables import outcomes
from counterlend.decisions.application import Identities
from counterlend.decisions.reading import explain
from counterlend.decisions.records import SELECT_DECISIONS, Decision
from counterlend.decisions.reviews import final_of, reviews_of
from counterlend.errors import ErasedError
from counterlend.keys.roles import Caller
from counterlend.releases.release import Archive, Release
from counterlend_models.assessment import apply_rules

_SECONDS = 60
_JSON_COLUMNS = {"features", "groups", "reasons", "warnings", "answer", "intervention"}
_INTERNAL = {"application_key", "applicant_token", "fingerprint", "lease_id", "debit"}


def export_subject(
    database: Database, actor: Actor, subject: Subject, caller: Caller | None = None
) -> dict[str, Any]:
    identities, archive = Identities.load(database), Archive(database)
    with database.read(_SECONDS) as connection:
        found = applications_of(connection, subject, identities, caller)
        kept = [one for key in found if (one := _application(connection, archive, key))]
    if not kept:
        raise ErasedError
    with database.write() as connection:
        ids = [revision["id"] for one in kept for revision in one["revisions"]]
        actor.record(connection, "exported", subject.product, decisions=ids)
    return {"exported_at": actor.clock(), "applications": kept}


def _application(connection: sa.Connection, archive: Archive, key: bytes) -> dict[str, Any] | None:
    query = SELECT_DECISIONS.where(decisions.c.application_key == key)
    stored = (Decision(*row) for row in connection.execute(query.order_by(decisions.c.sequence)))
    revisions = [revision for revision in stored if not revision.is_erased]
    if not revisions:
        return None
    events = sa.select(outcomes).where(outcomes.c.application_key == key)
    questions = sa.select(counterfactuals).where(asked_about([key])).order_by(counterfactuals.c.id)
    return {
        "product": revisions[0].product,
        "application_id": revisions[0].application_id,
        "final_decision": final_of(connection, revisions[0]).decision,
        "revisions": [_revision(connection, archive.get(r.release_id), r) for r in revisions],
        "outcomes": _rows(connection, events.order_by(*outcomes.primary_key)),
        "counterfactuals": _rows(connection, questions),
    }


def _revision(connection: sa.Connection, release: Release, decision: Decision) -> dict[str, Any]:
    product = release.product
    columns = release.schema.columns([orjson.loads(decision.features or "{}")])
    results = apply_rules(product, product.feature_set.derive(columns))[0][:, 0].tolist()
    described = [column for column in releases.c if column.name != "definition"]
    released = sa.select(*described, bundles.c.sha256).join_from(releases, bundles)
    caller = sa.select(keys.c.name).where(keys.c.id == decision.key_id)
    draw = sa.select(holdout_draws).where(holdout_draws.c.decision_id == decision.id)
    return _readable(decision._asdict()) | {
        "key_name": connection.scalar(caller),
        "release": _rows(connection, released.where(releases.c.id == release.id))[0],
        "definition": product.model_dump(include={"policy", "economics", "holdout"}),
        "rules": [
            rule.model_dump() | {"fired": None if math.isnan(result) else bool(result)}
            for rule, result in zip(product.policy.rules, results, strict=True)
        ],
        "explanation": dataclasses.asdict(explain(decision, release)),
        "holdout_log": _rows(connection, draw),
        "reviews": [_readable(one._asdict()) for one in reviews_of(connection, decision.id)],
    }


def _rows(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
    return [_readable(row._asdict()) for row in connection.execute(query)]


def _readable(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: orjson.loads(value) if name in _JSON_COLUMNS and value else value
        for name, value in row.items()
        if name not in _INTERNAL
    }
