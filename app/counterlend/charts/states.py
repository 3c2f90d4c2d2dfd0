"""The US states as equal tiles, so that a small state is as easy to read as a large one."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from counterlend.charts.figures import Figure, make_figure

_LAYOUT = """
AK .. .. .. .. .. .. .. .. .. ME
.. .. .. .. .. .. .. .. .. VT NH
WA ID MT ND MN WI MI .. NY MA RI
OR NV WY SD IA IL IN OH PA NJ CT
CA UT CO NE MO KY WV VA MD DE ..
.. AZ NM KS AR TN NC SC DC .. ..
.. .. .. OK LA MS AL GA .. .. ..
HI .. .. TX .. .. .. .. FL .. PR
"""
_NAMES = """
AL alabama, AK alaska, AZ arizona, AR arkansas, CA california, CO colorado, CT connecticut,
DE delaware, DC district of columbia, FL florida, GA georgia, HI hawaii, ID idaho, IL illinois,
IN indiana, IA iowa, KS kansas, KY kentucky, LA louisiana, ME maine, MD maryland,
MA massachusetts, MI michigan, MN minnesota, MS mississippi, MO missouri, MT montana, NE nebraska,
NV nevada, NH new hampshire, NJ new jersey, NM new mexico, NY new york, NC north carolina,
ND north dakota, OH ohio, OK oklahoma, OR oregon, PA pennsylvania, PR puerto rico,
RI rhode island, SC south carolina, SD south dakota, TN tennessee, TX texas, UT utah, VT vermont,
VA virginia, WA washington, WV west virginia, WI wisconsin, WY wyoming
"""

# Each state's (column, row).
TILES = {
    code: (column, row)
    for row, line in enumerate(_LAYOUT.strip().splitlines())
    for column, code in enumerate(line.split())
    if code != ".."
}
# By a level's spelling: its postal code or its name, in lower case.
CODES = {
    spelling: code
    for code, name in (entry.strip().split(" ", 1) for entry in _NAMES.split(","))
    for spelling in (code.lower(), name)
}


def state_code(level: str) -> str | None:
    return CODES.get(level.casefold())


def are_states(levels: Collection[str]) -> bool:
    known = sum(state_code(level) is not None for level in levels)
    return known >= 2 and known >= 0.7 * len(levels)


class Tile(NamedTuple):
    shade: float
    text: str
    hover: str


def tile_map(
    tiles: Mapping[str, Tile], low: float, high: float, colours: list[list[Any]], *, absent: str
) -> Figure:
    """`tiles` are keyed by a state's code or name, and any other is left out."""
    found = {state_code(spelling): tile for spelling, tile in tiles.items()}
    shades: list[list[float | None]] = [[None] * 11 for _ in range(8)]
    texts, hovers = [], []
    for code, (column, row) in TILES.items():
        tile = found.get(code)
        shades[row][column] = tile.shade if tile else None
        texts.append(f"<b>{code}</b><br>{tile.text if tile else '–'}")
        hovers.append(f"{code}: {tile.hover if tile else absent}")
    gaps = {"type": "heatmap", "xgap": 3, "ygap": 3, "hoverinfo": "skip", "showscale": False}
    land = [[1 if (x, y) in TILES.values() else None for x in range(11)] for y in range(8)]
    columns, rows = zip(*TILES.values(), strict=True)
    labels = {"x": columns, "y": rows, "mode": "text", "text": texts, "hovertext": hovers}
    return make_figure(
        [
            gaps | {"z": land, "colorscale": [[0, "#eef1f4"], [1, "#eef1f4"]]},
            gaps | {"z": shades, "zmin": low, "zmax": high, "colorscale": colours},
            labels | {"hoverinfo": "text", "textfont": {"size": 10, "color": "#111"}},
        ],
        x={"visible": False, "range": [-0.5, 10.5]},
        y={"visible": False, "range": [7.5, -0.5]},
        showlegend=False,
        margin=dict.fromkeys("lrtb", 4),
        height=360,
    )
