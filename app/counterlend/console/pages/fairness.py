"""The fairness page, for one attribute at a time."""

from counterlend.charts.figures import BLUE, GREY, ORANGE, SLATE, share_axis
from counterlend.charts.states import Tile, are_states, state_code, tile_map
from counterlend.console.formats import interval
from counterlend.console.plots import ENDS, Report, by_row, estimates, rule, spread
from counterlend.console.reports import latest
from counterlend.console.routing import Pages
from counterlend.console.visits import Chart, View, Visit
from counterlend.keys.roles import Role
from counterlend_models.wording import counted

_FOUR_FIFTHS = 0.8
_SHADES = [[0, "#f07b2e"], [0.5, "#fff3d6"], [1, "#9cc8ea"]]

pages = Pages()


@pages.get("/fairness", Role.ANALYST)
def fairness(visit: Visit) -> View:
    reports = latest(visit, "fairness")
    report, query = reports[0].result, visit.query
    context = {"reports": reports, "report": report, "chosen": None}
    if not report or not (attributes := report["attributes"]):
        return View("fairness.html", context)
    wanted = [one for one in attributes if one["attribute"] == query.get("attribute")]
    chosen = (wanted or [one for one in attributes if one["flagged"]] or attributes)[0]
    band = next((one for one in chosen["bands"] if one["label"] == query.get("band")), None)
    ratios = (band or chosen)["ratios"]
    is_map = are_states([one["group"] for one in chosen["ratios"]["groups"]])
    names = {one["group"]: one["group"] for one in chosen["ratios"]["groups"]}
    names |= {name: state_code(name) or name for name in names if is_map}
    charts = {
        "map": _map(ratios) if is_map else None,
        "approval": _ratios(ratios, names, "approval"),
        "denial": _ratios(ratios, names, "denial"),
        "gaps": _gaps(chosen["gaps"], names),
        "calibration": _calibration(chosen["calibration"], names),
    }
    context |= {"chosen": chosen, "band": band, "ratios": ratios, "names": names}
    return View("fairness.html", context, charts)


def _measured(ratios: Report, kind: str) -> list[Report]:
    groups = [one for one in ratios["groups"] if one[f"{kind}_ratio"]["interval"]]
    return sorted(
        groups, key=lambda one: one[f"{kind}_ratio"]["estimate"], reverse=kind == "denial"
    )


def _ratios(ratios: Report, names: dict[str, str], kind: str) -> Chart | None:
    if not (groups := _measured(ratios, kind)):
        return None
    is_approval = kind == "approval"
    limits = [_FOUR_FIFTHS] if is_approval else [_FOUR_FIFTHS, 1 / _FOUR_FIFTHS]
    reference = ratios["highest_group" if is_approval else "median_group"]
    labels: list[str] = [names.get(one["group"]) or one["group"] for one in groups]
    figures = [one[f"{kind}_ratio"] for one in groups]
    alerts = [one[f"{kind}_status"] == "alert" for one in groups]
    alerting = (
        counted(sum(alerts), "group raises", "groups raise") if any(alerts) else "none raises"
    )
    colours = [ORANGE if alert else BLUE for alert in alerts]
    return Chart(
        title=f"{kind.title()} ratio, to the {'highest' if is_approval else 'median'} group",
        reading=f"The {'lowest' if is_approval else 'highest'} is {labels[0]}, at "
        f"{figures[0]['estimate']:.2f} ({interval(figures[0], 'decimal')}) times the rate of "
        f"{names.get(reference, reference)}, and {alerting} an alert, which takes a ratio past a "
        "dashed limit and a gap that chance cannot explain.",
        figure=by_row(
            [estimates(figures, range(len(groups)), "Ratio", colours, along="x", form=".2f")],
            labels,
            {"title": {"text": "Ratio, with its 95% interval"}}
            | {"autorangeoptions": {"include": [min(limits) - 0.02, max(limits) + 0.02]}},
            shapes=[rule("x", 1, GREY, "solid"), *(rule("x", limit, ORANGE) for limit in limits)],
        ),
        header=["group", "applicants", "rate", "ratio", *ENDS, "status"],
        rows=[
            [
                one["group"],
                one["applicants"],
                one[f"{kind}_rate"]["estimate"],
                *spread(one[f"{kind}_ratio"]),
                one[f"{kind}_status"],
            ]
            for one in ratios["groups"]
        ],
    )


