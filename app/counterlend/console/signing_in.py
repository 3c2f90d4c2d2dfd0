"""Signing in with an API key or a link, and signing out."""

import re

from starlette.requests import Request
from starlette.responses import Response

from counterlend.api.service import Service
from counterlend.console.rendering import render
from counterlend.console.routing import COOKIE, READERS, Pages, read_form
from counterlend.console.sessions import end_session, find_caller, start_session
from counterlend.console.visits import View, Visit, go_to
from counterlend.database.threads import in_thread
from counterlend.errors import UnauthenticatedError
from counterlend.keys.roles import Caller, Role

_LOOPBACK = "localhost", "127.0.0.1", "::1"
# Only our own pages, so that a crafted link cannot send someone elsewhere once signed in.
_OWN_PAGE = re.compile(r"/products/[!-~]*")

pages = Pages("")


@pages.open("GET", "/sign-in")
async def show_form(request: Request) -> Response:
    service: Service = request.app.state.service
    if (link := request.query_params.get("link")) is None:
        return _form(request)
    caller = await in_thread(
        lambda: find_caller(service.database, service.clock, link, is_link=True)
    )
    if caller is None:
        return _form(request, "This link has expired. Sign in with an API key.", 401)
    return await _admit(request, caller)


@pages.open("POST", "/sign-in")
async def sign_in(request: Request) -> Response:
    service: Service = request.app.state.service
    key = (await read_form(request)).get("key", "")
    try:
        caller = await service.authenticate(f"Bearer {key}".encode())
    except UnauthenticatedError:
        return _form(request, "That key is not valid. It may be cut short, or revoked.", 401)
    if caller.role is Role.METRICS:
        return _form(request, "A metrics key reads /metrics, and has no pages.", 403)
    return await _admit(request, caller)


@pages.post("/sign-out", *READERS)
def sign_out(visit: Visit) -> Response:
    end_session(visit.service.database, visit.session)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE, secure=_needs_https(visit.request), httponly=True)
    return response


def _form(request: Request, refusal: str | None = None, status: int = 200) -> Response:
    context = {"refusal": refusal, "next": _destination(request)}
    return render(View("sign_in.html", context, status=status), None)


async def _admit(request: Request, caller: Caller) -> Response:
    service: Service = request.app.state.service
    if earlier := request.cookies.get(COOKIE):
        await in_thread(end_session, service.database, earlier)
    token = await in_thread(start_session, service.database, service.clock, caller)
    response = go_to(_destination(request))
    response.set_cookie(COOKIE, token, secure=_needs_https(request), httponly=True, samesite="lax")
    return response


def _destination(request: Request) -> str:
    wanted = request.query_params.get("next", "")
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


def _needs_https(request: Request) -> bool:
    """Everywhere but on this machine, where some browsers would drop a Secure cookie."""
    # A proxy may hand us a loopback address for a browser that is really on HTTPS.
    hints = (request.headers.get(name, "") for name in ("origin", "x-forwarded-proto"))
    return request.url.hostname not in _LOOPBACK or any(h.startswith("https") for h in hints)
