"""The page of one estimate, or of several side by side."""

import html
from collections.abc import Sequence
from pathlib import Path

from plotly.offline import get_plotlyjs

from counterlend.charts import figures
from counterlend.evaluation.cutoff_change import SideBySide
from counterlend.training.report.page import templates
from counterlend_models.evaluation.results import Evaluation, Plot, Series

_COLOURS = figures.BLUE, figures.ORANGE, figures.SLATE
_MAX_TICKS = 12


def write_page(path: Path, title: str, shown: Evaluation | SideBySide) -> None:
    """One file that needs no network."""
    comparison = shown if isinstance(shown, SideBySide) else None
    results: Sequence[Evaluation] = (
        [shown] if isinstance(shown, Evaluation) else [a.result for a in shown.attempts if a.result]
    )
    template = templates().get_template("evaluation.html")
    page = template.render(
        title=title, comparison=comparison, results=results, figure=figure, plotly=get_plotlyjs()
    )
    path.write_text(page, encoding="utf-8")


def figure(plot: Plot) -> figures.Figure:
    labels = list(
        dict.fromkeys(x for series in plot.series for x in series.x if isinstance(x, str))
    )
    # Each fit takes the colour of the means before it.
    colour, traces = -1, []
    for previous, series in zip([None, *plot.series], plot.series, strict=False):
        colour += not (series.joined and previous and not previous.joined)
        traces.append(_trace(series, labels, _COLOURS[colour % len(_COLOURS)]))
    x: figures.Figure = {"title": {"text": figures.label_text(plot.x_title, 60)}, "zeroline": False}
    if labels:
        step = 1 + (len(labels) - 1) // _MAX_TICKS
        x |= figures.labelled_axis(labels[::step]) | {"tickvals": list(range(0, len(labels), step))}
    mark = {
        "type": "line",
        "x0": plot.marked_x,
        "x1": plot.marked_x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }
    shapes = [] if plot.marked_x is None else [mark | {"line": {"dash": "dash", "width": 1}}]
    y = {"title": {"text": figures.label_text(plot.y_title, 45)}}
    return figures.make_figure(traces, x=x, y=y, shapes=shapes, showlegend=len(traces) > 1)


def _trace(series: Series, labels: list[str], colour: str) -> figures.Figure:
    trace: figures.Figure = {
        "x": [labels.index(x) if isinstance(x, str) else x for x in series.x],
        "y": series.y,
        "name": html.escape(series.name),
        "mode": "lines" if series.joined else "markers",
        "line": {"color": colour},
        "marker": {"color": colour, "size": 7},
    }
    if series.intervals:
        ends = [
            (y - low, high - y) for y, (low, high) in zip(series.y, series.intervals, strict=True)
        ]
        below, above = zip(*ends, strict=True)
        trace["error_y"] = {"array": above, "arrayminus": below, "thickness": 1, "width": 3}
    return trace
