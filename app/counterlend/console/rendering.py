"""Turn a View into a page, or into one of its charts' numbers."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import orjson
from starlette.responses import HTMLResponse, Response

from counterlend.console import formats
from counterlend.console.assets import asset_url
from counterlend.console.sessions import form_token
from counterlend.console.visits import View, Visit
from counterlend.csv_text import as_csv
from counterlend.errors import NotFoundError
from counterlend.keys.roles import Role
from counterlend_models.wording import counted

if TYPE_CHECKING:
    import jinja2


class Link(NamedTuple):
    path: str
    label: str
    roles: tuple[Role, ...] = (Role.ANALYST,)


# A role's first link is its home page.
MENU = (
    Link("", "Overview"),
    Link("/declines", "The declines"),
    Link("/queue", "Queue", (Role.UNDERWRITER, Role.ANALYST)),
    Link("/decisions", "Decisions", (Role.ORIGINATION, Role.UNDERWRITER, Role.ANALYST)),
    Link("/what-if", "What-if", (Role.ORIGINATION, Role.ANALYST)),
    Link("/drift", "Drift"),
    Link("/fairness", "Fairness"),
    Link("/identification", "Identification"),
    Link("/releases", "Releases"),
)


def menu_of(visit: Visit) -> list[Link]:
    return [link for link in MENU if visit.caller.may(link.roles)]


def products_of(visit: Visit) -> list[str]:
    return sorted(filter(visit.caller.may_use, visit.service.catalogue.live))


def render(view: View, visit: Visit | None) -> Response:
    if visit and view.status == 200 and (name := visit.query.get("csv")):
        return _download(view, visit, name)
    charts = {name: chart for name, chart in view.charts.items() if chart}
    context = {"visit": visit, "charts": charts, **view.context}
    if visit:
        context |= {"menu": menu_of(visit), "products": products_of(visit)}
        context |= {"csrf": form_token(visit.session)}
    return HTMLResponse(_templates().get_template(view.template).render(context), view.status)


def _download(view: View, visit: Visit, name: str) -> Response:
    if (chart := view.charts.get(name)) is None:
        raise NotFoundError("This page has no such chart now. Open it, and download from there.")
    headers = {"Content-Disposition": f'attachment; filename="{visit.name}-{name}.csv"'}
    # Without the byte order mark, Excel misreads every accented letter.
    content = as_csv([chart.header, *chart.rows]).encode("utf-8-sig")
    return Response(content, headers=headers, media_type="text/csv")


@functools.cache
def _templates() -> jinja2.Environment:
    # Imported by the first page, so that a worker starts no later for having a console.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("counterlend.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= formats.FILTERS | {"counted": counted, "parsed": orjson.loads}
    environment.globals |= {"asset_url": asset_url, "Role": Role, "formats": formats.FILTERS}
    return environment
