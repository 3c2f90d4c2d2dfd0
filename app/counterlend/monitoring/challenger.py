"""The challenger beside the models that really decided, on the same applications."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.audit_tables import shadow_scores
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.errors import NotFoundError
from counterlend.monitoring.shadow import Challenger, challengers, scores_of, shadow_job
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend_models.assessment import VERDICTS
from counterlend_models.holdout.report import Performance, measure_performance

_SHADOW = shadow_scores.c


@dataclass(frozen=True, slots=True)
class Side:
    mean_pd: float | None
    decisions: dict[str, int]  # by the policy, before any draw or review
    # On matured applications, weighted to stand for the declined ones too.
    performance: Performance


@dataclass(frozen=True, slots=True)
class ChallengerReport:
    challenger_version: int
    champion_versions: list[int]
    compared: int
    not_scored: int  # they lacked something that the challenger needs
    changed_share: float | None
    transitions: dict[str, dict[str, int]]  # the champion's decision, then the challenger's
    champion: Side
    challenger: Side


def challenger_job(
    database: Database, clock: Clock, name: str, arguments: dict[str, Any]
) -> ChallengerReport:
    shadow_job(database, clock, name, arguments)
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, None)
        challenger = challengers(connection).get(name)
        if challenger is None:
            raise NotFoundError(
                f"{name!r} has no challenger. Run `counterlend retrain`, or point MLflow's "
                "`challenger` alias at a version that is not live."
            )
        rows = connection.execute(_pairs(challenger)).all()
        champion, shadow = _performances(connection, period, challenger)
    scored = [row for row in rows if row.shadow is not None]
    moves = {one: dict.fromkeys(map(str, VERDICTS), 0) for one in map(str, VERDICTS)}
    for row in scored:
        moves[row.live][row.shadow] += row.n
    compared = sum(row.n for row in scored)

    def mean(total: float) -> float | None:
        return total / compared if compared else None

    return ChallengerReport(
        challenger_version=challenger.version,
        champion_versions=sorted({row.model_version for row in scored}),
        compared=compared,
        not_scored=sum(row.n for row in rows) - compared,
        changed_share=mean(compared - sum(moves[one][one] for one in moves)),
        transitions=moves,
        champion=Side(
            mean(sum(row.live_pd for row in scored)),
            {one: sum(moves[one].values()) for one in moves},
            champion,
        ),
        challenger=Side(
            mean(sum(row.shadow_pd for row in scored)),
            {one: sum(after[one] for after in moves.values()) for one in moves},
            shadow,
        ),
    )


def _pairs(challenger: Challenger) -> sa.Select[*tuple[Any, ...]]:
    row = decisions.c
    kinds = row.model_version, row.policy_decision.label("live"), _SHADOW.decision.label("shadow")
    sums = sa.func.sum(row.pd).label("live_pd"), sa.func.sum(_SHADOW.pd).label("shadow_pd")
    return (
        sa.select(*kinds, sa.func.count().label("n"), *sums)
        .join_from(shadow_scores, decisions, row.id == _SHADOW.decision_id)
        .where(scores_of(challenger))
        .group_by(*kinds)
    )


def _performances(
    connection: sa.Connection, period: Period, challenger: Challenger
) -> tuple[Performance, Performance]:
    its_own = sa.select(_SHADOW.pd).where(
        scores_of(challenger), _SHADOW.decision_id == decisions.c.id
    )
    extra = [its_own.scalar_subquery().label("shadow_pd")]
    loaded = load_log(connection, period, extra=extra, as_drawn=["shadow_pd"])
    log, pd = loaded.log, loaded.frame["shadow_pd"].to_numpy()
    # The chance of approval was set by the champion's PD, whichever model is being judged.
    probability = log.extended_probability(~np.isnan(pd))
    rescored = replace(log, pd=np.where(np.isnan(pd), log.pd, pd))
    return (
        measure_performance(log, probability > 0, probability),
        measure_performance(rescored, probability > 0, probability),
    )
