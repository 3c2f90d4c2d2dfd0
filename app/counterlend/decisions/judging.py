"""Turn a group of one product's cases into the rows to store."""

import math
from collections.abc import Sequence
from datetime import datetime

import orjson

from counterlend.database.ids import new_ids
from counterlend.decisions.cases import Case
from counterlend.decisions.lottery import NO_DRAW, Drum
from counterlend.decisions.records import Decision, LoggedDraw
from counterlend.errors import InvalidInputError
from counterlend.releases.release import Release
from counterlend.validation import invalid_field
from counterlend_models.assessment import APPROVE, VERDICTS, assess, give_reasons, give_warnings
from counterlend_models.holdout.draws import epsilons, within_caps
from counterlend_models.product import MAX_MONEY


def check(case: Case, release: Release) -> None:
    """Set or clear the case's `fault`."""
    application, product = case.application, release.product
    try:
        release.schema.check(application.features)
    except InvalidInputError as fault:
        case.fault = fault
        return
    case.fault = None
    if case.token is None and product.holdout.is_on and not application.dry_run:
        case.fault = invalid_field("applicant_id", "Required while the holdout is on.")


async def judge(
    cases: Sequence[Case], release: Release, lottery: Drum, now: datetime
) -> tuple[list[Decision | None], list[LoggedDraw]]:
    """A decision for each case, or None where its amount is impossible and `fault` says so."""
    product, model = release.product, release.bundle.model
    supplied = release.schema.columns([case.application.features for case in cases])
    assessed = assess(product, model, supplied)
    verdicts, ruled = assessed.verdict.tolist(), assessed.ruled
    adverse = [row for row, verdict in enumerate(verdicts) if verdict != APPROVE]
    reasons = dict(zip(adverse, give_reasons(product, model, assessed, adverse), strict=True))
    warnings = give_warnings(model, assessed)
    name, mode = product.name, product.policy.mode
    eligible = within_caps(product.holdout, pd=assessed.pd, amount=assessed.amount, ruled=ruled)
    per_case = zip(
        cases,
        _ids(cases, now),
        verdicts,
        ruled.tolist(),
        eligible.tolist(),
        epsilons(product.holdout, assessed.pd).tolist(),
        assessed.pd.tolist(),
        assessed.score.tolist(),
        assessed.amount.tolist(),
        assessed.expected_loss.tolist(),
        strict=True,
    )
    decided: list[Decision | None] = []
    draws = []
    for row, values in enumerate(per_case):
        case, decision_id, verdict, is_ruled, is_eligible, epsilon, pd, score, amount, loss = values
        if math.isnan(amount):
            amount = None
        elif not 0 <= amount <= MAX_MONEY:
            case.fault = invalid_field(
                f"features.{product.economics.amount}", f"Should be from 0 to {MAX_MONEY:,.0f}."
            )
            decided.append(None)
            continue
        application, draw = case.application, NO_DRAW
        if is_eligible and mode == "live" and not application.dry_run:
            draw = await lottery.enter(
                case, epsilon=epsilon, amount=amount, approved=verdict == APPROVE
            )
        decided.append(
            Decision(
                decision_id,
                now,
                name,
                case.key,
                case.token,
                case.fingerprint,
                application.revision,
                len(case.earlier) + 1,
                release.id,
                release.model_version,
                release.policy_version,
                case.key_id,
                mode,
                "approve" if draw.drawn else VERDICTS[verdict],
                VERDICTS[verdict],
                is_ruled,
                pd,
                score,
                amount,
                None if math.isnan(loss) else loss,
                draw.ticket,
                draw.probability,
                draw.drawn,
                application.application_id,
                application.applicant_id,
                case.features,
                case.groups,
                orjson.dumps(reasons[row]).decode() if row in reasons else "[]",
                orjson.dumps(warnings[row]).decode() if row in warnings else "[]",
            )
        )
        if draw.drawn:
            charge = draw.charged_cents, draw.lease_id, draw.debit
            draws.append(
                LoggedDraw(decision_id, now, name, draw.probability, VERDICTS[verdict], *charge)
            )
    return decided, draws


def _ids(cases: Sequence[Case], now: datetime) -> list[str]:
    """Rows are inserted in order of id, which is quickest to index.

    So the ids follow the applicants' hashes: with one order for every worker, overlapping inserts
    wait rather than deadlock. Of one applicant's applications, the first takes the ticket.
    """
    keys, ids = [case.token or case.key for case in cases], [""] * len(cases)
    in_order = sorted(range(len(cases)), key=keys.__getitem__)
    for row, new in zip(in_order, new_ids(now, len(cases)), strict=True):
        ids[row] = new
    return ids
