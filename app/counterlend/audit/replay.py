"""Recompute stored decisions from their own inputs and release, through the code that made them."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson

from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.ids import first_id_at
from counterlend.database.secrets import load_secret
from counterlend.decisions.application import Application, Identities
from counterlend.decisions.cases import Case, read_histories
from counterlend.decisions.judging import check, judge
from counterlend.decisions.lottery import NO_DRAW, Draw
from counterlend.decisions.records import Decision
from counterlend.decisions.walking import walk_decisions
from counterlend.releases.release import Release, live_release
from counterlend_models.holdout.draws import is_drawn

MAX_LISTED = 100
# Processors differ in the last bits of `exp`.
_RELATIVE_TOLERANCE = 1e-9
_NOT_RECOMPUTED = {"id", "recorded_at", "sequence"}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
class Replay:
    replayed: int = 0
    mismatched: int = 0
    erased: int = 0  # these have no inputs left to replay
    mismatches: dict[str, list[str]] = field(default_factory=dict)  # the fields that differ, by id


def replay(
    database: Database,
    product: str,
    *,
    since: datetime | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Replay:
    with database.read() as connection:
        live_release(connection, product)
    identities, secret = Identities.load(database), load_secret(database, "draws")
    filters = [] if since is None else [decisions.c.id >= first_id_at(since)]
    result = Replay()
    for release, block in walk_decisions(database, product, *filters):
        stored = [row for row in block if not row.is_erased]
        cases = [_case(row, release, identities) for row in stored]
        if revised := [case for case in cases if case.needs_history]:
            read_histories(database, revised)
        drum = _RecordedDraws(stored, secret)
        for row, again in zip(stored, _decide_again(cases, release, drum), strict=True):
            if differing := _differences(row, again):
                result.mismatched += 1
                if result.mismatched <= MAX_LISTED:
                    result.mismatches[row.id] = differing
        result.replayed += len(stored)
        result.erased += len(block) - len(stored)
        progress(f"Replayed {result.replayed:,} decisions")
    return result


class _RecordedDraws:
    """Whether the pause, the budget or a used ticket ruled a draw out is taken from the record.

    The probability and the draw itself are worked out again.
    """

    def __init__(self, stored: Sequence[Decision], secret: bytes) -> None:
        self._stored = {(row.application_id, row.revision): row for row in stored}
        self._secret = secret

    async def enter(
        self, case: Case, *, epsilon: float, amount: float | None, approved: bool
    ) -> Draw:
        row = self._stored[case.application.application_id, case.application.revision]
        if row.ticket and case.token:
            drawn = is_drawn(
                secret=self._secret,
                applicant_token=case.token,
                ticket=row.ticket,
                probability=epsilon,
            )
            return Draw(epsilon, drawn, row.ticket)
        first = next((one for one in case.earlier if one.ticket), None)
        return Draw(first.probability, first.drawn) if first and row.probability else NO_DRAW


def _case(row: Decision, release: Release, identities: Identities) -> Case:
    application = Application.model_construct(
        product=row.product,
        application_id=row.application_id or "",
        applicant_id=row.applicant_id,
        revision=row.revision,
        features=orjson.loads(row.features or "{}"),
        groups=orjson.loads(row.groups or "{}"),
    )
    case = Case.of(application, row.key_id, identities)
    check(case, release)
    return case


def _decide_again(
    cases: list[Case], release: Release, drum: _RecordedDraws
) -> list[Decision | None]:
    """None where the stored inputs are not ones that the release would have accepted."""
    valid = [case for case in cases if case.fault is None]
    decided = asyncio.run(judge(valid, release, drum, _ANY_TIME))[0] if valid else []
    by_case = dict(zip(map(id, valid), decided, strict=True))
    return [by_case.get(id(case)) for case in cases]


def _differences(stored: Decision, again: Decision | None) -> list[str]:
    if again is None:
        return ["features"]
    return [
        name
        for name, one, other in zip(Decision._fields, stored, again, strict=True)
        if one != other and name not in _NOT_RECOMPUTED and not _close(one, other)
    ]


def _close(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_RELATIVE_TOLERANCE)
    return False
