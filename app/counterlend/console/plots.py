"""Traces that several pages draw. A "figure" of a report is an estimate with its interval."""

from collections.abc import Mapping, Sequence
from typing import Any

from counterlend.charts.figures import BLUE, SLATE, Figure, error_bars, labelled_axis, make_figure

type Report = Mapping[str, Any]  # or any part of one, as parsed from its JSON
ENDS = "low_95", "high_95"


def spread(figure: Report | None) -> list[float | None]:
    """The estimate and both ends, as three cells of a download."""
    return [figure["estimate"], *(figure["interval"] or (None, None))] if figure else [None] * 3


def estimates(
    figures: Sequence[Report | None],
    at: Sequence[object],
    name: str,
    colour: str | Sequence[str] = BLUE,
    *,
    along: str = "y",
    form: str = ".1%",
) -> Figure:
    """A dot and its interval for each figure that has an estimate."""
    kept = [index for index, figure in enumerate(figures) if figure and figure["interval"]]
    cells: list[Any] = [spread(figures[index]) for index in kept]
    is_one = isinstance(colour, str)
    ends = f"%{{customdata[1]:{form}}} to %{{customdata[2]:{form}}}"
    return {
        along: [value for value, _, _ in cells],
        "x" if along == "y" else "y": [at[index] for index in kept],
        f"error_{along}": error_bars(cells) | {"color": colour if is_one else SLATE},
        "name": name,
        "mode": "markers",
        "marker": {"size": 9, "color": colour if is_one else [colour[index] for index in kept]},
        "customdata": cells,
        "hovertemplate": f"%{{{along}:{form}}} ({ends})<extra>{name}</extra>",
    }


def rule(axis: str, at: float, colour: str = SLATE, dash: str = "dash") -> Figure:
    """A line across the whole plot, at one value of an axis."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": at, f"{axis}1": at, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return ends | {"type": "line", "line": {"color": colour, "dash": dash, "width": 1}}


def by_row(
    traces: list[Figure], labels: Sequence[str], x: Figure, *, most: int = 22, **layout: Any
) -> Figure:
    """One row for each label, from the top down. Traces place their rows at y = 0, 1, 2…"""
    y = labelled_axis(labels, most) | {"range": [len(labels) - 0.5, -0.5]}
    layout = {"height": 110 + (30 if len(labels) < 20 else 18) * len(labels), **layout}
    return make_figure(traces, x=x, y=y, **{"showlegend": len(traces) > 1, **layout})


def bars(lengths: Sequence[float | None], colour: str | Sequence[str], form: str) -> Figure:
    return {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "width": 0.65,
        "marker": {"color": colour},
        "hovertemplate": f"%{{x:{form}}}<extra></extra>",
    }
