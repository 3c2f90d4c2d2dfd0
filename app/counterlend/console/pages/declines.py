"""What the declines would have done: predicted against observed, and profit at each cut-off."""

import math

from counterlend.charts.figures import BLUE, ORANGE, SLATE, Figure, guide, make_figure, share_axis
from counterlend.console.formats import decimal, interval, percent, stated
from counterlend.console.plots import ENDS, Report, estimates, rule, spread
from counterlend.console.reports import latest
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit
from counterlend.keys.roles import Role
from counterlend_models.product import Policy
from counterlend_models.wording import counted

# Fixed, so that the script can turn a pointer's position into a cut-off.
_MARGIN = {"l": 64, "r": 16, "t": 30, "b": 56}
_HEIGHT = 340
_ROOM_FOR_A_LABEL = 0.15  # of the plot's width

pages = Pages()


@pages.get("/declines", Role.ANALYST)
def declines(visit: Visit) -> View:
    reports, policy = latest(visit, "holdout", "cutoff"), visit.release.product.policy
    holdout, cutoff = (report.result for report in reports)
    points = [
        one for one in (cutoff or {}).get("cutoffs", []) if one["value"]["profit"]["interval"]
    ]
    # The last candidate is 1, "approve everyone", which would squeeze the rest into a corner.
    points = [one for one in points if one["approve_below"] < 1 or policy.approve_below == 1]
    live = min(points, key=lambda one: abs(one["approve_below"] - policy.approve_below), default=0)
    context = {
        "reports": reports,
        "holdout": holdout,
        "cutoff": cutoff,
        "points": points,
        "places": _places(points),
        "start": points.index(live) if points else 0,
    }
    charts = {
        "observed": _observed(holdout, policy) if holdout else None,
        "profit": _profit(cutoff, points, policy) if cutoff and len(points) > 1 else None,
    }
    return View("declines.html", context, charts)


def _places(points: list[Report]) -> int:
    """Decimals for money. Without amounts, it is a fraction of one loan."""
    largest = max((abs(one["value"]["profit"]["estimate"]) for one in points), default=0)
    return 0 if largest >= 100 else 2 if largest >= 1 else 4


def _observed(report: Report, policy: Policy) -> Chart | None:
    bands = report["calibration"]
    measured = [one for one in bands if one["measured"]["default_rate"]["interval"]]
    if not measured:
        return None
    right = 1.08 * max(policy.decline_from, *(one["measured"]["predicted"] for one in measured))
    traces = [guide([0, right], [0, right], "Predicted")]
    # A band may span the cut-off, so it goes by where its dot is.
    drawn_from = policy.approve_below if report["cost"]["settled"] else math.inf
    for name, colour, is_below in ("Observed", BLUE, True), ("With the holdout", ORANGE, False):
        side = [
            one["measured"]
            for one in measured
            if (one["measured"]["predicted"] < drawn_from) == is_below
        ]
        rates, at = [one["default_rate"] for one in side], [one["predicted"] for one in side]
        traces.append(estimates(rates, at, name, colour))
    labels = [_label(0, "Approved", BLUE), _label(policy.decline_from, "Declined", ORANGE)]
    if policy.decline_from - policy.approve_below >= _ROOM_FOR_A_LABEL * right:
        labels.append(_label(policy.approve_below, "Referred", SLATE))
    figure = make_figure(
        traces,
        x=share_axis("The model's PD") | {"range": [0, right]},
        y=share_axis("Default rate"),
        shapes=[
            _zone(policy.approve_below, policy.decline_from, "#f1f3f6"),
            _zone(policy.decline_from, right, "#fdf1e7"),
        ],
        annotations=labels,
        height=_HEIGHT + 150,
    )
    counts = "applicants", "loans", "defaults", "predicted"
    return Chart(
        title="Predicted against observed",
        reading=_verdict(report["declined"]),
        figure=figure,
        header=["from_pd", "to_pd", *counts, "default_rate", *ENDS],
        rows=[
            [
                one["from_pd"],
                one["to_pd"],
                *(one["measured"][key] for key in counts),
                *spread(one["measured"]["default_rate"]),
            ]
            for one in bands
        ],
    )


