"""What every route shares: its caller, its service and its JSON."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Request, params
from pydantic import BaseModel
from starlette.responses import Response

from counterlend.api.service import Service
from counterlend.keys.roles import Caller, Role
from counterlend_models.product import ProductName

MAX_BODY = 1_000_000
MAX_BULK_BODY = 20_000_000
_JSON_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, option=_JSON_OPTIONS)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


TheService = Annotated[Service, Depends(_service)]
TheCaller = Annotated[Caller, Depends(_caller)]


async def _product(
    name: Annotated[ProductName, Path()], caller: TheCaller, service: TheService
) -> str:
    caller.require_product(name)
    await service.learn_of(name)
    service.catalogue.get(name)
    return name


LiveProduct = Annotated[str, Depends(_product)]


def allow(*roles: Role) -> list[params.Depends]:
    """A route's `dependencies`: these roles may call it, and so may an admin."""

    async def check(caller: TheCaller) -> None:
        caller.require(roles)

    return [params.Depends(check)]


@dataclass(frozen=True, slots=True)
class Shortcut:
    """A POST route that the gateway calls directly, since FastAPI's routing would halve its speed.

    FastAPI has the same route, from which the OpenAPI schema is made.
    """

    path: str
    body: type[BaseModel]
    roles: tuple[Role, ...]
    endpoint: Callable[[Any, Caller, Service], Awaitable[Response]]
    max_bytes: int = MAX_BODY
