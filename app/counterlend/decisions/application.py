"""A request for a decision, and the keyed hashes that identify it."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field

from counterlend.database.connection import Database
from counterlend.database.secrets import load_secret
from counterlend_models.features import MAX_TEXT, NOT_BLANK, PRINTABLE
from counterlend_models.product import MAX_FEATURES, ProductName

MAX_REVISION = 10_000
Identifier = Annotated[str, Field(max_length=MAX_TEXT, pattern=NOT_BLANK)]
Features = Annotated[
    dict[str, Any],
    Field(max_length=MAX_FEATURES, description="As `GET /v1/products/{name}` describes them."),
]


class Application(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    product: ProductName
    application_id: Identifier
    applicant_id: Identifier | None = Field(
        default=None, description="The same for every application by one person."
    )
    revision: int = Field(default=1, ge=1, le=MAX_REVISION)
    features: Features
    groups: dict[Identifier, Annotated[str, Field(max_length=MAX_TEXT, pattern=PRINTABLE)]] = Field(
        default_factory=dict,
        max_length=50,
        description="Protected attributes, for monitoring. The model never sees them.",
    )
    dry_run: bool = False


def canonical(features: Mapping[str, Any]) -> str:
    """One text for one content: key order, `1` against `1.0`, and nulls make no difference."""
    plain = dict(features)
    for name, value in features.items():
        if type(value) is int or not value:
            if value is None:
                del plain[name]
            elif type(value) in (int, float):
                plain[name] = value + 0.0  # which also turns -0.0 into 0.0
    return orjson.dumps(plain, option=orjson.OPT_SORT_KEYS).decode()


class Identities:
    """Keyed hashes, which still match a repeat or a returning applicant after erasure."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2b(key=secret, digest_size=16)

    @classmethod
    def load(cls, database: Database) -> Self:
        return cls(load_secret(database, "fingerprints"))

    def application(self, product: str, application_id: str) -> bytes:
        return self._hash(f"application\0{product}\0{application_id}")

    def applicant(self, product: str, applicant_id: str) -> bytes:
        return self._hash(f"applicant\0{product}\0{applicant_id}")

    def content(self, application: Application, features: str, groups: str) -> bytes:
        return self._hash(
            f"content\0{application.product}\0{application.application_id}\0"
            f"{application.applicant_id or ''}\0{features}\0{groups}"
        )

    def _hash(self, text: str) -> bytes:
        keyed = self._keyed.copy()
        keyed.update(text.encode())
        return keyed.digest()
