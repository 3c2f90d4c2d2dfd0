"""The report's charts, as Plotly figures in plain dictionaries."""

import html
from collections.abc import Sequence
from typing import Any, TypeAlias

from counterlend.training.report.states import CODES, TILES
from counterlend_models.risk.findings import FeatureProfile, Findings, Slice

Figure: TypeAlias = dict[str, Any]

# Told apart with any form of colour blindness.
BLUE, ORANGE, GREY = "#0b62a4", "#d55e00", "#cbd2d9"
_MAX_LABEL = 26


def roc(findings: Findings, bad: str, good: str) -> Figure:
    return make_figure(
        [_guide([0, 1], [0, 1], "Chance"), _line(findings.roc, "Model")],
        x=_share(f"Share of {good} flagged"),
        y=_share(f"Share of {bad} flagged"),
    )


def precision_recall(findings: Findings) -> Figure:
    rate = findings.figures["default_rate"].value
    return make_figure(
        [_guide([0, 1], [rate, rate], "Chance"), _line(findings.precision_recall, "Model")],
        x=_share("Recall"),
        y=_share("Precision"),
    )


def calibration(bands: Sequence[Slice], predicted: str, rate: str) -> Figure:
    top = max((max(band.mean_pd, band.default_rate.high) for band in bands), default=1)
    observed = _rates(bands, [band.mean_pd for band in bands], "Observed")
    return make_figure(
        [_guide([0, top], [0, top], "Perfect"), observed], x=_share(predicted), y=_share(rate)
    )


def bands(slices: Sequence[Slice], rate: str, predicted: str | None = None) -> Figure:
    """Bars for the loans in each band, under the observed rate and, if named, the predicted."""
    at, labels = list(range(len(slices))), [each.label for each in slices]
    loans = [each.loans for each in slices]
    traces = [
        {"type": "bar", "x": at, "y": loans, "name": "Loans", "marker": {"color": GREY}},
        _rates(slices, at, rate) | {"yaxis": "y2"},
    ]
    if predicted:
        points = list(zip(at, (each.mean_pd for each in slices), strict=True))
        marker = {"symbol": "diamond", "size": 8, "color": BLUE}
        traces.append(_line(points, predicted, mode="markers", marker=marker, yaxis="y2"))
    return make_figure(
        traces,
        x=labelled_axis([label.replace(" to under ", " to <") for label in labels]),
        y={"title": {"text": "Loans"}, "side": "right", "showgrid": False},
        yaxis2=_share(rate) | {"overlaying": "y", "side": "left", "tickmode": "auto"},
    )


def importance(features: Sequence[FeatureProfile]) -> Figure:
    sizes = [feature.importance for feature in features]
    bars = {"type": "bar", "orientation": "h", "x": sizes, "marker": {"color": BLUE}}
    return make_figure(
        [bars | {"hovertemplate": "%{x:.3f}<extra></extra>"}],
        x={"title": {"text": "Mean size of contribution (log-odds)"}},
        y=labelled_axis([feature.name for feature in features], 40) | {"autorange": "reversed"},
        height=100 + 24 * len(features),
        showlegend=False,
    )


def dependence(feature: FeatureProfile, predicted: str) -> Figure:
    curve = [(x, y) for x, y in feature.dependence if not isinstance(x, str)]
    levels = [(x, y) for x, y in feature.dependence if isinstance(x, str)]
    if not curve:
        bars = {"type": "bar", "y": [y for _, y in levels], "marker": {"color": BLUE}}
        x = labelled_axis([label for label, _ in levels])
        return make_figure([bars], x=x, y=_share(predicted), showlegend=False)
    ends = [curve[0][0], curve[-1][0]]
    traces = [_line(curve, "At this value", mode="lines+markers")]
    traces += [_guide(ends, [y, y], "If missing") for _, y in levels]
    return make_figure(
        traces, x={"title": {"text": label_text(feature.name, 50)}}, y=_share(predicted)
    )


