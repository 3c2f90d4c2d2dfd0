"""Build one worker's application: the API, with the console beside it."""

from counterlend.api.app import create_app
from counterlend.api.gateway import Gateway
from counterlend.clock import Clock
from counterlend.console import assets, reports, signing_in
from counterlend.console.pages import (
    decision,
    decisions,
    declines,
    drift,
    fairness,
    home,
    identification,
    jobs,
    overview,
    releases,
    what_if,
)
from counterlend.settings import Settings


def create_site(settings: Settings, clock: Clock) -> Gateway:
    modules = (
        *(signing_in, overview, declines, decisions, decision, what_if, drift, fairness),
        # Last, as it answers for every other address under a product.
        *(identification, releases, jobs, reports, home),
    )
    routes = [route for module in modules for route in module.pages.routes]
    return create_app(settings, clock, [assets.route, *routes])