def _verdict(declined: Report) -> str:
    rate, predicted = declined["default_rate"], declined["predicted"]
    if not rate["interval"]:
        return (
            "The declines cannot be measured yet, so only the other side of the cut-off is shown."
        )
    low, high = rate["interval"]
    if low <= predicted <= high:
        finding = "so the data do not show that the model is wrong about them"
    else:
        finding = f"so the model {'under' if predicted < low else 'over'}states their risk"
    return (
        f"Declined applicants default at {percent(rate['estimate'])} ({interval(rate)}) against a "
        f"predicted {percent(predicted)}, on {counted(declined['loans'], 'holdout loan')}, "
        f"{finding}."
    )


def _profit(report: Report, points: list[Report], policy: Policy) -> Chart:
    x = [one["approve_below"] for one in points]
    profit, low, high = zip(*(spread(one["value"]["profit"]) for one in points), strict=True)
    edge: Figure = {"x": x, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    traces: list[Figure] = [
        edge | {"y": low, "showlegend": False},
        edge | {"y": high, "name": "95% band", "fill": "tonexty", "fillcolor": "#0b62a426"},
        edge | {"y": profit, "showlegend": False, "line": {"color": BLUE, "width": 2.5}},
    ]
    advice = report["recommendation"]
    if (best := advice["approve_below"]) in x:
        mark = {"symbol": "diamond", "size": 11, "color": "#00866b"}
        traces.append(
            {"x": [best], "y": [profit[x.index(best)]], "name": "Recommended", "mode": "markers"}
            | {"marker": mark, "hoverinfo": "skip"}
        )
    fixed = {"automargin": False}
    figure = make_figure(
        traces,
        x=share_axis("Approve below this PD") | fixed | {"range": [0, x[-1] * 1.02]},
        y={"title": {"text": "Profit per application"}} | fixed,
        shapes=[rule("x", policy.approve_below)],
        annotations=[_label(policy.approve_below, "Live", SLATE) | {"y": 0.16}],
        margin=_MARGIN | {"autoexpand": False},
        height=_HEIGHT,
        hovermode=False,
    )
    figure["layout"]["legend"]["traceorder"] = "normal"
    plain = "approve_below", "approval_rate", "swap_in", "swap_out", "parity"
    valued = "default_rate", "loss", "profit"
    return Chart(
        title="Profit at each cut-off",
        reading=_advice(advice, _places(points)),
        figure=figure,
        header=[*plain, *(f"{key}{end}" for key in valued for end in ("", "_low_95", "_high_95"))],
        rows=[
            [one[key] for key in plain] + [x for key in valued for x in spread(one["value"][key])]
            for one in report["cutoffs"]
        ],
    )


def _advice(advice: Report, places: int) -> str:
    if advice["held_out"] is None:
        return f"No cut-off is recommended. {advice['reason']}"
    change, best = advice["held_out"]["profit_change"], stated(advice["approve_below"])
    if not change["interval"]:
        return f"The data point to a cut-off of {best}, but cannot say what it would gain."
    clearly = "clearly" if advice["clearly_better"] else "not clearly"
    return (
        f"The data point to a cut-off of {best}, which is {clearly} better than today's practice: "
        f"profit per application changes by {decimal(change['estimate'], places)} "
        f"({interval(change, 'decimal', places)}) on applications that had no say in choosing it."
    )


def _zone(start: float, end: float, colour: str) -> Figure:
    box = {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    return box | {"fillcolor": colour, "line": {"width": 0}, "layer": "below"}


def _label(at: float, text: str, colour: str) -> Figure:
    place = {"x": at, "y": 1, "yref": "paper", "xanchor": "left", "yanchor": "top", "xshift": 4}
    return place | {"text": text, "showarrow": False, "font": {"color": colour}}
