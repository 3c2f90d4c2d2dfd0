"""A product's causal graph: the edges in its file, its formulas, and what else is assumed."""

import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import networkx as nx

from counterlend_models.documents import did_you_mean
from counterlend_models.errors import ModelError
from counterlend_models.product import Product

OUTCOME = "default"
_ARROW = re.compile(r"(<-+>|<-+|-+>|↔|←|→)")


class GraphError(ModelError):
    """The product file's graph or grid cannot be understood."""


@dataclass(frozen=True, slots=True)
class CausalGraph:
    """Each edge's `source` is "stated", "formula" or "assumed"."""

    dag: nx.DiGraph
    outcome: str
    features: list[str]
    formulas: frozenset[str]
    unobserved: frozenset[str]
    selection: str | None
    named: frozenset[str]  # the nodes that the file's edges mention

    def node(self, name: str) -> str:
        if name not in self.dag:
            raise GraphError(f"The graph has no node {name!r}.{did_you_mean(name, self.dag)}")
        return name

    def write(self, path: list[str]) -> str:
        """A path with its arrows, such as `income <- region -> default`."""
        steps = (
            f" {'->' if self.dag.has_edge(here, there) else '<-'} {there}"
            for here, there in itertools.pairwise(path)
        )
        return path[0] + "".join(steps)

    def fixed_by(self, given: Collection[str]) -> set[str]:
        """These nodes, and the formulas that they determine."""
        fixed = set(given)
        for node in nx.topological_sort(self.dag) if self.formulas else ():
            if node in self.formulas and fixed.issuperset(self.dag.pred[node]):
                fixed.add(node)
        return fixed


def check_graph(product: Product) -> None:
    """Raise GraphError if the graph names an unknown node or goes in a circle.

    The grid's names and values are checked too, so that no fault waits until after the fitting.
    """
    settings = product.counterfactual
    for fault in settings.grid.faults(product.feature_set, settings.treatments):
        raise GraphError(fault)
    build_graph(product)


def build_graph(product: Product) -> CausalGraph:
    """Silence is never read as "no effect on default".

    A feature that no edge mentions is assumed to affect default; so is every feature if no edge
    leads into default; so is a treatment with no stated path to it.
    """
    settings, formulas = product.counterfactual, product.feature_set.formulas
    # The outcome also goes by its column's name, which a feature called "default" makes needful.
    column = product.outcome.column or "outcome"
    outcome = column if OUTCOME in product.features else OUTCOME
    extra = [*settings.unobserved, *filter(None, [settings.selection])]
    for name in extra:
        if name in product.features or name in (outcome, column):
            raise GraphError(
                f"{name!r} is a feature or the outcome, so it cannot be counterfactual.unobserved "
                "or counterfactual.selection."
            )
    dag = nx.DiGraph()
    dag.add_nodes_from([*product.features, *extra, outcome])
    known = {column: outcome} | {name: name for name in dag}
    stated = [edge for line in settings.graph for edge in _edges(line, known)]
    dag.add_edges_from(stated, source="stated")
    named = frozenset(itertools.chain.from_iterable(stated))
    for name in sorted(set(extra) - named):
        raise GraphError(f"No edge of counterfactual.graph mentions {name!r}. Add its edges.")
    if settings.selection and dag.succ[settings.selection]:
        raise GraphError(
            f"No edge may leave {settings.selection!r}: every loan on the tape has it."
        )

    for name, formula in formulas.items():
        dag.add_edges_from(((part, name) for part in sorted(formula.inputs)), source="formula")
    if not nx.is_directed_acyclic_graph(dag):
        circle = [edge[0] for edge in nx.find_cycle(dag)]
        raise GraphError(
            f"counterfactual.graph goes in a circle: {' -> '.join([*circle, circle[0]])}. "
            "A formula counts as an edge from each of its inputs."
        )
    for name in formulas:
        sources = product.feature_set.with_inputs([name])
        for parent in sorted(set(dag.pred[name]) - sources):
            raise GraphError(
                f"{name} is a formula, so only its inputs can affect it. Point {parent!r} at one "
                f"of those: {', '.join(sorted(formulas[name].inputs))}."
            )

    causes, effects = nx.ancestors(dag, outcome), nx.descendants(dag, outcome)
    for name in product.features:
        unstated = name not in named or not causes
        if name not in effects and (unstated or name in set(settings.treatments) - causes):
            dag.add_edge(name, outcome, source="assumed")
    hidden = frozenset(dag) - {*product.features, outcome, settings.selection}
    return CausalGraph(
        dag, outcome, list(product.features), frozenset(formulas), hidden, settings.selection, named
    )


def _edges(line: str, known: dict[str, str]) -> Iterator[tuple[str, str]]:
    parts = _ARROW.split(line)
    names = [part.strip().strip("`") for part in parts[::2]]
    if len(names) < 2 or not all(names):
        raise GraphError(f'counterfactual.graph: write {line!r} as an edge, such as "a -> b".')
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known)
            raise GraphError(
                f"counterfactual.graph names {name!r}, which is not a feature."
                + (hint or " If nothing records it, list it in counterfactual.unobserved.")
            )
    links = itertools.pairwise(known[name] for name in names)
    for (left, right), arrow in zip(links, parts[1::2], strict=True):
        backward, forward = arrow[0] in "<←↔", arrow[-1] in ">→↔"
        if backward and forward:
            cause = f"(hidden cause of {' and '.join(sorted((left, right)))})"
            yield from ((cause, left), (cause, right))
        else:
            yield (left, right) if forward else (right, left)


def with_ancestors(dag: nx.DiGraph, nodes: Collection[str]) -> set[str]:
    return set(itertools.chain.from_iterable(nx.bfs_layers(dag.reverse(copy=False), list(nodes))))


def without_edges_from(dag: nx.DiGraph, nodes: Collection[str]) -> nx.DiGraph:
    """The graph in which only back-door paths leave these nodes."""
    return nx.restricted_view(dag, [], list(dag.out_edges(nodes)))


def open_path(dag: nx.DiGraph, start: str, end: str, given: Collection[str]) -> list[str] | None:
    """A shortest path that `given` leaves open, or None if it d-separates the two ends.

    networkx says whether such a path exists, but a refusal has to name one.
    """
    blocked, opens_collider = set(given), with_ancestors(dag, given)
    # A state is a node, and whether the path reached it along an arrow.
    came_from: dict[tuple[str, bool], tuple[str, bool]] = {}
    queue = deque([(start, False)])
    while queue:
        state = node, entered = queue.popleft()
        if node == end:
            path = [node]
            while state in came_from:
                state = came_from[state]
                path.append(state[0])
            return path[::-1]
        steps = [] if node in blocked else [(child, True) for child in dag.succ[node]]
        if node in opens_collider if entered else node not in blocked:
            steps += [(parent, False) for parent in dag.pred[node]]
        for step in steps:
            if step not in came_from and step[0] != start:
                came_from[step] = state
                queue.append(step)
    return None
