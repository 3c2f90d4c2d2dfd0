"""The `score` command."""

from pathlib import Path
from typing import Annotated

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductArgument,
    TapeArgument,
    TapeOptions,
    print_json,
    progress,
)
from counterlend.cli.workspace import Workspace
from counterlend_models.wording import counted

commands = typer.Typer()

_ERRORS_SHOWN = 10


@commands.command()
def score(
    name: ProductArgument,
    tape: TapeArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv, .jsonl or .parquet.")],
    version: Annotated[
        int | None,
        typer.Option(min=1, max=2**31 - 1, help="A model version; the live one unless given."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column to copy; the tape's id unless given."),
    ] = None,
    tape_setting: TapeOptions = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask cluster; TAPE and --out are Parquet folders."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a tape in order, with decisions and reasons. Draws and stores nothing."""
    from counterlend.releases.product_file import parse_tape_settings
    from counterlend.training.cluster_scoring import score_on_cluster
    from counterlend.training.scoring import find_scorer, score_tape
    from counterlend_models.assessment import VERDICTS

    settings = parse_tape_settings(tape_setting or ())
    scorer = find_scorer(Workspace().database, name, version)
    with progress() as step:
        if scheduler:
            step("Scoring on the cluster")
            tally = score_on_cluster(
                scorer, tape, out, scheduler=scheduler, keep=keep or (), settings=settings
            )
        else:
            tally = score_tape(scorer, tape, out, keep=keep or (), settings=settings, progress=step)
    scored, meaning = tally.decisions.total(), scorer.bundle.training["pd_meaning"]
    decisions = {verdict: tally.decisions[verdict] for verdict in VERDICTS}
    if as_json:
        print_json(
            {
                "product": name,
                "model_version": scorer.model_version,
                "policy_version": scorer.policy_version,
                "pd_meaning": meaning,
                "out": str(out),
                "rows": tally.rows,
                "scored": scored,
                "refused": tally.errors.total(),
                "warned": tally.warned,
                "decisions": decisions,
                "errors": dict(tally.errors),
                "notes": tally.notes,
            }
        )
        return
    policy = f"policy {scorer.policy_version}" if scorer.policy_version else "its own file's policy"
    errors = tally.errors.most_common(_ERRORS_SHOWN)
    lines = [
        f"Scored {scored:,} of {counted(tally.rows, 'row')} into {out}, "
        f"by model {scorer.model_version} under {policy}.",
        f"PD means: {meaning}.",
        f"Decisions: {', '.join(f'{verdict} {n:,}' for verdict, n in decisions.items())}.",
        *(f"Not scored, {count:,}: {error}." for error, count in errors),
        *tally.notes,
    ]
    if tally.warned:
        rows = counted(tally.warned, "row")
        lines.append(f"In {rows} a value was new to the model: see `warnings`.")
    typer.echo("\n".join(lines))
