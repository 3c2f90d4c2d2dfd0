"""What stands between a browser and a page: the session, the role, forged forms and errors."""

import hmac
import inspect
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from counterlend.api.problems import problem
from counterlend.api.service import Service
from counterlend.console.rendering import render
from counterlend.console.sessions import find_caller, form_token
from counterlend.console.visits import View, Visit, go_to
from counterlend.database.threads import in_thread
from counterlend.errors import ForbiddenError
from counterlend.keys.roles import Role
from counterlend_models.product import MAX_FEATURES

COOKIE = "counterlend_session"
READERS = Role.ORIGINATION, Role.UNDERWRITER, Role.ANALYST
_MAX_FIELDS = 3 * MAX_FEATURES + 10
_HEADERS = {
    # Plotly styles its charts inline. No script is inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORGED = "This form is out of date, or came from another site. Reload the page and try again."


class Pages:
    """Routes, each of a function from a Visit to a View or a Response.

    A plain function runs in a thread, and may block.
    """

    def __init__(self, prefix: str = "/products/{name}") -> None:
        self.routes: list[Route] = []
        self._prefix = prefix

    def get[Page: Callable[..., Any]](self, path: str, *roles: Role) -> Callable[[Page], Page]:
        return self._signed_in("GET", path, roles)

    def post[Page: Callable[..., Any]](self, path: str, *roles: Role) -> Callable[[Page], Page]:
        return self._signed_in("POST", path, roles)

    def open[Page: Callable[..., Any]](self, method: str, path: str) -> Callable[[Page], Page]:
        """For a function from a Request to a Response, which needs no session."""
        return lambda page: self._add(method, path, page, page)

    def _signed_in[Page: Callable[..., Any]](
        self, method: str, path: str, roles: tuple[Role, ...]
    ) -> Callable[[Page], Page]:
        def register(page: Page) -> Page:
            return self._add(method, path, page, lambda request: _visit(request, page, roles))

        return register

    def _add[Page: Callable[..., Any]](
        self, method: str, path: str, page: Page, answer: Callable[[Request], Awaitable[Response]]
    ) -> Page:
        async def endpoint(request: Request) -> Response:
            try:
                response = await answer(request)
            except Exception as error:
                fault = problem(error)
                view = View("error.html", {"fault": fault}, status=fault["status"])
                response = render(view, getattr(request.state, "visit", None))
            response.headers.update(_HEADERS)
            return response

        route = Route(self._prefix + path, endpoint, methods=[method], include_in_schema=False)
        self.routes.append(route)
        return page


async def read_form(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise ForbiddenError(_FORGED)
    text = (await request.body()).decode(errors="replace")
    try:
        pairs = parse_qsl(text, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise HTTPException(413, f"A form may have at most {_MAX_FIELDS:,} fields.") from None
    return {key: value.strip() for key, value in pairs if value.strip()}


async def _visit(request: Request, page: Callable[..., Any], roles: tuple[Role, ...]) -> Response:
    service: Service = request.app.state.service
    token, is_post = request.cookies.get(COOKIE, ""), request.method == "POST"
    caller = await in_thread(find_caller, service.database, service.clock, token) if token else None
    if not caller:
        target = f"{request.scope['path']}?{request.query_params}".rstrip("?")
        back = "" if is_post or target == "/" else f"?{urlencode({'next': target})}"
        return go_to(f"/sign-in{back}")
    form = await read_form(request) if is_post else {}
    visit = request.state.visit = Visit(request, service, caller, token, form)
    sent = form.pop("csrf", "").encode()
    if is_post and not hmac.compare_digest(sent, form_token(token).encode()):
        raise ForbiddenError(_FORGED)
    caller.require(roles)
    if visit.name:
        caller.require_product(visit.name)
        await service.learn_of(visit.name)
        service.catalogue.get(visit.name)

    def shown(result: View | Response) -> Response:
        return render(result, visit) if isinstance(result, View) else result

    if inspect.iscoroutinefunction(page):
        return await in_thread(shown, await page(visit))
    return await in_thread(lambda: shown(page(visit)))