def _map(ratios: Report) -> Chart | None:
    groups = [one for one in _measured(ratios, "approval") if state_code(one["group"])]
    if not groups:
        return None
    tiles = {
        one["group"]: Tile(
            ratio := one["approval_ratio"]["estimate"],
            f"{ratio:.2f}",
            f"{interval(one['approval_ratio'], 'decimal')}, {one['applicants']:,} applicants",
        )
        for one in groups
    }
    below = sum(tile.shade < _FOUR_FIFTHS for tile in tiles.values())
    alerts = sum(one["approval_status"] == "alert" for one in groups)
    return Chart(
        title="Approval rate by state, against the highest",
        reading=f"Of {counted(len(groups), 'state')} with enough applicants, "
        f"{counted(below, 'is', 'are') if below else 'none is'} below four-fifths of the highest"
        + (
            f", and {alerts} with a gap beyond chance."
            if alerts
            else ", perhaps by chance."
            if below
            else "."
        ),
        figure=tile_map(tiles, 2 * _FOUR_FIFTHS - 1, 1, _SHADES, absent="too few applicants"),
        header=["state", "applicants", "approval_ratio", *ENDS],
        rows=[
            [state_code(x["group"]), x["applicants"], *spread(x["approval_ratio"])] for x in groups
        ],
    )


def _gaps(gaps: Report, names: dict[str, str]) -> Chart | None:
    groups = [one for one in gaps["groups"] if one["residual"]["interval"]]
    if not groups:
        return None
    groups.sort(key=lambda one: one["gap"]["estimate"])
    traces = [
        estimates(
            [one[key] for one in groups],
            [place + shift for place in range(len(groups))],
            name,
            colour,
            along="x",
            form="+.1%",
        )
        for key, name, colour, shift in (
            ("explained", "Explained by the features", SLATE, -0.17),
            ("residual", "Residual", BLUE, 0.17),
        )
    ]
    parts = "gap", "explained", "residual"
    return Chart(
        title="What explains the gap in approvals",
        reading=gaps["reading"],
        figure=by_row(
            traces,
            [names.get(one["group"], one["group"]) for one in groups],
            {"title": {"text": "Against all other groups"}, "tickformat": ".1~%"},
            shapes=[rule("x", 0)],
        ),
        header=["group", *(f"{key}{end}" for key in parts for end in ("", "_low_95", "_high_95"))],
        rows=[[one["group"], *(x for key in parts for x in spread(one[key]))] for one in groups],
    )


def _calibration(calibration: Report, names: dict[str, str]) -> Chart | None:
    groups = [one for one in calibration["groups"] if one["observed"]["interval"]]
    if not groups:
        return None
    groups.sort(key=lambda one: -one["predicted"])
    rows = list(range(len(groups)))
    predicted = {"x": [one["predicted"] for one in groups], "y": rows, "name": "Predicted"}
    mark = {"symbol": "diamond-open", "size": 9, "color": "#1f2933"}
    traces = [
        estimates([one["observed"] for one in groups], rows, "Observed", along="x"),
        predicted | {"mode": "markers", "marker": mark, "hoverinfo": "x+name"},
    ]
    plain = "group", "applicants", "loans", "defaults", "predicted"
    labels = [names.get(one["group"], one["group"]) for one in groups]
    return Chart(
        title="Calibration in each group",
        reading=calibration["reading"],
        figure=by_row(traces, labels, share_axis("Default rate")),
        header=[*plain, "observed", *ENDS],
        rows=[[*(one[key] for key in plain), *spread(one["observed"])] for one in groups],
    )
