"""The `estimate` commands. Each design's options are the fields of a `Question`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from counterlend.cli.terminal import AsJson, ProductArgument, print_json, progress
from counterlend.cli.workspace import Workspace

commands = typer.Typer(
    help="Estimate what a policy did, from a file or the decision log.", no_args_is_help=True
)


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COL", help=meaning)


def _columns(meaning: str) -> Any:
    return typer.Option(metavar="A,B,C", help=meaning)


def _day(meaning: str) -> Any:
    return typer.Option(metavar="YYYY-MM-DD", help=meaning)


Tape = Annotated[
    Path | None, typer.Argument(metavar="[TAPE]", help="A file, unless --product is given.")
]
Product = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this product's decisions and outcomes.")
]
AsOf = Annotated[str | None, _day("The log as it stood at the end of this day.")]
Outcome = Annotated[str | None, _column("A number, or yes and no.")]
Treatment = Annotated[str | None, _column("What might have changed the outcome.")]
Controls = Annotated[
    list[str] | None, _columns("What to hold fixed. None may be an effect of the treatment.")
]
Cluster = Annotated[str | None, _column("Rows that share this are not independent.")]
TapeSetting = Annotated[
    list[str] | None, typer.Option("--tape", metavar="KEY=VALUE", help="A [tape] setting.")
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The page; by default in the home folder.")
]
Register = Annotated[
    str | None, typer.Option(metavar="NAME", help="Keep checking it under this name.")
]
Assumption = Annotated[
    str | None, typer.Option(help="What it rests on, in your words, for --register.")
]
ForProduct = Annotated[
    str | None,
    typer.Option("--for", metavar="NAME", help="The product to register a file's estimate for."),
]


def _run(design: str, options: dict[str, Any]) -> None:
    from counterlend.cli.estimate_results import run_design

    run_design(design, options)


@commands.command()
def dml(
    tape: Tape = None,
    outcome: Outcome = None,
    treatment: Treatment = None,
    controls: Controls = None,
    method: Annotated[
        Literal["linear", "aipw"] | None,
        typer.Option(help="aipw averages a 0 or 1 treatment over all cases."),
    ] = None,
    by: Annotated[list[str] | None, _columns("Break the effect down by these.")] = None,
    learner: Annotated[
        Literal["forest", "s", "t", "x", "none"],
        typer.Option(help="What ranks cases by their effect."),
    ] = "forest",
    cluster: Cluster = None,
    folds: Annotated[int, typer.Option(help="For cross-fitting.")] = 5,
    trees: Annotated[
        int | None, typer.Option(help="By default, until unseen rows stop improving.")
    ] = None,
    depth: Annotated[int, typer.Option(help="Of each tree.")] = 3,
    seed: Annotated[int, typer.Option(help="For the folds.")] = 0,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask cluster; TAPE is a folder of Parquet files."),
    ] = None,
    product: Product = None,
    as_of: AsOf = None,
    register: Register = None,
    assumption: Assumption = None,
    for_product: ForProduct = None,
    tape_setting: TapeSetting = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Double machine learning: compare cases that are alike in the controls."""
    _run("dml", locals())


