"""The drift page."""

import itertools

from counterlend.charts.figures import (
    BLUE,
    GREY,
    ORANGE,
    SLATE,
    labelled_axis,
    make_figure,
    share_axis,
)
from counterlend.console.formats import percent
from counterlend.console.plots import ENDS, Report, bars, by_row, estimates, rule, spread
from counterlend.console.reports import latest
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit
from counterlend.keys.roles import Role

_MOST_BARS = 15

pages = Pages()


@pages.get("/drift", Role.ANALYST)
def drift(visit: Visit) -> View:
    reports = latest(visit, "drift")
    if (report := reports[0].result) is None:
        return View("drift.html", {"reports": reports, "report": None})
    inputs = report["inputs"]
    features = [one for one in inputs["features"] if one["bins"]]
    wanted = [one for one in features if one["name"] == visit.query.get("feature")]
    chosen = next(iter(wanted or features), None)
    charts = {
        "psi": _psi(inputs),
        "feature": _distribution(chosen, f"{chosen['name']}, then and now" if chosen else ""),
        "score": _distribution(inputs["score"], "The score, then and now"),
        "split": _split(report["split"]),
        "arrears": _arrears(report["arrears"]),
        "months": _months([one for one in report["months"] if one["month"] < report["as_of"][:7]]),
    }
    context = {"reports": reports, "report": report, "features": features, "chosen": chosen}
    return View("drift.html", context, charts)


def _psi(inputs: Report) -> Chart | None:
    measured = [one for one in inputs["features"] if one["psi"] is not None]
    if not (shown := measured[:_MOST_BARS]):
        return None
    sizes = [one["psi"] for one in shown]
    rates = [(key, when) for key in ("missing", "unseen") for when in ("reference", "current")]
    return Chart(
        title="How far each input has moved",
        reading=inputs["reading"],
        figure=by_row(
            [bars(sizes, [ORANGE if one["alert"] else BLUE for one in shown], ".3f")],
            [one["name"] for one in shown],
            {"title": {"text": "PSI (0.1 is material)"}, "range": [0, 1.1 * max(0.1, *sizes)]},
            shapes=[rule("x", 0.1)],
        ),
        header=["feature", "psi", "alert", *map("_".join, rates)],
        rows=[
            [
                one["name"],
                one["psi"],
                one["alert"],
                *((one[k] or {}).get(when) for k, when in rates),
            ]
            for one in measured
        ],
    )


def _distribution(found: Report | None, title: str) -> Chart | None:
    if not found or not (bins := found["bins"]):
        return None
    earlier = "Training tape" if found["against"] == "tape" else "Earlier"
    traces = [
        {"type": "bar", "y": [one[key] for one in bins], "name": name, "marker": {"color": colour}}
        | {"hoverinfo": "y+name"}
        for key, name, colour in (("reference", earlier, GREY), ("current", "Now", BLUE))
    ]
    labels = [one["label"].replace(" to under ", " to <") for one in bins]
    return Chart(
        title=title,
        reading=found["reading"],
        figure=make_figure(
            traces, x=labelled_axis(labels) | {"tickangle": -50}, y=share_axis("Share"), height=360
        ),
        header=["bin", "reference", "current"],
        rows=[[one["label"], one["reference"], one["current"]] for one in bins],
    )


def _split(split: Report) -> Chart | None:
    if not split["change"] or not split["change"]["interval"]:
        return None
    parts = {"change": "Whole change", "covariate": "Who applied", "conditional": "How they repaid"}
    figures = [split[key] for key in parts]
    return Chart(
        title="Why the default rate moved",
        reading=split["reading"],
        figure=by_row(
            [estimates(figures, range(3), "Change", along="x", form="+.2%")],
            list(parts.values()),
            {"title": {"text": "Change in the default rate"}, "tickformat": ".1~%"},
            shapes=[rule("x", 0)],
        ),
        header=["part", "estimate", *ENDS],
        rows=[[key, *spread(split[key])] for key in parts],
    )


def _arrears(arrears: Report) -> Chart | None:
    if not (vintages := arrears["vintages"]):
        return None
    traces = []
    ages = sorted({one["months_on_book"] for one in vintages}, reverse=True)
    for age, colour in zip(ages, itertools.cycle((BLUE, ORANGE))):
        own = [one for one in vintages if one["months_on_book"] == age]
        x, line = [one["vintage"] for one in own], {"color": SLATE, "dash": "dash", "width": 1}
        traces += [
            estimates([one["rate"] for one in own], x, f"By month {age}", colour),
            {"x": x, "y": [one["expected"] for one in own], "name": "Expected", "mode": "lines"}
            | {"line": line, "showlegend": age == ages[-1]},
        ]
    plain = "vintage", "months_on_book", "loans", "late", "expected"
    return Chart(
        title="Early arrears by vintage",
        reading=arrears["reading"],
        figure=make_figure(traces, x={"type": "date"}, y=share_axis("Loans 30 days late")),
        header=[*plain, "rate", *ENDS],
        rows=[[*(one[key] for key in plain), *spread(one["rate"])] for one in vintages],
    )


def _months(months: list[Report]) -> Chart | None:
    """Without the month in progress, whose few days would look like a trend."""
    if len(months) < 2:
        return None
    series = {
        "approval_rate": ("Approved", BLUE),
        "mean_pd": ("Mean PD", ORANGE),
        "override_rate": ("Overridden", SLATE),
    }
    x, first, last = [one["month"] for one in months], months[0], months[-1]
    traces = [
        {"x": x, "y": [one[key] for one in months], "name": name, "line": {"color": colour}}
        | {"mode": "lines"}
        for key, (name, colour) in series.items()
    ]
    return Chart(
        title="Month by month",
        reading=f"From {first['month']} to {last['month']}, the mean PD went from "
        f"{percent(first['mean_pd'])} to {percent(last['mean_pd'])} and the policy's approval rate "
        f"from {percent(first['approval_rate'])} to {percent(last['approval_rate'])}.",
        figure=make_figure(
            traces, x={"type": "date"}, y=share_axis("Share"), hovermode="x unified"
        ),
        header=list(first),
        rows=[list(one.values()) for one in months],
    )
