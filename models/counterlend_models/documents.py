"""The base of everything that is written to a product file or a bundle."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, model_validator

Share = Annotated[StrictFloat, Field(ge=0, le=1)]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a leading space; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


class Document(BaseModel):
    """Frozen, finite, and closed to unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in sorted(data.keys() - cls.model_fields.keys()):
                hint = did_you_mean(key, cls.model_fields)
                hint = hint or f" The keys here are {', '.join(cls.model_fields)}."
                raise ValueError(f"Unknown key {key!r}.{hint}")
        return data
