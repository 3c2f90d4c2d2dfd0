"""Score a tape as the API would, in order, drawing and storing nothing."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError, NotFoundError
from counterlend.releases.bundles import find_bundle, stored_versions
from counterlend.releases.release import find_live_release
from counterlend.tapes.reader import read_tape
from counterlend.tapes.tape import Tape
from counterlend.tapes.writing import check_output, table_writer
from counterlend.training.column_names import is_identifier
from counterlend.training.score_inputs import read_inputs
from counterlend_models.arrays import Columns, take_rows
from counterlend_models.assessment import APPROVE, VERDICTS, assess, give_reasons, give_warnings
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from counterlend_models.tape_settings import TapeSettings

_BLOCK_CELLS = 400_000
_MAX_THREADS = 8
_TEXTS = ("reason_codes", "reasons", "warnings")
_OWN_COLUMNS = {"row", "pd", "score", "decision", "expected_loss", *_TEXTS, "error", "pd_meaning"}


@dataclass(frozen=True, slots=True)
class Scorer:
    product: Product
    bundle: Bundle
    model_version: int
    policy_version: int | None  # None: the policy of the file that it was trained from


@dataclass(slots=True)
class Tally:
    rows: int = 0
    warned: int = 0
    decisions: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def find_scorer(database: Database, name: str, version: int | None) -> Scorer:
    with database.read() as connection:
        live = find_live_release(connection, name)
        if live and version in (None, live.model_version):
            return Scorer(live.product, live.bundle, live.model_version, live.policy_version)
        if version and (sealed := find_bundle(connection, name, version)):
            bundle = sealed.open()
            bundle.self_test()
            return Scorer(bundle.product, bundle, version, None)
        versions = stored_versions(connection, name)
    if not versions:
        raise NotFoundError(f"No product is called {name!r}. Train or import a model first.")
    lack = f"has no version {version}" if version else "has no live model"
    raise NotFoundError(
        f"{name!r} {lack}. Choose one with --version; the latest is {versions[-1]}."
    )


def score_tape(
    scorer: Scorer,
    path: Path,
    out: Path,
    *,
    keep: Sequence[str] = (),
    settings: TapeSettings | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Tally:
    """`settings` override the product's `[tape]`. `out` is written whole or not at all."""
    product = scorer.product
    check_output(out, source=path)
    progress(f"Reading {path.name}")
    stated = settings.model_dump(exclude_unset=True) if settings else {}
    names = [spec.column or name for name, spec in product.feature_set.supplied.items()]
    tape = read_tape(
        path, expect=[*names, *keep], settings=product.tape.model_copy(update=stated), latest=True
    )
    carried = _carried(tape, keep, names)
    inputs = read_inputs(tape, product)
    tally = Tally(len(tape), notes=inputs.notes)
    tally.errors.update(dict(inputs.errors.drop_nulls().value_counts(sort=True).iter_rows()))
    if tally.errors.total() == len(tape):
        first = f"Row {carried['row'][0]:,}: {inputs.errors[0]}."
        raise InvalidInputError(f"No row of {path} can be scored. {first}")
    del tape

    size = max(_BLOCK_CELLS // len(product.features), 100)
    starts = range(0, tally.rows, size)

    def score(start: int) -> pl.DataFrame:
        rows = slice(start, start + size)
        scores = _score(scorer, take_rows(inputs.columns, rows), inputs.errors[rows])
        return carried[rows].hstack(scores)

    with table_writer(out) as write:
        for number, (start, block) in enumerate(zip(starts, _in_order(score, starts), strict=True)):
            if number % (1 + len(starts) // 10) == 0:
                progress(f"Scoring row {start + 1:,} of {tally.rows:,}")
            tally.decisions.update(dict(block["decision"].drop_nulls().value_counts().iter_rows()))
            tally.warned += block["warnings"].count()
            write(block)
    return tally


def _carried(tape: Tape, keep: Sequence[str], features: list[str]) -> pl.DataFrame:
    """Each row's number in the file, and the columns that identify it."""
    names = [tape.find(name) for name in keep] or [
        name
        for name in tape.names
        if is_identifier(name) and name not in features and not tape.is_repeated(name)
    ][:1]
    columns = {
        f"tape_{name}" if name.casefold() in _OWN_COLUMNS else name: tape.checked(name, "text")
        for name in names
    }
    return pl.DataFrame({"row": tape.row_numbers} | {k: v.values for k, v in columns.items()})


def _in_order(work: Callable[[int], pl.DataFrame], starts: range) -> Iterator[pl.DataFrame]:
    """The kernels release the interpreter's lock. Only a few blocks are ever in memory."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    waiting: deque[Future[pl.DataFrame]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for start in starts:
            waiting.append(pool.submit(work, start))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _score(scorer: Scorer, supplied: Columns, errors: pl.Series) -> pl.DataFrame:
    product, model = scorer.product, scorer.bundle.model
    assessed, is_valid = assess(product, model, supplied), errors.is_null()
    adverse = np.flatnonzero((assessed.verdict != APPROVE) & is_valid.to_numpy()).tolist()
    reasons, warnings = (
        give_reasons(product, model, assessed, adverse),
        give_warnings(model, assessed),
    )
    texts: NDArray[Any] = np.full((len(_TEXTS), len(errors)), None)
    texts[0, adverse] = ["; ".join([reason["code"] for reason in each]) for each in reasons]
    texts[1, adverse] = ["; ".join([reason["text"] for reason in each]) for each in reasons]
    texts[2, list(warnings)] = [" ".join(each) for each in warnings.values()]
    scores = pl.DataFrame(
        [
            pl.Series("pd", assessed.pd),
            pl.Series("score", assessed.score),
            pl.Series("decision", VERDICTS).gather(assessed.verdict),
            pl.Series("expected_loss", assessed.expected_loss, nan_to_null=True),
            *(pl.Series(n, t.tolist(), pl.String) for n, t in zip(_TEXTS, texts, strict=True)),
        ]
    )
    scores = scores.select(pl.when(pl.lit(is_valid)).then(pl.all()).name.keep())
    scores = scores.with_columns(error=errors)
    if product.outcome.purpose == "origination":
        return scores
    return scores.with_columns(pd_meaning=pl.lit(scorer.bundle.training["pd_meaning"]))
