"""Routes that describe what is live."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from counterlend.api.routing import Json, LiveProduct, TheCaller, TheService, allow
from counterlend.keys.roles import Caller, Role
from counterlend.releases.catalogue import Live

_EVERYONE = allow(Role.ORIGINATION, Role.UNDERWRITER, Role.ANALYST)

router = APIRouter(tags=["Products"])


class ProductReply(BaseModel):
    name: str
    model_version: int
    policy_version: int
    mode: Literal["live", "shadow"]
    pd_meaning: str
    applicant_id_required: bool
    features: dict[str, Any] = Field(description="The JSON Schema of a request's `features`.")
    levels: dict[str, list[str]] = Field(description="The category values that the model knows.")
    treatments: list[str] = Field(description="What a counterfactual may change.")
    policy: dict[str, Any] | None = Field(default=None, description="Analyst and admin keys only.")
    economics: dict[str, Any] | None = None
    holdout: dict[str, Any] | None = None
    metrics: dict[str, float] | None = None
    effects: list[dict[str, Any]] | None = None


class ProductList(BaseModel):
    products: list[ProductReply]


@router.get("/v1/products", dependencies=_EVERYONE, response_model=ProductList)
async def list_products(caller: TheCaller, service: TheService) -> Json:
    """Every product that has a live release."""
    live = sorted(service.catalogue.live.items())
    return Json(
        {"products": [_reply(state, caller) for name, state in live if caller.may_use(name)]}
    )


@router.get("/v1/products/{name}", dependencies=_EVERYONE, response_model=ProductReply)
async def get_product(name: LiveProduct, caller: TheCaller, service: TheService) -> Json:
    """The live release, and the features that it takes."""
    return Json(_reply(service.catalogue.get(name), caller))


def _reply(live: Live, caller: Caller) -> dict[str, Any]:
    release, product, bundle = live.release, live.release.product, live.release.bundle
    reply = {
        "name": product.name,
        "model_version": release.model_version,
        "policy_version": release.policy_version,
        "mode": product.policy.mode,
        "pd_meaning": bundle.training["pd_meaning"],
        "applicant_id_required": product.holdout.is_on,
        "features": release.schema.json_schema(),
        "levels": bundle.model.encoder.levels,
        "treatments": product.counterfactual.treatments,
    }
    # The cut-offs would tell anyone which approvals are holdout loans.
    if caller.sees_holdout:
        reply |= product.model_dump(include={"policy", "economics"})
        reply["holdout"] = product.holdout.model_dump() | {"paused": live.paused}
        reply |= {"metrics": bundle.metrics, "effects": bundle.effects.summary()}
    return reply
