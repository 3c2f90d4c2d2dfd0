"""The conditional independences that a graph implies, and that a tape could contradict."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import networkx as nx

from counterlend_models.causal.graph import CausalGraph

MAX_TESTS = 200


@dataclass(frozen=True, slots=True)
class Independence:
    """The graph says that `left` and `right` are independent among loans alike in `given`."""

    left: str
    right: str
    given: list[str]
    rows: int | None = None
    correlation: float | None = None  # partial, of ranks; for a category, its strongest level's
    p_value: float | None = None  # corrected by Holm's method
    contradicted: bool | None = None
    untested: str | None = None  # why the tape cannot test it


def implied_independences(
    graph: CausalGraph, observed: Collection[str], first: Collection[str] = ()
) -> Iterator[Independence]:
    """One for each pair of named nodes with no edge, where observed features can separate them.

    Features that the graph does not mention are always held fixed, as they may be common causes.
    Pairs with default or a node of `first` come first, as effects rest on them.
    """
    features = [name for name in graph.features if name in observed]
    unmentioned = {name for name in features if name not in graph.named | graph.formulas}
    fixed = unmentioned | ({graph.selection} if graph.selection else set())
    nodes = [name for name in features if name in graph.named - graph.formulas]
    nodes = [graph.outcome, *sorted(nodes, key=lambda name: name not in first)]
    for right, left in itertools.combinations(nodes, 2):
        if not graph.dag.has_edge(left, right) and not graph.dag.has_edge(right, left):
            usable = (fixed | {*features}) - {left, right}
            given = nx.find_minimal_d_separator(
                graph.dag, left, right, included=fixed, restricted=usable
            )
            if given is not None:
                yield Independence(left, right, [name for name in features if name in given])
