"""Routes for auditors and for data protection. Ids travel in the body, which proxies do not log."""

from typing import Any

from fastapi import APIRouter

from counterlend.api.problems import documented
from counterlend.api.routing import Json, LiveProduct, TheCaller, TheService, allow
from counterlend.api.service import Service
from counterlend.audit.erasure import Erased, erase_subject
from counterlend.audit.export import export_subject
from counterlend.audit.subjects import Subject
from counterlend.database.actions import Actor
from counterlend.database.threads import in_thread
from counterlend.keys.roles import Caller, Role
from counterlend.releases.changes import history

_AUDITORS = allow(Role.ANALYST)

router = APIRouter(tags=["Audit"])


@router.post(
    "/v1/audit/export",
    dependencies=_AUDITORS,
    response_model=dict[str, Any],
    responses=documented(410),
)
async def export(subject: Subject, caller: TheCaller, service: TheService) -> Json:
    """All that is stored about one applicant or application."""
    actor = _actor(caller, service)
    return Json(await in_thread(export_subject, service.database, actor, subject, caller))


@router.post(
    "/v1/audit/erase", dependencies=allow(), response_model=Erased, responses=documented(409)
)
async def erase(subject: Subject, caller: TheCaller, service: TheService) -> Json:
    """Erase one applicant's or application's personal data, for good."""
    actor = _actor(caller, service)
    return Json(await in_thread(erase_subject, service.database, actor, subject, caller))


@router.get("/v1/products/{name}/releases", dependencies=_AUDITORS, response_model=dict[str, Any])
async def list_releases(name: LiveProduct, service: TheService) -> Json:
    """Who released what, when and why, oldest first."""
    return Json({"releases": await in_thread(history, service.database, name)})


def _actor(caller: Caller, service: Service) -> Actor:
    return Actor(caller.signature, service.clock)
