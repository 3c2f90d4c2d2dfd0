"""A causal graph as text, and in Graphviz's language."""

import networkx as nx

from counterlend_models.causal.graph import CausalGraph


def draw_text(graph: CausalGraph) -> str:
    """Causes on the left. `╾` lists a node's other causes, and `...` stands for what is above."""
    drawn = nx.DiGraph()
    for name in nx.topological_sort(graph.dag):
        drawn.add_node(name, label=name + _remark(graph, name))
    drawn.add_edges_from(
        (cause, effect)
        for cause, effect, source in graph.dag.edges(data="source")
        if source != "assumed"
    )
    drawn.remove_nodes_from(list(nx.isolates(drawn)))
    return "\n".join(nx.generate_network_text(drawn)) if drawn else ""


def _remark(graph: CausalGraph, name: str) -> str:
    if name in graph.formulas:
        return " (formula)"
    if name == graph.selection:
        return " (selection)"
    return " (unobserved)" if name in graph.unobserved and not name.startswith("(") else ""


def draw_dot(graph: CausalGraph, treatments: list[str]) -> str:
    lines = ["digraph {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    for name in graph.dag:
        style = ""
        if name in graph.unobserved:
            style = " [shape=ellipse, style=dashed]"
        elif name in treatments or name == graph.outcome:
            style = ' [style="rounded,bold"]'
        elif name == graph.selection:
            style = " [peripheries=2]"
        lines.append(f"  {_quoted(name)}{style};")
    styles = {"stated": "", "formula": ' [color="black:invis:black"]', "assumed": " [style=dotted]"}
    lines += (
        f"  {_quoted(cause)} -> {_quoted(effect)}{styles[source]};"
        for cause, effect, source in graph.dag.edges(data="source")
    )
    return "\n".join([*lines, "}"])


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