def correlations(findings: Findings) -> Figure:
    cells = {"type": "heatmap", "z": findings.correlations, "zmin": -1, "zmax": 1}
    colours = [[0, BLUE], [0.5, "#ffffff"], [1, ORANGE]]
    axis = labelled_axis(findings.correlated) | {"zeroline": False}
    return make_figure(
        [cells | {"colorscale": colours, "texttemplate": "%{z:.2f}", "hoverinfo": "none"}],
        x=axis,
        y=axis | {"autorange": "reversed"},
        height=200 + 28 * len(findings.correlated),
    )


def state_map(slices: Sequence[Slice], values: Sequence[float], top: float) -> Figure:
    pairs = zip(slices, values, strict=True)
    found = {CODES.get(each.label): (each, value) for each, value in pairs}
    shades: list[list[float | None]] = [[None] * 11 for _ in range(8)]
    texts, hovers = [], []
    for code, (column, row) in TILES.items():
        each, value = found.get(code, (None, None))
        shades[row][column] = value
        texts.append(f"<b>{code}</b><br>" + ("–" if value is None else f"{value:.1%}"))
        hovers.append(f"{code}: {each.loans:,} loans" if each else f"{code}: too few loans")
    gaps = {"type": "heatmap", "xgap": 3, "ygap": 3, "hoverinfo": "skip", "showscale": False}
    land = [[1 if (x, y) in TILES.values() else None for x in range(11)] for y in range(8)]
    columns, rows = zip(*TILES.values(), strict=True)
    labels = {"x": columns, "y": rows, "mode": "text", "text": texts, "hovertext": hovers}
    return make_figure(
        [
            gaps | {"z": land, "colorscale": [[0, "#eef1f4"], [1, "#eef1f4"]]},
            gaps
            | {"z": shades, "zmin": 0, "zmax": top}
            | {"colorscale": [[0, "#fff3d6"], [1, "#f07b2e"]]},
            labels | {"hoverinfo": "text", "textfont": {"size": 10, "color": "#111"}},
        ],
        x={"visible": False, "range": [-0.5, 10.5]},
        y={"visible": False, "range": [7.5, -0.5]},
        showlegend=False,
        margin=dict.fromkeys("lrtb", 4),
        height=360,
    )


def make_figure(traces: list[Figure], *, x: Figure, y: Figure, **layout: Any) -> Figure:
    common = {"automargin": True, "fixedrange": True, "gridcolor": "#e9edf1"}
    return {
        "data": traces,
        "layout": {
            "height": 320,
            "margin": {"l": 55, "r": 20, "t": 30, "b": 45},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2933"},
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0},
            "xaxis": common | x,
            "yaxis": common | y,
            **layout,
        },
    }


def label_text(text: str, most: int) -> str:
    """Plotly reads tags and links in its labels, so users' text is escaped."""
    short = text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return html.escape(short, quote=False)


def labelled_axis(labels: Sequence[str], most: int = _MAX_LABEL) -> Figure:
    ticks = [label_text(label, most) for label in labels]
    return {"tickvals": list(range(len(labels))), "ticktext": ticks, "showgrid": False}


def _share(title: str) -> Figure:
    return {"title": {"text": title}, "tickformat": ".1~%", "rangemode": "tozero"}


def _line(points: Sequence[tuple[float, float]], name: str, **style: Any) -> Figure:
    x, y = [x for x, _ in points], [y for _, y in points]
    return {"x": x, "y": y, "name": name, "mode": "lines", "line": {"color": BLUE}} | style


def _guide(x: list[float], y: list[float], name: str) -> Figure:
    line = {"color": "#7b8794", "dash": "dash", "width": 1}
    return {"x": x, "y": y, "name": name, "mode": "lines", "line": line}


def _rates(slices: Sequence[Slice], x: Sequence[float], name: str) -> Figure:
    rates = [each.default_rate for each in slices]
    errors = {
        "array": [rate.high - rate.value for rate in rates],
        "arrayminus": [rate.value - rate.low for rate in rates],
        "thickness": 1,
        "width": 3,
    }
    points = list(zip(x, (rate.value for rate in rates), strict=True))
    return _line(points, name, mode="markers", marker={"color": ORANGE, "size": 7}, error_y=errors)
