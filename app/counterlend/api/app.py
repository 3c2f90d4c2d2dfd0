"""Build one worker's ASGI application."""

from collections.abc import Iterable
from importlib import metadata, resources
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute
from starlette.staticfiles import StaticFiles

from counterlend.api import (
    audit,
    counterfactuals,
    decisions,
    drift,
    fairness,
    identification,
    jobs,
    operations,
    outcomes,
    products,
    reports,
    reviews,
)
from counterlend.api.gateway import Gateway
from counterlend.api.problems import STATUSES, Problem, documented, problem_response
from counterlend.api.routing import MAX_BODY
from counterlend.api.service import Service
from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.settings import Settings

# The gateway checks the key. This tells OpenAPI about it.
_BEARER = Depends(HTTPBearer(auto_error=False, scheme_name="API key"))


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        return schema


def create_app(settings: Settings, clock: Clock, pages: Iterable[BaseRoute] = ()) -> Gateway:
    """The database must already be migrated."""
    service = Service(Database(settings), clock)
    api = _Api(
        title="Counterlend",
        version=metadata.version("counterlend"),
        summary="Credit decisions, a random holdout and counterfactuals.",
        lifespan=lambda _: service.running(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY,
        # FastAPI's own telemetry would record exception messages and query strings.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    api.state.service = service
    errors = documented(400, 401, 403, 404, 413, 415, 422, 503)
    for module in (
        *(decisions, reviews, outcomes, counterfactuals, products),
        *(drift, fairness, reports, jobs, identification, audit),
    ):
        api.include_router(module.router, dependencies=[_BEARER], responses=errors)
    api.include_router(operations.router)
    for kind in (*STATUSES, HTTPException, RequestValidationError, Exception):
        api.add_exception_handler(kind, _as_problem)

    assets = str(resources.files("fastapi_swagger.resources"))
    api.mount("/docs/assets", StaticFiles(directory=assets))
    api.get("/docs", include_in_schema=False)(_docs)
    api.router.routes.extend(pages)
    return Gateway(api, service, [*decisions.shortcuts, *counterfactuals.shortcuts])


async def _as_problem(_: Request, error: Exception) -> Response:
    return problem_response(error)


async def _docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Counterlend API",
        swagger_js_url="docs/assets/swagger-ui-bundle.js",
        swagger_css_url="docs/assets/swagger-ui.css",
        swagger_favicon_url="docs/assets/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None},
    )
