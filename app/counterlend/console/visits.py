"""What a page is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse

from counterlend.api.service import Service
from counterlend.charts.figures import Figure
from counterlend.database.actions import Actor
from counterlend.keys.roles import Caller
from counterlend.releases.catalogue import Live
from counterlend.releases.release import Release


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    service: Service
    caller: Caller
    session: str
    form: Mapping[str, str]  # without its blank fields

    @property
    def name(self) -> str:
        """The product's. Empty on a page that is about none."""
        return str(self.request.path_params.get("name", ""))

    @property
    def section(self) -> str:
        """The menu's path that this page comes under, such as "/drift"."""
        return "".join(f"/{part}" for part in self.request.scope["path"].split("/")[3:4])

    @property
    def live(self) -> Live:
        return self.service.catalogue.get(self.name)

    @property
    def release(self) -> Release:
        return self.live.release

    @property
    def query(self) -> dict[str, str]:
        pairs = self.request.query_params.items()
        return {key: value.strip() for key, value in pairs if value.strip()}

    @property
    def actor(self) -> Actor:
        return Actor(self.caller.signature, self.service.clock)

    def url(self, path: str = "", **query: object) -> str:
        """Of one of this product's pages."""
        return _with_query(f"/products/{self.name}{path}", query)

    def here(self, **changes: object) -> str:
        """This page, with these parameters set, or removed by None."""
        return _with_query(self.request.scope["path"], self.query | changes)


@dataclass(frozen=True, slots=True, kw_only=True)
class Chart:
    title: str
    reading: str
    figure: Figure
    header: Sequence[str]  # of the download, which holds the figure's numbers
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True, slots=True)
class View:
    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    charts: Mapping[str, Chart | None] = field(default_factory=dict)  # `?csv=NAME` downloads one
    status: int = 200


def go_to(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def _with_query(path: str, query: Mapping[str, object]) -> str:
    given = urlencode({key: value for key, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path
