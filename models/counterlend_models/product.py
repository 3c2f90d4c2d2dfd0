"""One lending product, as its TOML file describes it."""

import itertools
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, StrictFloat, StrictInt, ValidationInfo, field_validator, model_validator

from counterlend_models.arrays import FloatArray
from counterlend_models.causal.settings import Counterfactual
from counterlend_models.documents import Document, Share, did_you_mean
from counterlend_models.errors import ExpressionError
from counterlend_models.expressions import Expression, parse_expression
from counterlend_models.features import Feature, FeatureSet, Name, Sentence
from counterlend_models.governance import ReleaseLimits, Retention
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.tape_settings import Outcome, TapeSettings

MAX_FEATURES = 2_000
# Money is counted in hundredths in a 64-bit integer, with room to add a few such sums.
MAX_MONEY = 1e15

PRODUCT_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
ProductName = Annotated[str, Field(pattern=PRODUCT_NAME, max_length=64)]
Money = Annotated[StrictFloat, Field(ge=0, le=MAX_MONEY)]


class Economics(Document):
    amount: Name | Money | None = None
    loss_given_default: Share = 0.6
    margin: StrictFloat = Field(default=0.15, ge=0)

    def profit_per_unit(self, pd: FloatArray) -> FloatArray:
        """Expected, for each unit of money lent. A known outcome is a PD of 0 or 1."""
        return self.margin * (1 - pd) - self.loss_given_default * pd


class Rule(Document):
    name: Name
    when: str
    action: Literal["decline", "refer"]
    reason: Sentence


class Policy(Document):
    approve_below: Share
    decline_from: Share
    mode: Literal["live", "shadow"] = "live"
    rules: list[Rule] = Field(default=[], max_length=1_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.approve_below > self.decline_from:
            raise ValueError("approve_below cannot be above decline_from.")
        if len({rule.name for rule in self.rules}) < len(self.rules):
            raise ValueError("Two rules have the same name.")
        return self


class Band(Document):
    """The draw probability for PDs from `from_pd` up to, but not including, `to_pd`."""

    from_pd: Share
    to_pd: Share
    epsilon: Share


class Holdout(Document):
    epsilon: Share
    bands: list[Band] = Field(default=[], max_length=100)
    max_pd: Share | None = None
    max_amount: Money | None = None
    monthly_budget: Money | None = None
    monthly_count: Annotated[StrictInt, Field(ge=0, le=10**12)] | None = None
    offer_days: StrictInt = Field(default=30, ge=1, le=365)  # how long a revision keeps the draw

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.monthly_budget is not None and self.monthly_count is not None:
            raise ValueError("Give monthly_budget or monthly_count, not both.")
        spans = sorted((band.from_pd, band.to_pd) for band in self.bands)
        if any(start >= end for start, end in spans):
            raise ValueError("A band's from_pd must be below its to_pd.")
        if any(lower[1] > upper[0] for lower, upper in itertools.pairwise(spans)):
            raise ValueError("Two bands overlap.")
        return self

    @property
    def is_on(self) -> bool:
        """An epsilon of 0 turns the bands off too, so that one edit stops all draws."""
        return self.epsilon > 0


class Product(Document):
    name: ProductName
    outcome: Outcome
    tape: TapeSettings = TapeSettings()
    features: dict[Name, Feature] = Field(max_length=MAX_FEATURES)
    model: ModelSettings = ModelSettings()
    economics: Economics = Economics()
    policy: Policy
    holdout: Holdout
    counterfactual: Counterfactual = Counterfactual()
    release: ReleaseLimits = ReleaseLimits()
    retention: Retention = Field(default=Retention(), validate_default=True)

    @field_validator("retention")
    @classmethod
    def _outlast_the_horizon(cls, retention: Retention, info: ValidationInfo) -> Retention:
        outcome = info.data.get("outcome")
        return retention.outlasting(outcome.horizon_months) if outcome else retention

    @cached_property
    def feature_set(self) -> FeatureSet:
        return FeatureSet(self.features)

    @cached_property
    def conditions(self) -> list[Expression]:
        """Each rule's `when`, in the rules' order."""
        return [self._condition(rule) for rule in self.policy.rules]

    @property
    def policy_features(self) -> set[str]:
        """The features that rules and economics read, with their formulas' inputs."""
        names = {name for condition in self.conditions for name in condition.inputs}
        if isinstance(self.economics.amount, str):
            names.add(self.economics.amount)
        return self.feature_set.with_inputs(names)

    def _condition(self, rule: Rule) -> Expression:
        try:
            condition = parse_expression(rule.when, self.feature_set.kinds)
        except ExpressionError as error:
            raise ExpressionError(f"The rule {rule.name!r}: {error}") from None
        if condition.kind != "boolean":
            raise ExpressionError(f"The rule {rule.name!r} needs a condition, such as x > 0.")
        return condition

    def _require_feature(self, key: str, name: str) -> None:
        if name not in self.features:
            hint = did_you_mean(name, self.features)
            raise ValueError(f"{key} names {name!r}, which is not a feature.{hint}")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.feature_set.modelled:
            raise ValueError("The model needs at least one feature.")
        if self.outcome.column in self.features:
            raise ValueError(f"The outcome {self.outcome.column!r} cannot also be a feature.")
        amount = self.economics.amount
        if isinstance(amount, str):
            self._require_feature("economics.amount", amount)
            if self.feature_set.kinds[amount] != "number":
                raise ValueError(f"economics.amount names {amount!r}, which is not a number.")
        money_limits = self.holdout.max_amount, self.holdout.monthly_budget
        if amount is None and money_limits != (None, None):
            raise ValueError("holdout.max_amount and monthly_budget need economics.amount.")
        for treatment in self.counterfactual.treatments:
            self._require_feature("counterfactual.treatments", treatment)
        _ = self.conditions
        return self
