"""Applicants for a car loan, and the law by which they default.

Two traps are built in. Larger loans go to stronger applicants, so they default less although
size raises the risk. Weak applicants bring a co-signer, so co-signed loans default more although
a co-signer lowers the risk.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import (
    BoolArray,
    Columns,
    FloatArray,
    expit,
    is_missing,
    logit,
    take_rows,
)
from counterlend_models.product import Product

PRODUCT_FILE = """\
name = "auto-loan"

[outcome]
column = "defaulted"
default = ["1"]
repaid = ["0"]
horizon_months = 12

[features]
credit_score = { type = "number", min = 300, max = 850, monotone = "decreasing", \
reason = "Credit history" }
income = { type = "number", min = 0, monotone = "decreasing", reason = "Income" }
loan_amount = { type = "number", min = 0, reason = "Amount requested" }
vehicle_value = { type = "number", min = 0, reason = "Value of the vehicle" }
vehicle_age = { type = "number", min = 0, reason = "Age of the vehicle" }
term_months = { type = "number", min = 12, max = 96, reason = "Length of the loan" }
months_employed = { type = "number", optional = true, min = 0, reason = "Length of employment" }
employment = { type = "category", reason = "Type of employment" }
cosigner = { type = "boolean", reason = "Support of a co-signer" }
fraud_flag = { type = "boolean", model = false }
loan_to_value = { formula = "loan_amount / vehicle_value", monotone = "increasing", \
reason = "Amount is high for the vehicle's value" }
payment_to_income = { formula = "12 * loan_amount / term_months / income", \
monotone = "increasing", reason = "Payment is high for the income" }

[economics]
amount = "loan_amount"
loss_given_default = 0.6
margin = 0.12

[policy]
approve_below = 0.12
decline_from = 0.16

[[policy.rules]]
name = "fraud"
when = "fraud_flag"
action = "decline"
reason = "We could not verify the application"

[holdout]
epsilon = 0.05
max_pd = 0.6
max_amount = 45000
monthly_budget = 2000000

[counterfactual]
treatments = ["loan_amount", "income", "cosigner"]
"""

_EMPLOYMENT = {"salaried": 0.0, "hourly": 0.2, "self-employed": 0.35, "retired": -0.15}
_STATES = ("CA", "TX", "FL", "NY", "GA", "OH")


@cache
def auto_loan() -> Product:
    return Product.model_validate(tomllib.loads(PRODUCT_FILE))


@dataclass(frozen=True, slots=True)
class Applicants:
    columns: dict[str, NDArray[Any]]  # the supplied features, without the formulas
    groups: dict[str, NDArray[Any]]
    # What a loan officer can see and no feature records. Standard normal; higher is riskier.
    soft_information: FloatArray
    true_pd: FloatArray  # within the product's horizon
    defaults: BoolArray  # what each would do if given the loan

    def __len__(self) -> int:
        return len(self.true_pd)

    def as_features(self) -> list[dict[str, Any]]:
        """Each applicant as a request's `features`."""
        kinds, values = auto_loan().feature_set.kinds, {}
        for name, column in self.columns.items():
            typed = column.astype(bool) if kinds[name] == "boolean" else column
            values[name] = np.where(is_missing(column), np.array(None), typed).tolist()
        return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

    def take(self, rows: Any) -> Applicants:
        return Applicants(
            take_rows(self.columns, rows),
            take_rows(self.groups, rows),
            self.soft_information[rows],
            self.true_pd[rows],
            self.defaults[rows],
        )


@dataclass(frozen=True, slots=True)
class Lender:
    # Log-odds of default per standard deviation of soft information. At 0 the features tell all.
    soft_effect: float = 0.0

    def applicants(self, count: int, rng: np.random.Generator) -> Applicants:
        strength, means, soft = rng.normal(size=(3, count))
        income = np.exp(10.9 + 0.25 * strength + 0.35 * means)
        value = np.exp(10.0 + 0.25 * strength + 0.12 * means + rng.normal(0, 0.18, count))
        months_employed = np.rint(rng.gamma(1.5, 36 * np.exp(0.2 * strength)))
        months_employed[rng.random(count) < 0.08] = np.nan
        employment = rng.choice(list(_EMPLOYMENT), count, p=[0.55, 0.27, 0.12, 0.06])
        columns: dict[str, NDArray[Any]] = {
            "credit_score": np.rint(np.clip(685 + 60 * strength, 300, 850)),
            "income": income.round(-2),
            "loan_amount": (value * np.clip(rng.normal(0.88, 0.16, count), 0.3, 1.5)).round(-1),
            "vehicle_value": value.round(-2),
            "vehicle_age": rng.poisson(4 * np.exp(-0.2 * strength)).astype(float),
            "term_months": rng.choice([36.0, 48.0, 60.0, 72.0], count, p=[0.15, 0.2, 0.45, 0.2]),
            "months_employed": months_employed,
            "employment": employment.astype(object),
            "cosigner": (rng.random(count) < expit(-1.6 - 1.1 * strength)).astype(float),
            "fraud_flag": (rng.random(count) < 0.01).astype(float),
        }
        groups = {
            "state": rng.choice(_STATES, count).astype(object),
            "age_band": np.where(
                rng.random(count) < expit(-1.0 - 0.3 * strength), "under 30", "30 and over"
            ).astype(object),
        }
        true_pd = self.true_pd(columns, soft)
        return Applicants(columns, groups, soft, true_pd, rng.random(count) < true_pd)

    def true_pd(self, columns: Columns, soft_information: FloatArray) -> FloatArray:
        """The PD of any applicant. Change a column and call again for the true effect."""
        x = auto_loan().feature_set.derive(columns)
        weakness = (685 - x["credit_score"]) / 60
        return expit(
            -2.55
            + 0.85 * weakness
            + 2.0 * (x["loan_to_value"] - 0.88)
            + 6.0 * (x["payment_to_income"] - 0.08)
            - 0.3 * (np.log(x["income"]) - 10.9)
            + 0.04 * (x["vehicle_age"] - 4)
            + 0.5 * np.exp(-np.nan_to_num(x["months_employed"], nan=12) / 24)
            + np.array([_EMPLOYMENT[level] for level in x["employment"]])
            - 0.5 * x["cosigner"]
            + 2.0 * x["fraud_flag"]
            + self.soft_effect * soft_information
        )

    def past_approvals(
        self, applicants: Applicants, *, share: float, rng: np.random.Generator
    ) -> BoolArray:
        """Whom loan officers approved: the `share` that looked safest, soft information and all."""
        judged = logit(applicants.true_pd) + rng.normal(0, 0.4, len(applicants))
        approved: BoolArray = judged <= np.quantile(judged, share)
        return approved
