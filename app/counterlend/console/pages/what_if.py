"""What-if: a form built from the product's features, and the stored answer to its question."""

import uuid
from collections.abc import Collection, Mapping
from typing import Any

import orjson
from pydantic import BaseModel
from starlette.responses import Response

from counterlend.charts.figures import BLUE, GREY
from counterlend.console.formats import points, value
from counterlend.console.pages.decision import as_number, decision_of
from counterlend.console.plots import ENDS, Report, by_row, estimates, rule
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit, go_to
from counterlend.counterfactuals.asking import Question, get_answer
from counterlend.database.threads import in_thread
from counterlend.decisions.records import Decision
from counterlend.errors import InvalidInputError
from counterlend.keys.roles import Role
from counterlend.releases.release import Release
from counterlend.validation import invalid_field, validated
from counterlend_models.expressions import Kind

_ASKERS = Role.ORIGINATION, Role.ANALYST

pages = Pages()


class _About(BaseModel):
    decision_id: uuid.UUID | None


@pages.get("/what-if", *_ASKERS)
def blank_form(visit: Visit) -> View:
    decision, release = _subject(visit, visit.query.get("decision_id"))
    typical = release.bundle.grid.applicants
    like = starting_applicant(visit, typical)
    return _view(decision, release, _as_typed(typical.get(like, {}), {}), like=like)


@pages.post("/what-if", *_ASKERS)
async def ask(visit: Visit) -> View | Response:
    form = visit.form
    decision, release = await in_thread(_subject, visit, form.get("decision_id"))
    kinds = release.product.feature_set.kinds
    features = {
        name: _parsed(form[f"feature.{name}"], kinds[name])
        for name in release.product.feature_set.supplied
        if f"feature.{name}" in form
    }
    changes = {
        name: {form.get(f"how.{name}", "to"): _parsed(form[f"change.{name}"], kinds[name])}
        for name in release.bundle.effects.fitted
        if f"change.{name}" in form
    }
    about = {"decision_id": decision.id} if decision else {"features": features}
    try:
        if not changes:
            raise invalid_field("The change", "Fill in at least one feature to change.")
        question = validated(Question, product=visit.name, intervention=changes, **about)
        stored = await visit.service.adviser.ask(question, visit.caller)
    except InvalidInputError as error:
        return _view(decision, release, form, fault=error)
    return go_to(visit.url(f"/what-if/{stored.id}"))


@pages.get("/what-if/{answer_id:uuid}", *_ASKERS)
def answered(visit: Visit) -> View:
    with visit.service.database.read() as connection:
        wanted = visit.request.path_params["answer_id"]
        stored = get_answer(connection, visit.caller, visit.name, wanted)
    decision, release = _subject(visit, stored.decision_id)
    features, changes = (orjson.loads(x or "{}") for x in (stored.features, stored.intervention))
    answer = orjson.loads(stored.answer) | {"asked_at": stored.recorded_at, "changes": changes}
    answer["model_version"] = visit.service.catalogue.archive.get(stored.release_id).model_version
    return _view(decision, release, _as_typed(features, changes), answer=answer)


def starting_applicant(visit: Visit, names: Collection[str]) -> str:
    """Of the grid. A product file may give its applicants any names."""
    wanted = visit.query.get("like"), "middling", *names
    return next((name for name in wanted if name and name in names), "")


def _subject(visit: Visit, decision_id: str | None) -> tuple[Decision | None, Release]:
    """A stored decision is asked about under the release that made it."""
    if (wanted := validated(_About, decision_id=decision_id).decision_id) is None:
        return None, visit.release
    decision = decision_of(visit, wanted)
    return decision, visit.service.catalogue.archive.get(decision.release_id)


def _parsed(text: str, kind: Kind) -> object:
    if kind == "boolean":
        return {"yes": True, "no": False}.get(text, text)
    return as_number(text) if kind == "number" else text


def _as_typed(features: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, str]:
    """The form's fields, as someone would have filled them in."""

    def text(one: object) -> str:
        if isinstance(one, bool):
            return value(one)
        return repr(one).removesuffix(".0") if isinstance(one, float) else str(one)

    fields = {f"feature.{name}": text(one) for name, one in features.items()}
    for name, change in changes.items():
        [(how, amount)] = change.items()
        fields |= {f"how.{name}": how, f"change.{name}": text(amount)}
    return fields


def _view(
    decision: Decision | None,
    release: Release,
    typed: Mapping[str, str],
    *,
    like: str | None = None,
    answer: Report | None = None,
    fault: InvalidInputError | None = None,
) -> View:
    context = {
        "decision": decision,
        "features": release.product.feature_set,
        "bundle": release.bundle,
        "typed": typed,
        "like": like,
        "answer": answer,
        "fault": fault,
    }
    charts = {"change": _change(answer) if answer else None}
    return View("what_if.html", context, charts, 422 if fault else 200)


def _change(answer: Report) -> Chart:
    change, rescored, (low, high) = (
        answer[key] for key in ("pd_change", "rescored_pd_change", "interval")
    )
    causal = {"estimate": change, "interval": (low, high)}
    mark = {"symbol": "diamond", "size": 11, "color": GREY, "line": {"width": 1}}
    traces = [
        estimates([causal], [0], "Estimated effect", BLUE, along="x", form="+.2%"),
        {"x": [rescored], "y": [1], "mode": "markers", "marker": mark, "hoverinfo": "x"},
    ]
    changes = " and ".join(
        f"{name} {how} {value(amount)}"
        for name, asked in answer["changes"].items()
        for how, amount in asked.items()
    )
    return Chart(
        title="The change in PD",
        reading=f"Changing {changes} would move the PD by {points(change, 2)} points "
        f"({points(low, 2)} to {points(high, 2)}), where merely re-scoring says "
        f"{points(rescored, 2)}.",
        figure=by_row(
            traces,
            ["Estimated effect", "Re-scored"],
            {"tickformat": ".2~%", "rangemode": "tozero"},
            shapes=[rule("x", 0)],
            showlegend=False,
        ),
        header=["method", "pd_change", *ENDS],
        rows=[["double machine learning", change, low, high], ["re-scored", rescored, None, None]],
    )
