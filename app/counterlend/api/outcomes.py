"""The route that takes loan events."""

from collections.abc import Iterator

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from counterlend.api.routing import MAX_BULK_BODY, Json, TheCaller, TheService, allow
from counterlend.database.threads import in_thread
from counterlend.keys.roles import Role
from counterlend.outcomes.events import Outcome, Receipt, Report
from counterlend.outcomes.recording import Recorder
from counterlend.validation import invalid_input
from counterlend_models.product import ProductName

MAX_OUTCOMES = 5_000

router = APIRouter(tags=["Outcomes"])


class Outcomes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    product: ProductName
    # Each is validated by itself, so that one bad row does not fail its neighbours.
    outcomes: list[SkipValidation[Outcome]] = Field(max_length=MAX_OUTCOMES)


@router.post(
    "/v1/outcomes",
    dependencies=allow(Role.ORIGINATION),
    max_body_size=MAX_BULK_BODY,
    response_model=Receipt,
)
async def post_outcomes(batch: Outcomes, caller: TheCaller, service: TheService) -> Json:
    """Record loan events, in any order. A repeat changes nothing, so retry freely.

    Each refused row has an error, whose `row` counts from 0. The other rows are kept.
    """
    caller.require_product(batch.product)
    await service.learn_of(batch.product)
    product = service.catalogue.get(batch.product).release.product
    recorder = Recorder(
        service.database, service.desk.identities, service.clock, product, caller.key_id
    )
    receipt = Receipt()
    return Json(await in_thread(recorder.record, _validated(batch, receipt), receipt))


def _validated(batch: Outcomes, receipt: Receipt) -> Iterator[Report]:
    for index, row in enumerate(batch.outcomes):
        try:
            yield Report(index, **dict(Outcome.model_validate(row)))
        except ValidationError as error:
            faults = error.errors(include_input=False, include_url=False)
            receipt.refuse(index, *invalid_input(faults, known=Outcome.model_fields).fields[0])
