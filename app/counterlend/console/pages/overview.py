"""The overview: volume, the decision mix, what is live, the holdout's spending and open alerts."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Any, NamedTuple

from starlette.responses import Response

from counterlend.charts.figures import BLUE, GREY, ORANGE, make_figure
from counterlend.console.formats import day, percent
from counterlend.console.reports import latest
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit, go_to
from counterlend.database.threads import in_thread
from counterlend.decisions.budget import Budget
from counterlend.evaluation.entries import list_entries
from counterlend.keys.roles import Role
from counterlend.monitoring.activity import Day, read_activity
from counterlend.monitoring.stored import MONITORS
from counterlend.releases.changes import history, set_paused
from counterlend_models.wording import counted

_PERIODS = {"30": "30 days", "91": "13 weeks", "364": "A year"}
_DAILY_UP_TO = 91
_OUTCOMES = {
    "approve": ("Approved", BLUE),
    "holdout": ("Holdout", "#00866b"),
    "refer": ("Referred", GREY),
    "decline": ("Declined", ORANGE),
}
_SUBJECT = {"drift": "feature", "fairness": "attribute"}  # the parameter that shows one
_FAILED_CHECK = "Do not rely on this estimate until its check passes."

pages = Pages()


class Spending(NamedTuple):
    used: float
    limit: float | None
    is_money: bool


@pages.get("", Role.ANALYST)
def overview(visit: Visit) -> View:
    now, product = visit.service.clock(), visit.release.product
    period = visit.query.get("days", "") if visit.query.get("days") in _PERIODS else "30"
    budget = Budget.of(product, now)
    measure = budget or Budget(visit.name, now.date().replace(day=1), "loans", 0)
    with visit.service.database.read() as connection:
        activity, entries = (
            read_activity(connection, visit.name),
            list_entries(connection, visit.release),
        )
        used = measure.spent_so_far(connection)
    days = [now.date() - timedelta(days=back) for back in reversed(range(int(period)))]
    shown = {one: activity.days.get(one, Day()) for one in days}
    total = sum(shown.values(), Day())
    *monitors, holdout = latest(visit, *MONITORS, "holdout")
    alerts: list[dict[str, Any]] = [
        alert | {"url": visit.url(f"/{report.kind}", **{_SUBJECT[report.kind]: alert["subject"]})}
        for report in monitors
        for alert in report.alerts
    ]
    alerts += [
        {"code": "failed_check", "subject": entry.name, "reading": entry.check_reading}
        | {"action": _FAILED_CHECK, "url": visit.url("/identification")}
        for entry in entries
        if entry.status == "failed"
    ]
    context = {
        "periods": _PERIODS,
        "period": period,
        "total": total,
        "ever": bool(activity.days),
        "is_complete": activity.is_complete,
        "released": history(visit.service.database, visit.name)[-1],
        "spending": Spending(used, budget.allowed if budget else None, measure.unit == "cents"),
        "monitors": monitors,
        "alerts": alerts,
        "holdout": holdout.result,
    }
    return View(
        "overview.html", context, {"volume": _volume(shown, total) if total.total else None}
    )


@pages.post("/holdout")
async def pause_or_resume(visit: Visit) -> Response:
    paused = visit.form.get("draws") != "resume"
    await in_thread(
        lambda: set_paused(visit.service.database, visit.actor, visit.name, paused=paused)
    )
    await visit.service.catch_up()
    return go_to(visit.url())


def _volume(days: dict[date, Day], total: Day) -> Chart:
    step, first = 1 if len(days) <= _DAILY_UP_TO else 7, min(days)
    unit = "day" if step == 1 else "week"
    spans: dict[date, Day] = defaultdict(Day)
    for one, counts in days.items():
        spans[one - timedelta(days=(one - first).days % step)] += counts
    x = [start.isoformat() for start in spans]
    traces = [
        {"type": "bar", "x": x, "y": [getattr(counts, key) for counts in spans.values()]}
        | {"name": label, "marker": {"color": colour}}
        for key, (label, colour) in _OUTCOMES.items()
    ]
    figure = make_figure(
        traces,
        x={"showgrid": False, "tickformat": "%-d %b"},
        y={"title": {"text": f"Decisions a {unit}"}},
        barmode="stack",
        hovermode="x unified",
    )
    figure["layout"]["legend"]["traceorder"] = "normal"
    return Chart(
        title="Volume and decision mix",
        reading=f"Of {counted(total.total, 'decision')} since {day(first)}, the policy approved "
        f"{percent(total.approve / total.total)} and the holdout another "
        f"{percent(total.holdout / total.total)}, before any review.",
        figure=figure,
        header=[f"{unit}_starting", *_OUTCOMES],
        rows=[[start, *(getattr(one, key) for key in _OUTCOMES)] for start, one in spans.items()],
    )
