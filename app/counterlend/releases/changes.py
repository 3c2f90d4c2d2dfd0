"""Change what is live. The database alone records it; workers follow within a second."""

from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.control_tables import products, releases
from counterlend.errors import (
    ConfirmationNeededError,
    ConflictError,
    NoLiveModelError,
    ReleaseRefusedError,
)
from counterlend.releases import gate
from counterlend.releases.bundles import Sealed, find_bundle, store_bundle
from counterlend.releases.definitions import (
    combine,
    policy_changes,
    same_policy,
    under_live_policy,
)
from counterlend.releases.limits import policy_breaches, tolerance_breaches
from counterlend.releases.release import Release, find_live_release, live_release
from counterlend_models.product import Product

Kind = Literal["promotion", "rollback", "policy"]


@dataclass(frozen=True, slots=True)
class Released:
    product: str
    model_version: int
    policy_version: int
    changed: bool
    warnings: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # to the policy


@dataclass(frozen=True, slots=True)
class ModelRequest:
    product: str
    version: int
    sealed: Sealed
    kind: Kind = "promotion"
    with_policy: bool = False  # take the policy of the file that it was trained from
    reason: str | None = None
    force: bool = False  # overrule the gate's objections; needs a reason
    by_alias: bool = False


def release_model(database: Database, actor: Actor, request: ModelRequest) -> Released:
    """Put a model through the gate, and make it live. A refusal is logged, then raised."""
    try:
        return _release_model(database, actor, request)
    except ReleaseRefusedError as refusal:
        record_refusal(database, actor, request.product, request.version, str(refusal))
        raise ReleaseRefusedError(f"Version {request.version} was refused. {refusal}") from None


def record_refusal(database: Database, actor: Actor, name: str, version: int, cause: str) -> None:
    with database.write() as connection:
        actor.record(connection, "release refused", name, version=version, cause=cause)


def _release_model(database: Database, actor: Actor, request: ModelRequest) -> Released:
    bundle = gate.open_servable(request.product, request.sealed)
    # Judged outside the write, which on SQLite would hold up decisions.
    with database.read() as connection:
        live = find_live_release(connection, request.product)
        recent = gate.recent_features(connection, request.product, actor.clock())
    definition, policy_version, warnings = bundle.product, 1, []
    if live is not None:
        if live.model_version == request.version and not request.with_policy:
            return Released(request.product, live.model_version, live.policy_version, False)
        if request.with_policy:
            sent = live.product.features
            definition = combine(trained=definition, policy=definition, still_sent=sent)
        else:
            definition = under_live_policy(trained=definition, live=live.product)
        policy_version = live.policy_version + (not same_policy(definition, live.product))
        warnings = _effect_on_callers(recent, live, definition)
    candidate = gate.Candidate(bundle, definition, request.with_policy, request.kind == "rollback")
    objections = gate.objections(candidate, live, recent)
    if objections and not (request.force and request.reason):
        raise ReleaseRefusedError(" ".join([*objections, "--force with --reason overrules this."]))
    if request.by_alias and definition.release.confirm_alias:
        raise ConfirmationNeededError(request.product, request.version)
    with database.write() as connection:
        store_bundle(connection, actor.clock, request.product, request.version, request.sealed)
        _go_live(
            connection,
            actor,
            definition,
            replacing=live,
            model_version=request.version,
            policy_version=policy_version,
            kind=request.kind,
            reason=request.reason,
            overruled=" ".join(objections) or None,
        )
    changes = policy_changes(live.product, definition) if live else []
    return Released(request.product, request.version, policy_version, True, warnings, changes)


def roll_back(
    database: Database, actor: Actor, name: str, *, reason: str | None = None, force: bool = False
) -> Released:
    """Return to the model before the live one. Repeating it goes further back."""
    version = rollback_target(history(database, name))
    if version is None:
        raise ConflictError(f"{name!r} has no earlier model to roll back to.")
    with database.read() as connection:
        sealed = find_bundle(connection, name, version)
    assert sealed is not None  # a foreign key
    request = ModelRequest(name, version, sealed, "rollback", reason=reason, force=force)
    return release_model(database, actor, request)


