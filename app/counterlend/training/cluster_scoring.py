"""Score a folder of Parquet files on a Dask cluster, each part into a part of the same name."""

from collections.abc import Sequence
from pathlib import Path

from counterlend.disk import written_whole
from counterlend.errors import InvalidInputError
from counterlend.evaluation.cluster import require_parts, runner_at
from counterlend.training.scoring import Scorer, Tally, score_tape
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from counterlend_models.tape_settings import TapeSettings


def score_on_cluster(
    scorer: Scorer,
    path: Path,
    out: Path,
    *,
    scheduler: str | None,
    keep: Sequence[str] = (),
    settings: TapeSettings | None = None,
) -> Tally:
    """`out` is a new folder that the workers can write to. It appears whole or not at all."""
    parts, out = require_parts(path), out.resolve()
    root = path.resolve() if path.is_dir() else parts[0].parent
    if out.exists() or not out.parent.is_dir() or (path.is_dir() and out.is_relative_to(root)):
        raise InvalidInputError(
            "--out must name a new folder, inside one that exists and outside the tape."
        )
    model = (
        scorer.product.model_dump_json(),
        scorer.bundle.to_bytes(),
        scorer.model_version,
        scorer.policy_version,
    )
    with written_whole(out) as whole, runner_at(scheduler) as run:
        shared = run.submit(tuple, model)
        tallies: list[Tally] = run.gather(
            [
                run.submit(
                    _score_part, shared, part, whole / part.relative_to(root), keep, settings
                )
                for part in parts
            ]
        )
    total = Tally(notes=list(dict.fromkeys(note for tally in tallies for note in tally.notes)))
    for tally in tallies:
        total.rows += tally.rows
        total.warned += tally.warned
        total.decisions += tally.decisions
        total.errors += tally.errors
    return total


def _score_part(
    model: tuple[str, bytes, int, int | None],
    part: Path,
    out: Path,
    keep: Sequence[str],
    settings: TapeSettings | None,
) -> Tally:
    product, bundle, *_ = model
    scorer = Scorer(Product.model_validate_json(product), Bundle.from_bytes(bundle), *model[2:])
    out.parent.mkdir(parents=True, exist_ok=True)
    return score_tape(scorer, part, out, keep=keep, settings=settings)
