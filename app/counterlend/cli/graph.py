"""`graph`: what a product's causal graph implies, and whether a tape agrees."""

import itertools
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterlend.cli.terminal import (
    AsJson,
    ProductFileArgument,
    note,
    print_json,
    print_table,
    progress,
)
from counterlend.errors import InvalidInputError

if TYPE_CHECKING:
    from counterlend_models.causal.graph import CausalGraph
    from counterlend_models.causal.identification import Identification, Separation
    from counterlend_models.causal.independence import Independence

commands = typer.Typer()


@commands.command()
def graph(
    file: ProductFileArgument,
    tape: Annotated[
        Path | None, typer.Argument(metavar="[TAPE]", help="Loans on which to test the graph.")
    ] = None,
    separated: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Ask whether the graph makes two nodes independent."),
    ] = None,
    given: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="A node held fixed for --separated. Repeat for more."),
    ] = None,
    dot: Annotated[bool, typer.Option("--dot", help="Print only a drawing for Graphviz.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw a product's causal graph, show each treatment's controls, and test it on a tape."""
    from counterlend.releases.product_file import read_product_file
    from counterlend_models.causal.drawing import draw_dot
    from counterlend_models.causal.graph import GraphError, build_graph
    from counterlend_models.causal.identification import ask_separation, identify
    from counterlend_models.causal.independence import MAX_TESTS, implied_independences

    if given and not separated:
        raise InvalidInputError("--given goes with --separated A B.")
    if dot and (tape or separated or as_json):
        raise InvalidInputError("--dot prints the drawing alone: give it only the product file.")
    product = read_product_file(file)
    treatments = product.counterfactual.treatments
    try:
        causal = build_graph(product)
        separation = ask_separation(causal, *separated, given or []) if separated else None
    except GraphError as error:
        raise InvalidInputError(f"{file}: {error}") from None
    if dot:
        typer.echo(draw_dot(causal, treatments))
        return

    observed: Collection[str] = product.features.keys()
    if tape:
        from counterlend.tapes.loans import read_loans

        loans = read_loans(tape, product)
        observed = loans.columns.keys()
        for line in loans.notes:
            note(line)
    claims = list(
        itertools.islice(implied_independences(causal, observed, treatments), MAX_TESTS + 1)
    )
    has_more, claims = len(claims) > MAX_TESTS, claims[:MAX_TESTS]
    if tape and claims:
        from counterlend_models.causal.independence_tests import check_independences

        with progress() as step:
            claims = check_independences(
                claims,
                graph=causal,
                columns=loans.columns,
                defaulted=loans.defaulted,
                progress=step,
            )
    identified = [identify(causal, name, observed) for name in treatments]

    if as_json:
        print_json(
            _describe(causal)
            | {
                "treatments": identified,
                "separation": separation,
                "independences": claims,
                "more_independences": has_more,
            }
        )
    elif separation and not tape:
        _print_separation(separation)
    else:
        _print_graph(causal)
        _print_treatments(identified)
        _print_independences(claims, causal, tested=tape is not None)
        if has_more:
            typer.echo(f"The graph implies more than these {MAX_TESTS}.")
        if separation:
            _print_separation(separation)


def _describe(causal: CausalGraph) -> dict[str, Any]:
    return {
        "outcome": causal.outcome,
        "nodes": list(causal.dag),
        "unobserved": sorted(causal.unobserved),
        "selection": causal.selection,
        "edges": [
            {"from": cause, "to": effect, "source": source}
            for cause, effect, source in causal.dag.edges(data="source")
        ],
    }


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "nothing"


def _print_graph(causal: CausalGraph) -> None:
    from counterlend_models.causal.drawing import draw_text

    if not causal.named:
        typer.echo("The product file states no edges.\n")
    if drawing := draw_text(causal):
        typer.echo(f"{drawing}\n")
    edges = causal.dag.in_edges(causal.outcome, data="source")
    if assumed := [cause for cause, _, source in edges if source == "assumed"]:
        typer.echo(f"Assumed to affect {causal.outcome}: {_listed(assumed)}.")


def _print_treatments(identified: list[Identification]) -> None:
    if not identified:
        typer.echo("\nThe product file lists no treatments.")
    for found in identified:
        lines = [found.refusal or f"Adjust for: {_listed(found.adjust_for or [])}."]
        lines += (f"Leave out {name}: {why}." for name, why in found.left_out.items())
        if found.selection_path:
            lines.append(f"Needs loans weighted by chance of approval: {found.selection_path}.")
        if found.front_door:
            lines.append(f"A front-door path runs through: {_listed(found.front_door)}.")
        lines += (
            f"Instrument: {instrument.name}, given {_listed(instrument.given)}."
            for instrument in found.instruments
        )
        typer.echo("\n  ".join([f"\n{found.treatment}", *lines]))


def _print_separation(separation: Separation) -> None:
    pair = f"{separation.left} and {separation.right}"
    verdict = "are d-separated" if separation.separated else "are not d-separated"
    path = f": the path {separation.open_path} is open" if separation.open_path else ""
    typer.echo(f"{pair} {verdict} given {_listed(separation.given)}{path}.")
    for warning in separation.warnings:
        typer.echo(warning)


def _print_independences(claims: list[Independence], causal: CausalGraph, *, tested: bool) -> None:
    if not claims:
        typer.echo("\nThe graph implies no independence that a tape could test.")
        return

    def row(claim: Independence) -> list[str]:
        given = [name for name in claim.given if name in causal.named | causal.formulas]
        others = ["unmentioned features"] * (len(given) < len(claim.given))
        cells = [f"{claim.left} and {claim.right}", _listed(given + others)]
        if claim.untested:
            return [*cells, "", "", claim.untested]
        if tested:
            verdict = "CONTRADICTED" if claim.contradicted else "consistent"
            return [*cells, f"{claim.correlation:+.3f}", f"{claim.p_value:.2g}", verdict]
        return cells

    typer.echo()
    header = ["Independent", "Given", *(["Correlation", "p", "On the tape"] * tested)]
    print_table(header, map(row, claims), "What the graph implies")
    if not tested:
        typer.echo("Give a tape to test these.")
    elif wrong := sum(bool(claim.contradicted) for claim in claims):
        typer.echo(f"The tape contradicts {wrong} of {len(claims)}: an edge or a cause is missing.")
