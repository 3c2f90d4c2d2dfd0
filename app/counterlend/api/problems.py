"""Errors as RFC 9457 problems. They name the field, and never echo its value."""

from http import HTTPStatus
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from counterlend import errors
from counterlend.logs import log
from counterlend.validation import invalid_input
from counterlend_models.errors import ModelError

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], HTTPStatus] = {
    errors.UnauthenticatedError: HTTPStatus.UNAUTHORIZED,
    errors.ForbiddenError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.ConflictError: HTTPStatus.CONFLICT,
    errors.ReleaseRefusedError: HTTPStatus.CONFLICT,
    errors.ErasedError: HTTPStatus.GONE,
    errors.InvalidInputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    ModelError: HTTPStatus.UNPROCESSABLE_ENTITY,
    errors.UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class FieldFault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldFault]


def problem(error: BaseException) -> dict[str, Any]:
    if isinstance(error, ValidationError):
        error = invalid_input(error.errors(include_input=False, include_url=False))
    elif isinstance(error, RequestValidationError):
        # Each location starts with "body", "query" or "path".
        error = invalid_input([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
    status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), None)
    detail = str(error)
    if isinstance(error, HTTPException):
        status, detail = HTTPStatus(error.status_code), error.detail
    elif status is None:
        log.error("request failed", exc_info=error)
        status, detail = HTTPStatus.INTERNAL_SERVER_ERROR, "The service failed. See its log."
    fields = error.fields if isinstance(error, errors.InvalidInputError) else []
    return {
        "type": "about:blank",
        "title": status.phrase,
        "status": status.value,
        "detail": detail,
        "errors": [{"field": field, "message": message} for field, message in fields],
    }


def problem_response(error: Exception) -> Response:
    body = problem(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(body["status"])
    return Response(orjson.dumps(body), body["status"], headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {code: {"description": HTTPStatus(code).phrase, "content": content} for code in statuses}
