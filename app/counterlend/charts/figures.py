"""What every figure shares: colours, axes, and labels that keep users' text as text."""

import html
from collections.abc import Sequence
from typing import Any

type Figure = dict[str, Any]

# Told apart with any form of colour blindness.
BLUE, ORANGE, GREY, SLATE = "#0b62a4", "#d55e00", "#cbd2d9", "#7b8794"
_BARE = {"showgrid": False, "zeroline": False}
_MAX_LABEL = 26


def make_figure(traces: list[Figure], *, x: Figure, y: Figure, **layout: Any) -> Figure:
    common = {"automargin": True, "fixedrange": True, "gridcolor": "#e9edf1"}
    common |= {"ticklabelstandoff": 4, "zerolinecolor": "#9aa5b1"}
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
    return {"tickvals": list(range(len(labels))), "ticktext": ticks} | _BARE


def share_axis(title: str) -> Figure:
    return {"title": {"text": title}, "tickformat": ".1~%", "rangemode": "tozero"}


def guide(x: list[float], y: list[float], name: str) -> Figure:
    line = {"color": SLATE, "dash": "dash", "width": 1}
    return {"x": x, "y": y, "name": name, "mode": "lines", "line": line}


def error_bars(points: Sequence[tuple[float, float, float]]) -> Figure:
    """From each point's value, and the two ends of its interval."""
    return {
        "array": [high - value for value, _, high in points],
        "arrayminus": [value - low for value, low, _ in points],
        "thickness": 1,
        "width": 3,
    }
