"""Published results, again.

python -m benchmarks.evaluation_published FOLDER    (the folder that holds senate.csv and the rest)
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from counterlend.evaluation.on_files import estimate_on_file
from counterlend.evaluation.questions import Question
from counterlend_models.evaluation.results import Evaluation


class Figure(NamedTuple):
    name: str
    ours: float
    published: float
    tolerance: float


def _ask(design: Any, tape: Path, **options: Any) -> Evaluation:
    return estimate_on_file(Question(design=design, tape=str(tape), **options))


def _to_digits(name: str, ours: float, published: str) -> Figure:
    return Figure(name, ours, float(published), 0.5 * 10 ** -len(published.partition(".")[2]))


def pension(folder: Path, _: Path) -> Iterator[Figure]:
    controls = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    found = _ask(
        "dml", folder / "pension_401k.csv", outcome="net_tfa", treatment="e401", controls=controls
    )
    yield Figure("partially linear, against forests", found.estimate, 9_127, 1_313 / 2)
    yield Figure("partially linear, against XGBoost", found.estimate, 8_700, 1_360 / 2)
    yield Figure("AIPW", found.diagnostics["aipw"]["estimate"], 8_202, 1_118 / 2)


def senate(folder: Path, _: Path) -> Iterator[Figure]:
    found = _ask("rdd", folder / "senate.csv", outcome="vote", running="margin", cutoff=0)
    for name, ours, published in (
        ("jump", found.estimate, 7.414),
        ("standard error", found.std_error, 1.459),
        ("robust interval, low", found.interval[0], 4.094),
        ("robust interval, high", found.interval[1], 10.919),
        ("bandwidth", found.diagnostics["bandwidth"], 17.754),
        ("bias bandwidth", found.diagnostics["bias_bandwidth"], 28.028),
    ):
        yield Figure(name, ours, published, published / 100)
    yield _to_digits("density T", found.diagnostics["density_test"]["t"], "-0.8753")
    yield _to_digits("density p", found.diagnostics["density_test"]["p_value"], "0.3814")


def retirement(folder: Path, scratch: Path) -> Iterator[Figure]:
    table = pl.read_csv(folder / "rcp.csv", columns=["cn", "elig_year", "retired"])
    table.with_columns(pl.col("cn").log()).write_parquet(tape := scratch / "rcp.parquet")
    found = _ask(
        "rdd",
        tape,
        outcome="cn",
        running="elig_year",
        treatment="retired",
        cutoff=0,
        bandwidth=9.551734,
    )
    yield _to_digits("fuzzy effect", found.estimate, "-0.09062")
    yield _to_digits("standard error", found.std_error, "0.07162")


def schooling(folder: Path, _: Path) -> Iterator[Figure]:
    controls = [
        "exper",
        "expersq",
        "black",
        "smsa",
        "south",
        "smsa66",
        *(f"reg66{n}" for n in range(2, 10)),
    ]
    found = _ask(
        "iv",
        folder / "card.csv",
        outcome="lwage",
        treatment="educ",
        instrument="nearc4",
        controls=controls,
    )
    yield _to_digits("2SLS", found.estimate, "0.131504")
    yield _to_digits("robust error", found.std_error, "0.0541")
    yield _to_digits("Anderson-Rubin, low", found.diagnostics["anderson_rubin"][0], "0.025")
    yield _to_digits("Anderson-Rubin, high", found.diagnostics["anderson_rubin"][1], "0.285")


def minimum_wage(folder: Path, scratch: Path) -> Iterator[Figure]:
    first = pl.col("first.treat")
    table = pl.read_csv(folder / "mpdta.csv").with_columns(
        on=(first > 0) & (pl.col("year") >= first)
    )
    table.write_csv(tape := scratch / "mpdta.csv")
    found = _ask("did", tape, outcome="lemp", treatment="on", unit="countyreal", time="year")
    yield _to_digits("by group", found.estimate, "-0.0310")
    yield _to_digits("dynamic", found.diagnostics["dynamic"].estimate, "-0.0772")
    cells = found.diagnostics["cohort_effects"][:4]
    for cell, published in zip(cells, ("-0.0105", "-0.0704", "-0.1373", "-0.1008"), strict=True):
        yield _to_digits(f"cohort {cell['cohort']} in {cell['period']}", cell["effect"], published)


def tobacco(folder: Path, _: Path) -> Iterator[Figure]:
    found = _ask(
        "did",
        folder / "prop99.csv",
        outcome="PacksPerCapita",
        treatment="treated",
        unit="State",
        time="Year",
    )
    yield Figure("synthetic", found.estimate, -15.604, 0.05)


STUDIES = pension, senate, retirement, schooling, minimum_wage, tobacco

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for study in STUDIES:
            for name, ours, published, tolerance in study(Path(sys.argv[1]), Path(temporary)):
                verdict = "ok" if abs(ours - published) <= tolerance else "MISSED"
                print(f"{study.__name__}, {name}: {ours:.6g} against {published:g}: {verdict}")
