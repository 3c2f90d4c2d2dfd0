"""What a lender must find unchanged after its database is restored or moved."""

from starlette.testclient import TestClient

from counterlend.api.app import create_app
from counterlend.database.connection import Database
from counterlend.database.decision_tables import budget_leases
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key, revoke_key
from counterlend.releases.changes import apply_policy
from tests.support.bank import GOOD, RISKY, application, changed

_LOANS_IN_BUDGET = 5


class Continuity:
    """Spends three loans of a budget of five, and keeps what it was told."""

    def __init__(self, bank):
        self._bank = bank
        budget = _LOANS_IN_BUDGET * float(RISKY["loan_amount"])
        self._holdout = {"epsilon": 1.0, "monthly_budget": budget}
        bank.set_policy(holdout=self._holdout)
        self._requests = [application() for _ in range(3)]
        self._requests.append(application(GOOD, application_id="Zoë \\N 'x', \"y\""))
        self._answers = [bank.post(request).json() for request in self._requests]
        assert [one["holdout"]["overrode"] for one in self._answers] == [True] * 3 + [False]
        self._revoked = create_key(bank.database, bank.actor, Role.ADMIN, name="leaver")
        revoke_key(bank.database, bank.actor, "leaver")

    def check(self, settings):
        bank = self._bank
        # As after half a minute, when any budget lease that the old worker held has run out.
        with Database(settings).write() as connection:
            connection.execute(budget_leases.update().values(expires_at=bank.clock.now))
        with TestClient(create_app(settings, bank.clock), headers=bank.as_role("admin")) as client:

            def decide(request, **options):
                return client.post("/v1/decisions", json=request, **options)

            assert [decide(request).json() for request in self._requests] == self._answers
            assert decide(self._requests[0] | {"features": GOOD}).status_code == 409
            leaver = {"Authorization": f"Bearer {self._revoked}"}
            assert decide(application(), headers=leaver).status_code == 401
            again = decide(application(applicant_id=self._requests[0]["applicant_id"])).json()
            assert (again["decision"], again["holdout"]["probability"]) == ("decline", 0)
            new = [decide(application()).json()["decision"] for _ in range(3)]
            assert new == ["approve", "approve", "decline"]
            # Takes the next ids of the releases and the actions.
            policy = changed(bank.bundle.product, holdout=self._holdout | {"epsilon": 0.5})
            released = apply_policy(client.app.service.database, bank.actor, policy)
            assert released.policy_version == self._answers[0]["policy_version"] + 1
