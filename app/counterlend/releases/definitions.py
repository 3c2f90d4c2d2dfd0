"""Join a model's product file with a policy's, into the one definition that a release serves."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from counterlend.errors import ReleaseRefusedError
from counterlend.validation import invalid_input
from counterlend_models.features import Feature
from counterlend_models.product import Product

_POLICY_PARTS = {"economics", "policy", "holdout", "release", "retention"}


def combine(*, trained: Product, policy: Product, still_sent: Mapping[str, Feature]) -> Product:
    """The model's outcome, inputs and effects, under the policy's rules, limits and wording.

    Features in `still_sent` that neither uses stay accepted, so that callers keep working.
    """
    inputs = trained.feature_set.model_inputs
    features: dict[str, dict[str, Any]] = {}
    for name, spec in trained.features.items():
        if name in inputs:
            features[name] = _shared(name, spec, policy.features.get(name, spec))
    for name, spec in policy.features.items():
        features.setdefault(name, spec.model_dump() | {"model": False})
    for name, spec in {**trained.features, **still_sent}.items():
        if name in trained.features or spec.formula is None:
            features.setdefault(name, spec.model_dump() | {"model": False, "optional": True})
    document = trained.model_dump() | policy.model_dump(include=_POLICY_PARTS)
    try:
        return Product.model_validate(document | {"features": features})
    except ValidationError as error:
        cause = invalid_input(error.errors(), under=["product"])
        raise ReleaseRefusedError(f"The model and the policy do not fit. {cause}") from None


def under_live_policy(*, trained: Product, live: Product) -> Product:
    """For a change of model alone.

    The model's own type or formula wins for a feature that the policy does not read, and features
    that only an earlier model read are no longer required.
    """
    features = dict(live.features)
    for name in trained.feature_set.model_inputs & features.keys() - live.policy_features:
        if _differ(trained.features[name], features[name]):
            features[name] = trained.features[name]
    policy = live.model_copy(update={"features": features})
    definition = combine(trained=trained, policy=policy, still_sent=features)
    document = definition.model_dump()
    for name in (
        definition.features.keys() - trained.feature_set.model_inputs - definition.policy_features
    ):
        document["features"][name]["optional"] = True
    return Product.model_validate(document)


def same_policy(one: Product, other: Product) -> bool:
    def policy_of(product: Product) -> tuple[object, ...]:
        formulas = {name: product.features[name].formula for name in product.policy_features}
        return product.model_dump(include=_POLICY_PARTS), formulas

    return policy_of(one) == policy_of(other)


def policy_changes(old: Product, new: Product) -> list[str]:
    before, after = (product.model_dump(include=_POLICY_PARTS) for product in (old, new))
    return [
        f"{part}.{key} changed"
        if isinstance(value, list)
        else f"{part}.{key}: {before[part][key]} to {value}"
        for part, table in after.items()
        for key, value in table.items()
        if value != before[part][key]
    ]


def _differ(one: Feature, other: Feature) -> bool:
    return (one.type, one.formula) != (other.type, other.formula)


def _shared(name: str, trained: Feature, policy: Feature) -> dict[str, Any]:
    if _differ(trained, policy):
        raise ReleaseRefusedError(
            f"{name} has one type or formula in the model and another in the policy. "
            "Give the changed feature a new name, or release a model with its own policy: "
            "`train --promote`, or `promote --with-policy`."
        )
    return trained.model_dump() | {
        "min": policy.min,
        "max": policy.max,
        "reason": policy.reason or trained.reason,
        # A model that never saw it missing would score a missing value arbitrarily.
        "optional": trained.optional and policy.optional,
    }
