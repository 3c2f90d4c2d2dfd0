"""An application on its way to a decision, and what the log already says about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import orjson
import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.decisions.application import Application, Identities, canonical
from counterlend.decisions.records import SELECT_DECISIONS, Decision
from counterlend.errors import ConflictError, ErasedError, InvalidInputError

_REVISIONS = SELECT_DECISIONS.where(decisions.c.application_key.in_(sa.bindparam("keys"))).order_by(
    decisions.c.sequence
)
_TICKETS = (
    sa.select(decisions.c.applicant_token, decisions.c.ticket, decisions.c.recorded_at)
    .where(decisions.c.applicant_token.in_(sa.bindparam("tokens")), decisions.c.ticket.is_not(None))
    .order_by(decisions.c.ticket)
)


@dataclass(slots=True)
class Case:
    """It starts out assumed to be the first of its application and of its applicant.

    The unique indexes catch a wrong assumption, and only then is the log read.
    """

    application: Application
    key_id: str
    key: bytes
    token: bytes | None
    fingerprint: bytes
    features: str
    groups: str
    needs_history: bool
    earlier: Sequence[Decision] = ()  # this application's revisions, in order
    last_ticket: tuple[int, datetime] | None = None  # the applicant's
    fault: InvalidInputError | None = None

    @classmethod
    def of(cls, application: Application, key_id: str, identities: Identities) -> Self:
        try:
            features = canonical(application.features)
        except OverflowError, orjson.JSONEncodeError:
            features = ""  # no schema passes these, and they match no stored request
        groups = canonical(application.groups) if application.groups else "{}"
        product, applicant = application.product, application.applicant_id
        return cls(
            application,
            key_id,
            identities.application(product, application.application_id),
            identities.applicant(product, applicant) if applicant else None,
            identities.content(application, features, groups),
            features,
            groups,
            needs_history=application.revision > 1,
        )

    def prior_answer(self) -> Decision | Exception | None:
        """What the log's history obliges us to say, if anything."""
        revision = self.application.revision
        same = next((one for one in self.earlier if one.revision == revision), None)
        if any(one.is_erased for one in self.earlier):
            return ErasedError()
        if same is not None and same.fingerprint == self.fingerprint:
            return same
        if self.fault is not None:
            return self.fault
        if same is not None:
            return ConflictError(
                f"Revision {revision} of this application was decided with other content. "
                "To change it, send a higher revision."
            )
        if self.earlier and self.earlier[-1].revision > revision:
            return ConflictError(f"Revision {self.earlier[-1].revision} is already decided.")
        if self.earlier and self.earlier[-1].applicant_token not in (None, self.token):
            return ConflictError("A revision must keep its application's applicant_id.")
        return None


def read_histories(database: Database, cases: Sequence[Case]) -> None:
    keys = {"keys": [*{case.key for case in cases}]}
    tokens = {"tokens": [*{case.token for case in cases} - {None}]}
    earlier = defaultdict(list)
    with database.read() as connection:
        for row in connection.execute(_REVISIONS, keys):
            earlier[row.application_key].append(Decision(*row))
        tickets = connection.execute(_TICKETS, tokens)
        last_ticket = {token: (number, at) for token, number, at in tickets}
    for case in cases:
        case.earlier, case.last_ticket = earlier[case.key], last_ticket.get(case.token)
        case.needs_history = False