@commands.command()
def iv(
    tape: Tape = None,
    outcome: Outcome = None,
    treatment: Treatment = None,
    instrument: Annotated[str | None, _column("Moves the treatment, as if at random.")] = None,
    officer: Annotated[
        str | None, _column("Who decided; their leniency is the instrument.")
    ] = None,
    controls: Controls = None,
    balance: Annotated[
        list[str] | None, _columns("Traits that the instrument should not predict.")
    ] = None,
    placebo: Annotated[
        list[str] | None, _columns("Outcomes that the treatment cannot affect.")
    ] = None,
    cluster: Cluster = None,
    product: Product = None,
    as_of: AsOf = None,
    register: Register = None,
    assumption: Assumption = None,
    for_product: ForProduct = None,
    tape_setting: TapeSetting = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Instrumental variables: use only what an instrument, or an officer's leniency, decided."""
    _run("iv", locals())


@commands.command()
def did(
    tape: Tape = None,
    outcome: Outcome = None,
    treatment: Annotated[str | None, _column("1 in a unit's treated periods.")] = None,
    unit: Annotated[
        str | None, _column("A branch, a state or whatever adopted the policy.")
    ] = None,
    time: Annotated[str | None, _column("Numbers, dates or quarters.")] = None,
    method: Annotated[
        Literal["twfe", "staggered", "synthetic"] | None,
        typer.Option(help="By default, the one that is valid."),
    ] = None,
    controls: Controls = None,
    product: Product = None,
    treated: Annotated[
        list[str] | None, _columns("With --product and --unit: the units that adopted.")
    ] = None,
    since: Annotated[str | None, _day("With --product: the day of the change.")] = None,
    as_of: AsOf = None,
    register: Register = None,
    assumption: Assumption = None,
    for_product: ForProduct = None,
    tape_setting: TapeSetting = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Difference-in-differences: compare changes in units that adopted a policy and in others."""
    _run("did", locals())


@commands.command()
def rdd(
    tape: Tape = None,
    outcome: Outcome = None,
    running: Annotated[str | None, _column("The score that the cut-off applies to.")] = None,
    cutoff: Annotated[float | None, typer.Option(help="In the score's units.")] = None,
    treatment: Annotated[
        str | None, _column("If the cut-off only makes treatment likelier.")
    ] = None,
    bandwidth: Annotated[
        float | None, typer.Option(help="By default, chosen from the data.")
    ] = None,
    ties: Annotated[
        Literal["above", "below"] | None,
        typer.Option(help="The side of a score at the cut-off; above by default."),
    ] = None,
    product: Product = None,
    as_of: AsOf = None,
    register: Register = None,
    assumption: Assumption = None,
    for_product: ForProduct = None,
    tape_setting: TapeSetting = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Regression discontinuity: compare cases just either side of a cut-off."""
    _run("rdd", locals())


@commands.command("cutoff")
def compare(
    name: ProductArgument,
    since: Annotated[str | None, _day("The day of the change; by default, the latest.")] = None,
    as_of: AsOf = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Run every design that applies to a change of cut-off, side by side."""
    from counterlend.cli.estimate_results import page_path, show_comparison
    from counterlend.evaluation.book import Book
    from counterlend.evaluation.cutoff_change import compare_designs
    from counterlend.evaluation.questions import Question
    from counterlend.training.report.evaluation_page import write_page
    from counterlend.validation import validated

    workspace, asked = (
        Workspace(),
        validated(Question, design="did", product=name, since=since, as_of=as_of),
    )
    page = page_path(workspace, html, "cutoff", asked.model_dump_json())
    with progress() as step:
        step("Running each design")
        comparison = compare_designs(
            Book.load(workspace.database, workspace.clock, name, asked.as_of), asked.since
        )
    write_page(page, f"{name}: the change of cut-off", comparison)
    show_comparison(comparison, page, as_json)


@commands.command("list")
def list_registry(
    name: ProductArgument,
    check: Annotated[bool, typer.Option("--check", help="Run the live checks first.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the estimates in use, what each assumes and whether that still holds."""
    from counterlend.evaluation.entries import list_entries
    from counterlend.releases.release import live_release

    workspace = Workspace()
    if check:
        from counterlend.evaluation.rechecking import recheck

        recheck(workspace.database, workspace.clock, name)
    with workspace.database.read() as connection:
        entries = list_entries(connection, live_release(connection, name))
    if as_json:
        print_json({"estimates": [entry.model_dump(mode="json") for entry in entries]})
        return
    blocks = (
        f"{e.name}: {e.check} {e.status}\n  {e.check_reading}\n  Assumes: {e.assumption}"
        for e in entries
    )
    typer.echo("\n\n".join(blocks) or f"{name} has no estimate in use.")


@commands.command("retire")
def retire_estimate(
    name: ProductArgument, estimate: Annotated[str, typer.Argument(help="Its registered name.")]
) -> None:
    """Stop checking a registered estimate."""
    from counterlend.evaluation.entries import retire

    workspace = Workspace()
    retire(workspace.database, workspace.actor, name, estimate)
    typer.echo(f"Retired {estimate}.")
