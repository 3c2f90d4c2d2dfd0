"""What a graph allows to be learnt about a treatment (Pearl 2009, chapters 3 and 7)."""

from collections.abc import Collection
from dataclasses import dataclass

import networkx as nx

from counterlend_models.causal.graph import (
    CausalGraph,
    GraphError,
    open_path,
    with_ancestors,
    without_edges_from,
)
from counterlend_models.errors import NotIdentifiedError


@dataclass(frozen=True, slots=True)
class Adjustment:
    controls: list[str]
    downstream: list[str]  # the features that the treatment affects
    # The path by which selection onto the tape biases the effect, unless loans are weighted.
    selection_path: str | None


@dataclass(frozen=True, slots=True)
class Instrument:
    name: str
    given: list[str]


@dataclass(frozen=True, slots=True)
class Identification:
    """Every route to one treatment's effect. Training takes the back door only."""

    treatment: str
    adjust_for: list[str] | None
    refusal: str | None
    left_out: dict[str, str]  # why each other feature is no control
    selection_path: str | None
    front_door: list[str]
    instruments: list[Instrument]


@dataclass(frozen=True, slots=True)
class Separation:
    left: str
    right: str
    given: list[str]
    separated: bool
    open_path: str | None
    warnings: list[str]


def ask_separation(graph: CausalGraph, left: str, right: str, given: list[str]) -> Separation:
    """Holding all of a formula's inputs fixed holds the formula fixed too."""
    nodes = left, right, *given = [graph.node(name) for name in (left, right, *given)]
    if left == right or {left, right} & {*given}:
        raise GraphError("Ask about two different nodes, neither of which is held fixed.")
    fixed = graph.fixed_by(given)
    path = None if {left, right} & fixed else open_path(graph.dag, left, right, fixed)
    warnings = [
        f"No stated edge mentions {name}, so the graph may lack some of its links."
        for name in nodes
        if name not in graph.named | graph.formulas | {graph.outcome}
    ]
    return Separation(left, right, given, not path, graph.write(path) if path else None, warnings)


def identify(graph: CausalGraph, treatment: str, observed: Collection[str]) -> Identification:
    routes = (
        find_front_door(graph, treatment, observed),
        find_instruments(graph, treatment, observed),
    )
    try:
        adjustment = find_adjustment(graph, treatment, observed)
    except NotIdentifiedError as error:
        return Identification(treatment, None, str(error), {}, None, *routes)
    causes, left_out = nx.ancestors(graph.dag, graph.outcome), {}
    for name in graph.features:
        if name in adjustment.downstream:
            role = "a formula of" if name in graph.formulas else "a result of"
            is_mediator = name in causes - graph.formulas
            left_out[name] = "a mediator" if is_mediator else f"{role} {treatment}"
        elif name not in observed:
            left_out[name] = "not on the tape"
        elif name != treatment and name not in adjustment.controls:
            is_collider = graph.dag.in_degree(name) > 1
            left_out[name] = (
                "a collider" if is_collider else f"no cause of it or of {graph.outcome}"
            )
    return Identification(
        treatment, adjustment.controls, None, left_out, adjustment.selection_path, *routes
    )


def find_adjustment(graph: CausalGraph, treatment: str, observed: Collection[str]) -> Adjustment:
    """Controls that meet the back-door criterion, or NotIdentifiedError naming an open path.

    They are the observed causes of the treatment or of default that the treatment does not affect.
    If any set meets the criterion, this one does (Tian, Paz and Pearl 1998). Features that the
    graph makes irrelevant join them where that opens no path, in case an edge was left out.
    """
    dag, outcome = graph.dag, graph.outcome
    if treatment in graph.formulas:
        raise NotIdentifiedError(
            f"{treatment} is a formula, so it cannot change while its inputs stay fixed. "
            f"Make a treatment of {' or '.join(dag.pred[treatment]) or 'another feature'} instead."
        )
    if treatment not in observed:
        raise NotIdentifiedError(f"The tape has no column for {treatment}.")
    if nx.has_path(dag, outcome, treatment):
        raise NotIdentifiedError(
            f"In the graph, {treatment} is a result of {outcome}, not a cause."
        )
    downstream = nx.descendants(dag, treatment)
    back_doors = without_edges_from(dag, [treatment])

    def causes_of(*ends: str) -> list[str]:
        causes = with_ancestors(dag, ends) - downstream - {treatment}
        return [name for name in graph.features if name in causes and name in observed]

    controls = causes_of(treatment, outcome)
    if path := open_path(back_doors, treatment, outcome, controls):
        raise NotIdentifiedError(
            f"The effect of {treatment} is not identified: the back-door path {graph.write(path)} "
            "stays open, and no set of recorded features closes every such path."
        )
    extras = [_upstream(graph, treatment, observed)]
    if graph.selection:
        extras.append(causes_of(graph.selection))
    for extra in extras:
        wanted = {*controls, *extra} - nx.descendants(dag, outcome)
        if not open_path(back_doors, treatment, outcome, wanted):
            controls = [name for name in graph.features if name in wanted]
    if graph.selection:
        path = open_path(dag, graph.selection, outcome, [treatment, *controls])
    return Adjustment(
        controls=controls,
        downstream=[name for name in graph.features if name in downstream],
        selection_path=graph.write(path) if path else None,
    )


def find_front_door(graph: CausalGraph, treatment: str, observed: Collection[str]) -> list[str]:
    """Mediators that meet the front-door criterion, given the features upstream; or none."""
    dag, outcome = graph.dag, graph.outcome
    given = _upstream(graph, treatment, observed)
    between = nx.descendants(dag, treatment) & nx.ancestors(dag, outcome)
    back_doors = without_edges_from(dag, [treatment])
    # A formula has no variation of its own from which to learn its effect.
    mediators = [
        name
        for name in graph.features
        if name in between - graph.formulas
        and name in observed
        and not open_path(back_doors, treatment, name, given)
    ]
    while mediators:
        cut = without_edges_from(dag, mediators)
        kept = [
            name for name in mediators if not open_path(cut, name, outcome, [treatment, *given])
        ]
        if kept == mediators:
            return [] if nx.has_path(cut, treatment, outcome) else mediators
        mediators = kept
    return []


def find_instruments(
    graph: CausalGraph, treatment: str, observed: Collection[str]
) -> list[Instrument]:
    """Features that move the treatment, and reach default through it alone."""
    dag, outcome = graph.dag, graph.outcome
    upstream = _upstream(graph, treatment, observed)
    cut = nx.DiGraph(without_edges_from(dag, [treatment]))
    found = []
    for name in upstream:
        if name in graph.named and not dag.has_edge(name, outcome):
            given = nx.find_minimal_d_separator(cut, name, outcome, restricted={*upstream} - {name})
            if given is not None and open_path(dag, name, treatment, given):
                found.append(Instrument(name, sorted(given)))
    return found


def _upstream(graph: CausalGraph, treatment: str, observed: Collection[str]) -> list[str]:
    """Observed features that the treatment does not affect, but for dead-end colliders."""
    dag = graph.dag
    causes = with_ancestors(dag, [treatment, graph.outcome])
    affected = nx.descendants(dag, treatment) | nx.descendants(dag, graph.outcome) | {treatment}
    return [
        name
        for name in graph.features
        if name in observed and name not in affected and (name in causes or dag.in_degree(name) < 2)
    ]
