"""Render a bundle's report, and keep a copy in the home folder."""

import functools
from datetime import datetime
from pathlib import Path

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from counterlend.charts.states import CODES, are_states
from counterlend.releases.bundles import Sealed
from counterlend.settings import Settings
from counterlend.training.report import charts
from counterlend.training.report.points_table import points_csv, points_table
from counterlend.training.report.wording import cautions, words_for
from counterlend_models.arrays import expit
from counterlend_models.bundle import Bundle
from counterlend_models.risk.scorecard import POINTS_PER_LOG_ODDS


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("counterlend.training.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["show"] = lambda value, form: "–" if value is None else format(value, form)
    return environment


def render_report(bundle: Bundle, *, version: int | None, made: datetime) -> str:
    """One page that needs no network."""
    return (
        templates()
        .get_template("report.html")
        .render(
            bundle=bundle,
            product=bundle.product,
            facts=bundle.training,
            findings=bundle.findings,
            version=version,
            sha256=Sealed.of(bundle).sha256,
            made=made,
            words=words_for(bundle),
            cautions=cautions(bundle),
            points=points_table(bundle),
            pd_of_points=lambda points: float(expit(np.array(-points / POINTS_PER_LOG_ODDS))),
            charts=charts,
            are_states=are_states,
            state_codes=CODES,
            plotly=get_plotlyjs() if bundle.findings else "",
        )
    )


def save_report(settings: Settings, bundle: Bundle, version: int, made: datetime) -> Path:
    path = settings.in_home("reports") / bundle.product.name / f"v{version}.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render_report(bundle, version=version, made=made), encoding="utf-8")
    if bundle.model.family == "scorecard":
        path.with_name(f"v{version}-points.csv").write_text(points_csv(bundle), encoding="utf-8")
    return path
