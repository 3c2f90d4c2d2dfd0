"""The report's charts, as Plotly figures in plain dictionaries."""

from collections.abc import Sequence
from typing import Any

from counterlend.charts.figures import (
    BLUE,
    GREY,
    ORANGE,
    Figure,
    error_bars,
    guide,
    label_text,
    labelled_axis,
    make_figure,
    share_axis,
)
from counterlend.charts.states import Tile, tile_map
from counterlend_models.risk.findings import FeatureProfile, Findings, Slice


def roc(findings: Findings, bad: str, good: str) -> Figure:
    return make_figure(
        [guide([0, 1], [0, 1], "Chance"), _line(findings.roc, "Model")],
        x=share_axis(f"Share of {good} flagged"),
        y=share_axis(f"Share of {bad} flagged"),
    )


def precision_recall(findings: Findings) -> Figure:
    rate = findings.figures["default_rate"].value
    return make_figure(
        [guide([0, 1], [rate, rate], "Chance"), _line(findings.precision_recall, "Model")],
        x=share_axis("Recall"),
        y=share_axis("Precision"),
    )


def calibration(bands: Sequence[Slice], predicted: str, rate: str) -> Figure:
    top = max((max(band.mean_pd, band.default_rate.high) for band in bands), default=1)
    observed = _rates(bands, [band.mean_pd for band in bands], "Observed")
    return make_figure(
        [guide([0, top], [0, top], "Perfect"), observed],
        x=share_axis(predicted),
        y=share_axis(rate),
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
        yaxis2=share_axis(rate) | {"overlaying": "y", "side": "left", "tickmode": "auto"},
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
        return make_figure([bars], x=x, y=share_axis(predicted), showlegend=False)
    ends = [curve[0][0], curve[-1][0]]
    traces = [_line(curve, "At this value", mode="lines+markers")]
    traces += [guide(ends, [y, y], "If missing") for _, y in levels]
    return make_figure(
        traces, x={"title": {"text": label_text(feature.name, 50)}}, y=share_axis(predicted)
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
    tiles = {
        each.label: Tile(value, f"{value:.1%}", f"{each.loans:,} loans")
        for each, value in zip(slices, values, strict=True)
    }
    return tile_map(tiles, 0, top, [[0, "#fff3d6"], [1, "#f07b2e"]], absent="too few loans")


def _line(points: Sequence[tuple[float, float]], name: str, **style: Any) -> Figure:
    x, y = [x for x, _ in points], [y for _, y in points]
    return {"x": x, "y": y, "name": name, "mode": "lines", "line": {"color": BLUE}} | style


def _rates(slices: Sequence[Slice], x: Sequence[float], name: str) -> Figure:
    rates = [each.default_rate for each in slices]
    errors = error_bars([(rate.value, rate.low, rate.high) for rate in rates])
    points = list(zip(x, (rate.value for rate in rates), strict=True))
    return _line(points, name, mode="markers", marker={"color": ORANGE, "size": 7}, error_y=errors)
