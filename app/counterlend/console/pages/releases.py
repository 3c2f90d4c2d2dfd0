"""Releases: the champion against another version, the history, promotion and rollback."""

import functools

from pydantic import BaseModel, Field
from starlette.responses import Response

from counterlend.charts.figures import BLUE, ORANGE, label_text, make_figure, share_axis
from counterlend.console.formats import percent
from counterlend.console.pages.jobs import start_job
from counterlend.console.pages.what_if import starting_applicant
from counterlend.console.plots import ENDS, Report, by_row, estimates, rule
from counterlend.console.reports import latest
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit
from counterlend.database.actions import list_actions
from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError, NotFoundError
from counterlend.jobs.queue import RELEASE
from counterlend.keys.roles import Role
from counterlend.monitoring.shadow import challengers
from counterlend.releases.bundles import find_bundle, stored_versions
from counterlend.releases.changes import history, rollback_target
from counterlend.releases.requests import ReleaseRequest
from counterlend.validation import validated
from counterlend_models.bundle import Bundle
from counterlend_models.causal.grid import Cell, CellComparison, compare_grids
from counterlend_models.errors import InvalidModelError
from counterlend_models.wording import counted

_HELD_BACK = "release refused", "release awaits confirmation"
_MOST_SHOWN = 50

pages = Pages()


class _Choice(BaseModel):
    version: int | None = Field(ge=1, lt=2**31)


@pages.get("/releases", Role.ANALYST)
def releases(visit: Visit) -> View:
    database, live = visit.service.database, visit.release
    past = history(database, visit.name)
    with database.read() as connection:
        versions = stored_versions(connection, visit.name)
        challenger = challengers(connection).get(visit.name)
        held_back = list_actions(connection, visit.name, 5, only=_HELD_BACK)
    others = [version for version in reversed(versions) if version != live.model_version]
    chosen = validated(_Choice, version=visit.query.get("version")).version
    if chosen not in others:
        chosen = challenger.version if challenger else next(iter(others), None)
    other = _open(database, visit.name, chosen) if chosen else None
    in_shadow = challenger is not None and challenger.version == chosen
    reports = latest(visit, "challenger") if in_shadow else []
    shadow = reports[0].result if reports else None
    if shadow and shadow["challenger_version"] != chosen:
        shadow = None
    grid = live.bundle.grid
    compared = compare_grids(grid, other.grid).cells if other else []
    cells = [cell for one in compared for cell in (one.before, one.after)] or grid.cells
    applicants = list(dict.fromkeys(cell.applicant for cell in cells if cell.interval))
    applicant = starting_applicant(visit, applicants)
    context = {
        "applicants": applicants,
        "applicant": applicant,
        "past": past[::-1][:_MOST_SHOWN],
        "held_back": held_back,
        "others": others,
        "chosen": chosen,
        "other": other,
        "challenger": challenger and challenger.version,
        "reports": reports,
        "shadow": shadow,
        "compared": compared,
        "back_to": rollback_target(past),
    }
    charts = {
        "decisions": _decisions(shadow) if shadow and shadow["compared"] else None,
        "grid": _grid(grid.cells, compared, applicant, live.model_version, chosen),
    }
    return View("releases.html", context, charts)


@pages.post("/releases")
def release(visit: Visit) -> Response:
    if "reason" not in visit.form:
        raise InvalidInputError("Give a reason. It is kept in the release history.")
    asked = ReleaseRequest.model_validate({**visit.form, "actor": visit.caller.signature})
    return start_job(visit, RELEASE, asked.model_dump(), back="/releases")


@functools.lru_cache(2)
def _open(database: Database, name: str, version: int) -> Bundle | None:
    """None for a damaged one, which must not hide the page that rolls back."""
    with database.read() as connection:
        sealed = find_bundle(connection, name, version)
    if sealed is None:
        raise NotFoundError(f"{name!r} has no version {version}.")
    try:
        return sealed.open()
    except InvalidModelError:
        return None


def _decisions(shadow: Report) -> Chart:
    sides = {"champion": BLUE, "challenger": ORANGE}
    verdicts = list(shadow["transitions"])
    traces = [
        {"type": "bar", "name": side.title(), "marker": {"color": colour}}
        | {"x": [verdict.title() for verdict in verdicts]}
        | {"y": [shadow[side]["decisions"][one] / shadow["compared"] for one in verdicts]}
        for side, colour in sides.items()
    ]
    return Chart(
        title="The same applications, decided by each",
        reading=f"The challenger scored {counted(shadow['compared'], 'decision')} in shadow, and "
        f"would change {percent(shadow['changed_share'])} of them.",
        figure=make_figure(traces, x={}, y=share_axis("Share of applications"), height=260),
        header=["champion", "challenger", "applications"],
        rows=[
            [was, now, n] for was, row in shadow["transitions"].items() for now, n in row.items()
        ],
    )


def _grid(
    cells: list[Cell], compared: list[CellComparison], applicant: str, live: int, other: int | None
) -> Chart | None:
    series = {live: [one.before for one in compared] or cells}
    if compared and other:
        series[other] = [one.after for one in compared]
    answered = [
        row for row in range(len(series[live])) if any(one[row].interval for one in series.values())
    ]
    if not answered:
        return None
    shown = [row for row in answered if series[live][row].applicant == applicant]
    traces = []
    for (version, own), colour, side in zip(series.items(), (BLUE, ORANGE), (-1, 1), strict=False):
        figures = [{"estimate": own[i].pd_change, "interval": own[i].interval} for i in shown]
        at = [place + 0.17 * side * bool(compared) for place in range(len(shown))]
        traces.append(estimates(figures, at, f"Model {version}", colour, along="x", form="+.2%"))
    labels = [series[live][row].intervention for row in shown]
    title = f"Change in PD, if {label_text(applicant, 40)}"
    flips, moved = (sum(one.status == kind for one in compared) for kind in ("sign flip", "moved"))
    return Chart(
        title="The counterfactual grid",
        reading=f"Of {counted(len(compared), 'question')} put to both models, "
        f"{flips or 'none'} clearly changed sign and {moved or 'none'} clearly moved in size."
        if compared
        else f"Model {live}'s answers to {counted(len(answered), 'fixed question')}, which each "
        "later model is asked too.",
        figure=by_row(
            traces,
            labels,
            {"title": {"text": title}, "tickformat": ".1~%"},
            most=28,
            shapes=[rule("x", 0)],
        ),
        header=[
            "model_version",
            "applicant",
            "change",
            "pd",
            "pd_change",
            *ENDS,
            "rescored",
            "refusal",
        ],
        rows=[
            [
                version,
                cell.applicant,
                cell.intervention,
                cell.pd,
                cell.pd_change,
                *(cell.interval or (None, None)),
                cell.rescored_pd_change,
                cell.refusal,
            ]
            for version, own in series.items()
            for cell in own
        ],
    )
