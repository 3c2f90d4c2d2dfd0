"""The US states as equal tiles, so that a small state is as easy to read as a large one."""

from collections.abc import Collection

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


def are_states(levels: Collection[str]) -> bool:
    known = sum(level in CODES for level in levels)
    return known >= 2 and known >= 0.7 * len(levels)