def rollback_target(past: list[dict[str, Any]]) -> int | None:
    """The model that a rollback would return to, after this `history`."""
    models: list[int] = []
    for release in past:
        if release["kind"] == "rollback":
            models.pop()
        elif models[-1:] != [release["model_version"]]:
            models.append(release["model_version"])
    return models[-2] if len(models) > 1 else None


def apply_policy(
    database: Database,
    actor: Actor,
    policy: Product,
    *,
    reason: str | None = None,
    force: bool = False,
) -> Released:
    """Release a file's policy, economics, holdout and feature list for the live model."""
    with database.read() as connection:
        live = live_release(connection, policy.name)
        trained = live.bundle.product
        definition = combine(trained=trained, policy=policy, still_sent={})
        recent = gate.recent_features(connection, policy.name, actor.clock())
    warnings = _effect_on_callers(recent, live, definition) + _left_for_training(policy, trained)
    if definition.model_dump() == live.product.model_dump():
        return Released(policy.name, live.model_version, live.policy_version, False, warnings)
    changes = policy_changes(live.product, definition)
    breaches = policy_breaches(live.bundle.model, definition, live, recent)
    objections = " ".join([*tolerance_breaches(policy, live), *breaches])
    if objections and not (force and reason):
        cause = " ".join([objections, *(f"{change}." for change in changes)])
        record_refusal(database, actor, policy.name, live.model_version, cause)
        raise ReleaseRefusedError(
            f"The file was refused. {cause} If that is meant, as in an emergency, run the same "
            'command with --force --reason "why".'
        )
    with database.write() as connection:
        _go_live(
            connection,
            actor,
            definition,
            replacing=live,
            model_version=live.model_version,
            policy_version=live.policy_version + 1,
            kind="policy",
            reason=reason,
            overruled=objections or None,
        )
    return Released(
        policy.name, live.model_version, live.policy_version + 1, True, warnings, changes
    )


def set_paused(database: Database, actor: Actor, name: str, *, paused: bool) -> None:
    is_live = (products.c.name == name) & products.c.live_release_id.is_not(None)
    with database.write() as connection:
        if not connection.execute(
            sa.update(products).where(is_live).values(paused=paused)
        ).rowcount:
            raise NoLiveModelError(name)
        actor.record(connection, "holdout paused" if paused else "holdout resumed", name)


def history(database: Database, name: str) -> list[dict[str, Any]]:
    """Who released what, when and why, oldest first."""
    shown = [column for column in releases.c if column.name != "definition"]
    with database.read() as connection:
        query = sa.select(*shown).where(releases.c.product == name).order_by(releases.c.id)
        rows = [row._asdict() for row in connection.execute(query)]
    if not rows:
        raise NoLiveModelError(name)
    return rows


def _go_live(
    connection: sa.Connection,
    actor: Actor,
    definition: Product,
    *,
    replacing: Release | None,
    **described: Any,
) -> None:
    new = sa.insert(releases).values(
        product=definition.name,
        definition=definition.model_dump_json(),
        actor=actor.name,
        recorded_at=actor.clock(),
        **described,
    )
    release_id = connection.scalar(new.returning(releases.c.id))
    unchanged = (products.c.name == definition.name) & (
        products.c.live_release_id == (replacing.id if replacing else None)
    )
    switch = sa.update(products).where(unchanged).values(live_release_id=release_id)
    if not connection.execute(switch).rowcount:
        raise ConflictError("Another release went live while this one was checked. Try again.")
    actor.record(connection, "released", definition.name, **described)


def _effect_on_callers(
    recent: list[dict[str, Any]], live: Release, definition: Product
) -> list[str]:
    refused = sorted(gate.newly_refused(recent, live.product, definition))
    return [f"Requests like recent ones now get 422, for {name}." for name in refused]


def _left_for_training(policy: Product, trained: Product) -> list[str]:
    changed = set(policy.feature_set.modelled) ^ set(trained.feature_set.modelled)
    changed |= {
        name
        for name in trained.feature_set.model_inputs & policy.features.keys()
        if policy.features[name].optional > trained.features[name].optional
    }
    changed |= {
        f"[{part}]"
        for part in ("outcome", "model", "counterfactual")
        if getattr(policy, part).model_dump() != getattr(trained, part).model_dump()
    }
    return [f"The change to {name} takes effect at the next training." for name in sorted(changed)]
