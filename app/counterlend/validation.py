"""Pydantic's faults, as locations and plain sentences that hold no submitted value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from counterlend.errors import InvalidInputError
from counterlend_models.documents import did_you_mean

_MAX_FAULTS = 25
_MAX_LOCATION = 250
_PLAINER = {
    "string_pattern_mismatch": "Should be text that is not blank and has no control characters",
    "uuid_parsing": "Should be a UUID",
}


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
        message = _PLAINER.get(fault["type"], fault["msg"]).removeprefix("Value error, ")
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
