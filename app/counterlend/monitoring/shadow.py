"""Score stored decisions with the challenger, away from the reply path."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.audit_tables import shadow_scores
from counterlend.database.connection import Database
from counterlend.database.control_tables import bundles, products, releases
from counterlend.database.decision_tables import decisions
from counterlend.database.ids import first_id_at
from counterlend.database.statements import insert_into
from counterlend.decisions.records import Decision
from counterlend.decisions.walking import walk_decisions
from counterlend.monitoring.activity import SETTLED_AFTER
from counterlend.releases.bundles import find_bundle
from counterlend.releases.release import Release
from counterlend.releases.schema import FeatureSchema
from counterlend_models.assessment import VERDICTS, give_ruling, undefined_formulas
from counterlend_models.bundle import Bundle
from counterlend_models.features import FeatureSet

# Decisions from just before its training give a first comparison, and cannot have taught it.
_HEAD_START = timedelta(days=28)


class Challenger(NamedTuple):
    product: str
    version: int
    trained_at: datetime


def challengers(connection: sa.Connection) -> dict[str, Challenger]:
    """By product. One that has become the live model is a challenger no longer."""
    row = products.c
    query = (
        sa.select(row.name, row.challenger, bundles.c.recorded_at)
        .join_from(
            products,
            bundles,
            (bundles.c.product == row.name) & (bundles.c.version == row.challenger),
        )
        .join(releases, releases.c.id == row.live_release_id)
        .where(releases.c.model_version != row.challenger)
    )
    return {found.name: Challenger(*found) for found in connection.execute(query)}


def behind(database: Database) -> list[str]:
    """The products that have decisions which their challenger has not scored."""
    with database.read() as connection:
        return [
            name
            for name, challenger in challengers(connection).items()
            if connection.scalar(sa.select(sa.exists().where(_unscored(connection, challenger))))
        ]


def shadow_job(database: Database, clock: Clock, name: str, _: dict[str, Any]) -> int:
    """Bring the challenger's scores up to date, and return how many were added."""
    with database.read() as connection:
        challenger = challengers(connection).get(name)
        sealed = challenger and find_bundle(connection, name, challenger.version)
        if not (challenger and sealed):
            return 0
        # New decisions keep arriving, so the job needs an end.
        unscored = _unscored(connection, challenger) & (decisions.c.recorded_at <= clock())
    bundle, count = sealed.open(), 0
    for release, block in walk_decisions(database, name, unscored):
        same = {"product": name, "model_version": challenger.version, "recorded_at": clock()}
        scores = [same | score for score in _score(bundle, release, block)]
        with database.write() as connection:
            connection.execute(
                insert_into(connection, shadow_scores).on_conflict_do_nothing(), scores
            )
        count += len(scores)
    return count


def scores_of(challenger: Challenger) -> sa.ColumnElement[bool]:
    score = shadow_scores.c
    return (score.product == challenger.product) & (score.model_version == challenger.version)


def _unscored(connection: sa.Connection, challenger: Challenger) -> sa.ColumnElement[bool]:
    score, row = shadow_scores.c, decisions.c
    last = (
        sa.select(score.decision_id).where(scores_of(challenger)).order_by(score.decision_id.desc())
    )
    reached = connection.scalar(
        sa.select(row.recorded_at).where(row.id == last.limit(1).scalar_subquery())
    )
    start = reached - SETTLED_AFTER if reached else challenger.trained_at - _HEAD_START
    scored = sa.exists().where(scores_of(challenger), score.decision_id == row.id)
    return sa.and_(
        row.product == challenger.product,
        row.id >= first_id_at(start),
        row.erased_at.is_(None),
        ~scored,
    )


def _score(bundle: Bundle, release: Release, block: list[Decision]) -> list[dict[str, Any]]:
    names = bundle.product.feature_set.model_inputs
    inputs = FeatureSet({n: spec for n, spec in bundle.product.features.items() if n in names})
    schema = FeatureSchema(inputs)
    sent = {decision.id: orjson.loads(decision.features or "{}") for decision in block}
    read = {key: {n: row[n] for n in row.keys() & names} for key, row in sent.items()}
    ids = [key for key, row in read.items() if not schema.faults(row)]
    results: dict[str, tuple[float | None, str | None]] = dict.fromkeys(sent, (None, None))
    if ids:
        its_own = inputs.derive(schema.columns([read[key] for key in ids]))
        pd, product = bundle.model.pd(its_own), release.product
        undefined = undefined_formulas(inputs, bundle.model.never_missing, its_own)
        columns = product.feature_set.derive(release.schema.columns([sent[key] for key in ids]))
        verdict = give_ruling(product, columns, pd, undefined).verdict
        for key, one_pd, index in zip(ids, pd.tolist(), verdict.tolist(), strict=True):
            results[key] = one_pd, VERDICTS[index]
    return [{"decision_id": key, "pd": p, "decision": d} for key, (p, d) in results.items()]
