"""Time every `counterlend` command as a user runs it, and print a Markdown table.

    python -m benchmarks.commands FOLDER [--only PATTERN] [--log LOG]

Each row is one run of a real process, start-up included. FOLDER keeps the simulated inputs for the
next run. PATTERN is a regular expression, looked for in each row's "case: command". LOG is a
folder that `benchmarks.serving_log --sqlite` prepared, and the run changes it.
"""

import argparse
import contextlib
import itertools
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import commands_data as data
from benchmarks import outcomes_data
from benchmarks.commands_timing import COUNTERLEND, timed
from counterlend.settings import Settings
from counterlend_models.simulator.lender import PRODUCT_FILE
from tests.support.compose import POSTGRES_SETTINGS
from tests.support.postgres import Postgres
from tests.support.processes import environment, free_port


@dataclass(frozen=True, slots=True)
class Step:
    label: str
    arguments: str = ""
    needed: bool = False  # by later steps, so it runs, unreported, even when it is not chosen
    first: Callable[[Path], object] | None = None  # prepares the working folder


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    steps: list[Step]
    # Takes an empty working folder, and fills it.
    opened: Callable[[Path], contextlib.AbstractContextManager[Settings]]


INIT = "loans.csv --name bench --outcome bad --amount amount --epsilon 0.05"
TRAIN = "bench.toml loans.csv"


def _edit(old: str, new: str) -> Callable[[Path], object]:
    def edit(work: Path) -> None:
        text = (work / "bench.toml").read_text()
        assert old in text
        (work / "bench.toml").write_text(text.replace(old, new))

    return edit


def _foreign(work: Path) -> None:
    data.write_foreign_model(work / "model.json", work / "loans.csv")
    lines = (work / "bench.toml").read_text().splitlines(keepends=True)
    (work / "foreign.toml").write_text("".join(x for x in lines if not x.startswith("kind_")))


def _on_an_empty_log(*, sqlite: bool) -> list[Step]:
    restore = Step("restore", "backup.zip", first=lambda work: (work / "home").rename(work / "old"))
    on_files = [
        Step("graph", TRAIN),
        Step("backtest", TRAIN),
        Step("holdout plan", f"{TRAIN} --monthly-applications 5000 --count 30"),
    ]
    return [
        *[Step("--help")] * sqlite,
        Step("init", f"{INIT} --treatment amount", needed=True),
        Step("train --promote", TRAIN, needed=True),
        *on_files * sqlite,
        Step("import-model", "foreign.toml model.json loans.csv", needed=True, first=_foreign),
        Step("promote", "bench 2 --with-policy --force --reason timing", needed=True),
        Step("rollback", "bench --force --reason timing"),
        Step("policy apply", "bench.toml", first=_edit("epsilon = 0.05", "epsilon = 0.04")),
        Step("history", "bench"),
        Step("holdout pause", "bench"),
        Step("holdout resume", "bench"),
        Step("keys create", "--role admin --name timing", needed=True),
        Step("keys list"),
        Step("keys revoke", "timing"),
        Step("hold place", "--product bench --reason timing", needed=True),
        Step("hold list"),
        Step("hold lift", "1"),
        Step("actions"),
        Step("score", "bench loans.csv --out scores.csv"),
        Step("stress", "bench loans.csv --times amount=1.1"),
        Step("replay", "bench"),
        *(Step(f"report {kind}", "bench") for kind in ("holdout", "cutoff", "drift", "fairness")),
        Step("estimate list", "bench"),
        Step("serve", "--workers 2"),
        *[Step("backup", "backup.zip", needed=True), restore] * sqlite,
    ]


def _on_a_model(model: str) -> list[Step]:
    """The report's rival models are left out where the settings are stated."""
    stated = _edit("[economics]", f"[model]\n{model}\ncompare = false\n[economics]")
    return [
        Step("init", INIT, needed=True),
        Step("train --promote", TRAIN, needed=True, first=stated if model else None),
        Step("score", "bench applicants.csv --out scores.csv"),
    ]


def _on_a_large_log(*, sqlite: bool) -> list[Step]:
    def elsewhere(work: Path) -> None:
        (work / "home").unlink()

    backups = [
        Step("backup", "backup.zip", needed=True),
        Step("restore", "backup.zip", first=elsewhere),
    ]
    return [
        Step("history", "auto-loan"),
        Step("outcomes import", "auto-loan outcomes.csv"),
        *(
            Step(f"report {kind}", "auto-loan")
            for kind in ("holdout", "cutoff", "drift", "fairness")
        ),
        Step("report cutoff --draft", "draft.toml auto-loan"),
        Step("export", "auto-loan --out loans.parquet"),
        Step("export --all", "auto-loan --out loans.parquet"),
        Step("retrain", "auto-loan"),
        Step("purge --dry-run", "auto-loan"),
        Step("audit", "--applicant C-1"),
        Step("erase", "--applicant C-1"),
        *backups * sqlite,
    ]


ON_A_STUDY = [
    Step(f"estimate {design}", f"study.csv --outcome bad {arguments}")
    for design, arguments in {
        "dml": "--treatment autopay --controls score,income",
        "iv": "--treatment enrolled --instrument offer --controls score,income",
        "did": "--treatment new_rule --unit branch --time month",
        "rdd": "--treatment low_rate --running score --cutoff 660",
    }.items()
]
ON_THE_DEMO = [
    Step("demo", needed=True),
    Step("replay", "auto-loan"),
    Step("stress", "auto-loan --times income=0.95"),
    Step("estimate rdd --product", "auto-loan --register edge", needed=True),
    Step("estimate retire", "auto-loan edge"),
    Step("retrain", "auto-loan"),
    Step("report challenger", "auto-loan"),
    Step("simulate"),
]


