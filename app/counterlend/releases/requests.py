"""A promotion or rollback that was asked for on a page, and is carried out by a job."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from counterlend.clock import Clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.errors import ConflictError, NotFoundError
from counterlend.releases.bundles import find_bundle
from counterlend.releases.changes import (
    ModelRequest,
    Released,
    history,
    release_model,
    rollback_target,
)
from counterlend_models.features import NOT_BLANK


class ReleaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["promotion", "rollback"]
    version: int = Field(ge=1, lt=2**31)
    # The release that its author saw. So a second click, or a repeated job, changes nothing.
    replacing: int = Field(ge=0, lt=2**63)
    reason: str = Field(max_length=500, pattern=NOT_BLANK)
    force: bool = False
    actor: str


def release_job(database: Database, clock: Clock, name: str, arguments: dict[str, Any]) -> Released:
    """The registry's watcher then moves the `champion` alias."""
    asked, past = ReleaseRequest.model_validate(arguments), history(database, name)
    live = past[-1]
    stale = live["id"] != asked.replacing or (
        asked.kind == "rollback" and asked.version != rollback_target(past)
    )
    if stale and live["model_version"] != asked.version:
        raise ConflictError("Another release went live after you opened the page. Look again.")
    with database.read() as connection:
        sealed = find_bundle(connection, name, asked.version)
    if sealed is None:
        raise NotFoundError(f"{name!r} has no version {asked.version}.")
    request = ModelRequest(
        name, asked.version, sealed, asked.kind, reason=asked.reason, force=asked.force
    )
    return release_model(database, Actor(asked.actor, clock), request)
