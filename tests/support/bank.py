"""The simulated lender with a live model, on a migrated database and a clock that tests move."""

import contextlib
import itertools
from datetime import UTC, datetime

import numpy as np
from starlette.testclient import TestClient

from counterlend.api.app import create_app
from counterlend.clock import ManualClock
from counterlend.database.actions import Actor
from counterlend.database.migrate import open_database
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from counterlend.releases.bundles import Sealed
from counterlend.releases.changes import ModelRequest, apply_policy, release_model
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from counterlend_models.simulator.lender import Lender, auto_loan

NAME = "auto-loan"
GOOD = {
    "credit_score": 780,
    "income": 80000,
    "loan_amount": 20000,
    "vehicle_value": 28000,
    "vehicle_age": 2,
    "term_months": 60,
    "months_employed": 70,
    "employment": "salaried",
    "cosigner": False,
    "fraud_flag": False,
}
# Declined by the score, and inside the holdout's caps.
RISKY = GOOD | {"credit_score": 620, "income": 42000, "vehicle_value": 20000, "vehicle_age": 5}

_numbers = itertools.count()


def application(features=RISKY, **fields):
    """A request with a new application and a new applicant, unless `fields` say otherwise."""
    number = next(_numbers)
    ids = {"application_id": f"A-{number}", "applicant_id": f"C-{number}"}
    return {"product": NAME, **ids, "features": features, **fields}


def simulated_applications(count, seed=0):
    applicants = Lender().applicants(count, np.random.default_rng(seed))
    return [application(features) for features in applicants.as_features()]


def changed(product, **tables):
    """A product with some keys of some tables replaced: `holdout={"epsilon": 1.0}`."""
    document = product.model_dump()
    return Product.model_validate(document | {k: document[k] | v for k, v in tables.items()})


def with_product(bundle, product):
    return Bundle.model_validate(bundle.model_dump() | {"product": product.model_dump()})


def recalibrated(bundle, shift):
    """The same model, with this added to every log-odds."""
    document = bundle.model_dump()
    document["model"]["calibration"]["intercept"] += shift
    return Bundle.model_validate(document)


def train_simulated():
    """A small model of the simulated lender."""
    from counterlend.training.bundling import TrainingSet, fit_bundle

    product = changed(
        auto_loan(),
        model={"trees": 80, "depth": 3, "learning_rate": 0.1},
        counterfactual={"treatments": ["loan_amount", "cosigner"]},
    )
    applicants = Lender().applicants(12_000, np.random.default_rng(0))
    loans = TrainingSet(product.feature_set.derive(applicants.columns), applicants.defaults)
    source = {"pd_meaning": product.outcome.pd_meaning, "notes": []}
    return fit_bundle(product, loans, source=source, progress=lambda _: None)


class Bank:
    def __init__(self, settings, bundle, clock=None):
        self.settings, self.bundle = settings, bundle
        self.clock = clock or ManualClock(datetime(2026, 3, 10, 12, tzinfo=UTC))
        self.database = open_database(settings)
        self.actor = Actor("test", self.clock)
        self.keys = {role.value: create_key(self.database, self.actor, role) for role in Role}
        self._client, self._exits = None, contextlib.ExitStack()
        self.release(bundle, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._exits.close()
        self.database.close()

    @property
    def client(self):
        """One worker, in this process, called with the admin key."""
        if self._client is None:
            app = create_app(self.settings, self.clock)
            self._client = self._exits.enter_context(TestClient(app, headers=self.as_role("admin")))
        return self._client

    def as_role(self, role):
        return {"Authorization": f"Bearer {self.keys[role]}"}

    def release(self, bundle, version, **options):
        request = ModelRequest(bundle.product.name, version, Sealed.of(bundle), **options)
        return self._seen(release_model(self.database, self.actor, request))

    def register(self, registry, bundle):
        from counterlend.registry.versions import add_version, restore_versions

        restore_versions(self.database, registry, NAME)
        return add_version(self.database, registry, self.clock, bundle, {})[0]

    def set_policy(self, **tables):
        policy = changed(self.bundle.product, **tables)
        return self._seen(apply_policy(self.database, self.actor, policy))

    def catch_up(self):
        """Have the worker read keys and releases now, rather than within a second."""
        if self._client is not None:
            self._client.portal.call(self._client.app.service.catch_up)

    def post(self, body, role="admin", path="/v1/decisions"):
        return self.client.post(path, json=body, headers=self.as_role(role))

    def decide(self, features=RISKY, **fields):
        response = self.post(application(features, **fields))
        assert response.status_code == 200, response.text
        return response.json()

    def decide_all(self, applications):
        response = self.post({"applications": applications}, path="/v1/decisions/batch")
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def rows(self, table):
        with self.database.read() as connection:
            return connection.execute(table.select()).all()

    def _seen(self, released):
        self.catch_up()
        return released
