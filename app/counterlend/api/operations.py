"""Health, readiness and metrics, which need no key."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from counterlend.api.draining import is_draining
from counterlend.api.problems import documented
from counterlend.api.routing import TheService
from counterlend.database.connection import DatabaseUnavailableError
from counterlend.errors import UnavailableError
from counterlend.keys.roles import Role

router = APIRouter(tags=["Operations"])


@router.get("/health")
async def health() -> dict[str, str]:
    """The process is up. Restart it if this fails."""
    return {"status": "ok"}


@router.get("/ready", responses=documented(503))
async def ready(service: TheService) -> dict[str, str]:
    """The database is in reach and the live releases are loaded. Send traffic while this holds."""
    if is_draining():
        raise UnavailableError("This server is stopping. Send requests to another.")
    if not service.is_ready:
        raise DatabaseUnavailableError("keys and releases cannot be read")
    return {"status": "ready"}


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}, **documented(401, 503)},
)
async def metrics(request: Request, service: TheService) -> Response:
    """Traffic, latency, errors and live versions. A metrics or analyst key adds the rest."""
    products = None
    if authorization := request.headers.get("authorization"):
        caller = await service.authenticate(authorization.encode("latin-1"))
        if caller.role in (Role.METRICS, Role.ANALYST, Role.ADMIN):
            products = [name for name in service.catalogue.live if caller.may_use(name)]
    content = await asyncio.to_thread(
        service.metrics.render, business_of=products, is_ready=service.is_ready
    )
    return Response(content, media_type=CONTENT_TYPE_LATEST)
