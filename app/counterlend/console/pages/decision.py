"""One decision: its reasons, contributions and history, its review and its audit export."""

import uuid
from collections.abc import Mapping
from typing import Any

import orjson
from starlette.responses import Response

from counterlend.api.routing import Json
from counterlend.audit.export import export_subject
from counterlend.audit.subjects import Subject
from counterlend.charts.figures import BLUE, ORANGE
from counterlend.console.plots import bars, by_row
from counterlend.console.routing import READERS, Pages
from counterlend.console.visits import Chart, View, Visit, go_to
from counterlend.decisions.reading import DecisionQuery, explain, get_decision, list_decisions
from counterlend.decisions.records import Decision
from counterlend.decisions.reviews import ReviewRequest, final_of, record_review, reviews_of
from counterlend.errors import ConflictError, InvalidInputError, NotFoundError
from counterlend.keys.roles import Role
from counterlend.outcomes.standing import events_of
from counterlend.releases.release import Release
from counterlend.validation import validated

_MOST_BARS = 12
_MOST_RELATED = 50

pages = Pages()


@pages.get("/decisions/{decision_id:uuid}", *READERS)
def show(visit: Visit) -> View:
    return _view(visit)


# At the page's own address, so that its links still work when a review is refused.
@pages.post("/decisions/{decision_id:uuid}", Role.UNDERWRITER)
def review(visit: Visit) -> View | Response:
    decision, form, service = decision_of(visit), visit.form, visit.service
    fields = {key: form.get(key) for key in ("decision", "kind", "reviewer", "note")}
    reason = {"text": form.get("reason", ""), "code": form.get("code", "other")}
    try:
        asked = validated(
            ReviewRequest, **fields, reasons=[reason], amount=as_number(form.get("amount"))
        )
        record_review(service.database, service.clock, visit.caller, uuid.UUID(decision.id), asked)
    except (InvalidInputError, ConflictError) as error:
        return _view(visit, str(error), 409 if isinstance(error, ConflictError) else 422)
    return go_to(visit.url(f"/decisions/{decision.id}", reviewed=1))


# A POST, as each export is logged.
@pages.post("/decisions/{decision_id:uuid}/export", Role.ANALYST)
def export(visit: Visit) -> Response:
    decision = decision_of(visit)
    subject = Subject(product=decision.product, application_id=decision.application_id)
    record = export_subject(visit.service.database, visit.actor, subject, visit.caller)
    return Json(
        record, headers={"Content-Disposition": f'attachment; filename="{decision.id}.json"'}
    )


def decision_of(visit: Visit, decision_id: uuid.UUID | None = None) -> Decision:
    """By default, the one in the page's address."""
    wanted = decision_id or visit.request.path_params["decision_id"]
    with visit.service.database.read() as connection:
        decision = get_decision(connection, visit.caller, wanted)
    if decision.product != visit.name:
        raise NotFoundError("This decision belongs to another product.")
    return decision


def as_number(text: str | None) -> float | str | None:
    """What is not a number stays text, for its validator to refuse by name."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _view(visit: Visit, refusal: str | None = None, status: int = 200) -> View:
    decision, caller, service = decision_of(visit), visit.caller, visit.service
    query = DecisionQuery(product=decision.product, limit=_MOST_RELATED)
    with service.database.read() as connection:

        def related(key: str) -> list[Decision]:
            if (wanted := getattr(decision, key)) is None:
                return []
            theirs = query.model_copy(update={key: wanted})
            return list_decisions(connection, caller, theirs, service.desk.identities)[0]

        revisions = [(one, reviews_of(connection, one.id)) for one in related("application_id")]
        others = [
            one
            for one in related("applicant_id")
            if one.application_key != decision.application_key
        ]
        final = final_of(connection, decision)
        events = events_of(connection, decision) if caller.sees_holdout else []
    release = service.catalogue.archive.get(decision.release_id)
    inputs = _inputs(decision, release)
    context = {
        "decision": decision,
        "final": final,
        "revisions": revisions[::-1],
        "others": others,
        "events": events,
        "inputs": inputs,
        "policy": release.product.policy,
        "pd_meaning": release.bundle.training["pd_meaning"],
        "refusal": refusal,
    }
    chart = _contributions(explain(decision, release).contributions, inputs)
    return View("decision.html", context, {"contributions": chart}, status)


def _inputs(decision: Decision, release: Release) -> dict[str, Any]:
    """As they were sent, and then the formulas."""
    sent, features = orjson.loads(decision.features or "{}"), release.product.feature_set
    derived = features.derive(release.schema.columns([sent]))
    inputs = {name: sent.get(name) for name in features.supplied}
    for name in features.features.keys() - inputs.keys() & derived.keys():
        exact = float(derived[name][0])
        result = round(exact, 2) if abs(exact) >= 1_000 else float(f"{exact:.5g}")
        is_flag = features.kinds[name] == "boolean" and result == result
        inputs[name] = bool(result) if is_flag else result
    return {name: inputs[name] for name in features.features if name in inputs}


def _contributions(shares: Mapping[str, float], inputs: Mapping[str, Any]) -> Chart:
    ranked = sorted(shares.items(), key=lambda pair: -abs(pair[1]))
    shown = sorted(ranked[:_MOST_BARS], key=lambda pair: -pair[1])
    if rest := ranked[_MOST_BARS:]:
        shown.append((f"{len(rest)} more", sum(share for _, share in rest)))
    (worst, up), (best, down) = (pick(ranked, key=lambda pair: pair[1]) for pick in (max, min))
    worst, best = (
        f"the lack of {name}" if inputs.get(name) is None else name for name in (worst, best)
    )
    sizes = [share for _, share in shown]
    return Chart(
        title="What moved the PD",
        reading=f"Against a typical loan, {worst if up > 0 else 'nothing'} raised the PD most, and "
        f"{best if down < 0 else 'nothing'} lowered it most.",
        figure=by_row(
            [bars(sizes, [ORANGE if size > 0 else BLUE for size in sizes], "+.3f")],
            [name for name, _ in shown],
            {"title": {"text": "Contribution to the log-odds"}},
        ),
        header=["feature", "value", "contribution"],
        rows=[[name, inputs.get(name), share] for name, share in ranked],
    )
