"""`counterlend init`: from a tape to a product file that trains as it is."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from counterlend.cli.terminal import AsJson, TapeArgument, TapeOptions, print_json, progress
from counterlend.errors import ConflictError, InvalidInputError
from counterlend_models.wording import counted

if TYPE_CHECKING:
    from counterlend.training.draft import Draft

commands = typer.Typer()


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)


@commands.command()
def init(
    tape: TapeArgument,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The product's name.")],
    outcome: Annotated[str | None, _option("COL", "The column that says how a loan ended.")] = None,
    default: Annotated[list[str] | None, _option("V", "A value that means default.")] = None,
    repaid: Annotated[list[str] | None, _option("V", "A value that means repaid.")] = None,
    amount: Annotated[str | None, _option("COL", "The amount lent.")] = None,
    treatment: Annotated[list[str] | None, _option("COL", "A feature for what-ifs.")] = None,
    epsilon: Annotated[float, _option("E", "The holdout's share.", min=0, max=1)] = 0.0,
    date: Annotated[str | None, _option("COL", "The origination date.")] = None,
    horizon_months: Annotated[int | None, _option("N", "12 unless given.", min=1, max=600)] = None,
    template: Annotated[
        Literal["auto-loan"] | None, typer.Option(help="For SEC ABS-EE data; needs no --outcome.")
    ] = None,
    tape_setting: TapeOptions = None,
    out: Annotated[Path | None, _option("FILE", "Where to write; NAME.toml unless given.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draft a product file from a tape of past loans."""
    from counterlend.releases.product_file import check_product_name, parse_tape_settings
    from counterlend.tapes.reader import read_tape
    from counterlend.training.auto_loan import draft_auto_loans
    from counterlend.training.draft import Request, draft_product

    if template and (outcome or default or repaid or amount or date):
        raise InvalidInputError("The template sets the outcome, the amount and the date itself.")
    if not (template or outcome):
        raise InvalidInputError("Give --outcome, or --template auto-loan for ABS-EE data.")
    check_product_name(name)
    paths = [out or Path(f"{name}.toml")]
    if template:
        paths.append(paths[0].with_stem(f"{paths[0].stem}-behavioural"))
    for path in paths:
        if path.exists() and (not force or (tape.exists() and path.samefile(tape))):
            raise ConflictError(
                f"{path} exists. Give --out another file, or --force to replace it."
            )
    request = Request(
        name=name,
        outcome=outcome or "",
        default=default or (),
        repaid=repaid or (),
        amount=amount,
        treatments=treatment or (),
        epsilon=epsilon,
        date=date,
        horizon_months=horizon_months,
        settings=parse_tape_settings(
            [*(tape_setting or ()), *(["layout=abs-ee"] * bool(template))]
        ),
    )
    expect = [*filter(None, [outcome or "assetNumber", amount, date]), *request.treatments]
    try:
        with progress() as step:
            step(f"Reading {tape}")
            table = read_tape(tape, expect=expect, settings=request.settings)
            step(f"Screening {counted(len(table.names), 'column')} of {counted(len(table), 'row')}")
            drafts = (
                draft_auto_loans(table, request) if template else [draft_product(table, request)]
            )
    except InvalidInputError as error:
        # There is no product file yet to put the setting in.
        raise InvalidInputError(
            str(error).replace("under [tape]", "under [tape] (here: --tape KEY=VALUE)")
        ) from None
    for path, draft in zip(paths, drafts, strict=True):
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(draft.text)
    if as_json:
        first, *others = map(_summary, paths, drafts, strict=True)
        print_json(first | ({"behavioural": others[0]} if others else {}))
    else:
        typer.echo("\n\n".join(_report(*pair, tape) for pair in zip(paths, drafts, strict=True)))


def _summary(path: Path, draft: Draft) -> dict[str, Any]:
    return {
        "file": str(path),
        "name": draft.product.name,
        "rows": len(draft.loans),
        "defaults": int(draft.loans.defaulted.sum()),
        "pd_meaning": draft.loans.pd_meaning,
        "features": draft.product.feature_set.modelled,
        "left_out": draft.left_out,
        "rows_left_out": draft.loans.left_out,
        "missing": draft.loans.missing,
        "assumptions": draft.assumptions,
        "notes": draft.loans.notes,
    }


def _report(path: Path, draft: Draft, tape: Path) -> str:
    from counterlend.training.draft import by_cause

    sections = {
        "The tape": [*draft.loans.notes, f"The PD means: {draft.loans.pd_meaning}."],
        "Columns left out": by_cause(draft.left_out),
        "Assumed, and marked in the file": draft.assumptions,
    }
    lines = [f"Wrote {path} with {counted(len(draft.product.feature_set.modelled), 'feature')}."]
    for title, sentences in sections.items():
        lines += [f"\n{title}:", *(f"  {sentence}" for sentence in sentences)] if sentences else []
    return "\n".join([*lines, f"\nNext: counterlend train {shlex.join([str(path), str(tape)])}"])