class Inputs:
    """Simulated files, each made once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextlib.contextmanager
    def tapes(
        self, shape: data.Shape, loans: int, applicants: int, work: Path, *, sqlite: bool = True
    ) -> Iterator[Settings]:
        for seed, (name, rows) in enumerate({"loans": loans, "applicants": applicants}.items()):
            file = self._folder / f"{name}-{shape.numbers}-{len(shape.levels)}-{rows}.csv"
            if not file.exists():
                data.write_tape(file, shape, rows, seed + 1)
            (work / f"{name}.csv").symlink_to(file)
        with contextlib.nullcontext() if sqlite else Postgres() as postgres:
            yield Settings(work / "home", postgres and postgres.new_database())

    @contextlib.contextmanager
    def study(self, rows: int, work: Path) -> Iterator[Settings]:
        data.write_study(work / "study.csv", rows)
        yield Settings(work / "home")

    @contextlib.contextmanager
    def demo(self, work: Path) -> Iterator[Settings]:
        # The mark of a demo's own home, so that later commands find it there.
        settings = Settings(work / "home")
        settings.in_home("demo.started").touch()
        yield settings


def _size(folder: Path) -> int:
    [unsent] = folder.glob("outcomes-*.csv")
    return int(unsent.stem.removeprefix("outcomes-"))


@contextlib.contextmanager
def log_to_move(folder: Path, work: Path) -> Iterator[Settings]:
    with (
        outcomes_data.copy_of_log(folder, _size(folder), work, sqlite=True) as copy,
        Postgres(*POSTGRES_SETTINGS) as postgres,
    ):
        yield Settings(copy.home, postgres.new_database())


@contextlib.contextmanager
def large_log(folder: Path, events: int, work: Path, *, sqlite: bool) -> Iterator[Settings]:
    size = _size(folder)
    with (
        (folder / f"outcomes-{size}.csv").open() as lines,
        (work / "outcomes.csv").open("w") as file,
    ):
        file.writelines(itertools.islice(lines, 1 + events))
    rule = '"fraud_flag or loan_to_value > 1.3"'
    (work / "draft.toml").write_text(PRODUCT_FILE.replace('"fraud_flag"', rule))
    if sqlite:
        (work / "home").symlink_to(folder / f"sqlite-{size}")
        yield Settings(work / "home")
        return
    with outcomes_data.cluster(folder) as postgres:
        yield Settings(work / "home", postgres.url(f"log_{size}"))


def cases(options: argparse.Namespace) -> Iterator[Case]:
    inputs, databases = Inputs(options.folder), ("SQLite", "PostgreSQL")
    for name in databases:
        opened = partial(inputs.tapes, data.NARROW, 3_000, 1, sqlite=name == "SQLite")
        yield Case(f"small, {name}", _on_an_empty_log(sqlite=name == "SQLite"), opened)
    for shape, variant, model in (
        (data.NARROW, "", ""),
        (data.WIDE, "", ""),
        (data.CATEGORIES, "", ""),
        (data.USUAL, ", 300 trees of depth 3", "trees = 300\ndepth = 3"),
        (data.USUAL, ", 300 trees of depth 8", "trees = 300\ndepth = 8"),
        (data.USUAL, ", 1,000 trees of depth 5", "trees = 1000\ndepth = 5"),
        (data.USUAL, ", scorecard", 'family = "scorecard"'),
    ):
        opened = partial(inputs.tapes, shape, options.loans, options.applicants)
        yield Case(f"{shape}{variant}", _on_a_model(model), opened)
    yield Case("study", ON_A_STUDY, partial(inputs.study, options.loans))
    yield Case("demo", ON_THE_DEMO, inputs.demo)
    for name in databases if options.log else ():
        opened = partial(large_log, options.log, options.events, sqlite=name == "SQLite")
        yield Case(f"large log, {name}", _on_a_large_log(sqlite=name == "SQLite"), opened)
    if options.log:
        yield Case("large log", [Step("move-to-postgresql")], partial(log_to_move, options.log))


def run(case: Case, options: argparse.Namespace) -> None:
    chosen = [bool(re.search(options.only, f"{case.name}: {step.label}")) for step in case.steps]
    if not any(chosen):
        return
    with tempfile.TemporaryDirectory(dir=options.folder) as name, case.opened(Path(name)) as home:
        for index, step in enumerate(case.steps):
            if not (chosen[index] or (step.needed and any(chosen[index:]))):
                continue
            if step.first:
                step.first(Path(name))
            words = shlex.split(f"{step.label} {step.arguments}")
            port = free_port() if words[0] in ("serve", "demo") else 0
            command = [COUNTERLEND, *words, *["--port", port] * bool(port)]
            wall, cpu, peak = timed(command, environment(home), cwd=Path(name), ready_port=port)
            if chosen[index]:
                cells = case.name, f"`{step.label}`", f"{wall:.2f}", f"{cpu:.2f}", f"{peak:,.0f}"
                print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", metavar="PATTERN", default="")
    parser.add_argument("--loans", type=int, default=20_000, help="Rows to train or estimate on.")
    parser.add_argument("--applicants", type=int, default=100_000, help="Rows to score.")
    parser.add_argument("--events", type=int, default=1_000_000, help="Rows to import.")
    parser.add_argument("--log", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| Case | Command | Wall, s | CPU, s | Peak, MB |\n| --- | --- | ---: | ---: | ---: |")
    for case in cases(options):
        run(case, options)


if __name__ == "__main__":
    main()
