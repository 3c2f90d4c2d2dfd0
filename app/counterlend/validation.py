"""Pydantic's faults, as locations and plain sentences that hold no submitted value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from counterlend.errors import InvalidInputError
from counterlend_models.documents import did_you_mean
from counterlend_models.features import NOT_BLANK, PRINTABLE
from counterlend_models.product import PRODUCT_NAME

_MAX_FAULTS = 25
_MAX_LOCATION = 250
_PATTERNS = {
    NOT_BLANK: "Should be text that is not blank and has no control characters",
    PRINTABLE: "Should be text that has no control characters",
    PRODUCT_NAME: "Should start with a letter or a digit, and hold only those, '-', '_' and '.'",
}


def plain_message(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "uuid_parsing":
        return "Should be a UUID"
    message: str = _PATTERNS.get(fault.get("ctx", {}).get("pattern"), fault["msg"])
    return message.removeprefix("Value error, ")


def invalid_input(
    faults: Sequence[Mapping[str, Any]],
    *,
    under: Sequence[str] = (),
    known: Iterable[str] = (),
    whole: str = "body",
) -> InvalidInputError:
    """`under` prefixes each location, and `known` are the keys to suggest for an unknown one."""
    fields = []
    for fault in faults[:_MAX_FAULTS]:
        parts = [str(part)[:_MAX_LOCATION] for part in (*under, *fault["loc"])]
        # Escaped, because a caller's key may be a lone surrogate, which JSON cannot carry back.
        location = ".".join(parts).encode(errors="backslashreplace").decode() or whole
        message = plain_message(fault)
        if fault["type"] == "extra_forbidden":
            message = f"Not a known name.{did_you_mean(parts[-1], known)}"
        fields.append((location, message if message.endswith((".", "?")) else f"{message}."))
    return InvalidInputError(" ".join(f"{where}: {what}" for where, what in fields), fields)


def validated[Model: BaseModel](model: type[Model], **fields: object) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid_input(error.errors(), whole="options") from None


def invalid_field(location: str, message: str) -> InvalidInputError:
    return InvalidInputError(f"{location}: {message}", [(location, message)])
