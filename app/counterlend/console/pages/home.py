"""Where each role starts, and where an unknown address ends."""

from starlette.responses import Response

from counterlend.console.rendering import menu_of, products_of
from counterlend.console.routing import READERS, Pages
from counterlend.console.visits import View, Visit, go_to
from counterlend.errors import NotFoundError

pages = Pages("")


@pages.get("/", *READERS)
def home(visit: Visit) -> View | Response:
    if products := products_of(visit):
        return go_to(f"/products/{products[0]}{menu_of(visit)[0].path}")
    return View("no_products.html")


@pages.get("/products/{name}/{rest:path}", *READERS)
def unknown(visit: Visit) -> Response:
    if not visit.request.path_params["rest"]:
        return go_to(visit.url(menu_of(visit)[0].path))
    raise NotFoundError("There is no such page.")
