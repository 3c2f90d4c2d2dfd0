"""A causal graph as text, and in Graphviz's language."""

import networkx as nx

from counterlend_models.causal.graph import CausalGraph


def draw_text(graph: CausalGraph) -> str:
    """Each cause with its direct effects, causes first. Assumed edges are left out."""
    fans = {}
    for cause in nx.topological_sort(graph.dag):
        edges = graph.dag.out_edges(cause, data="source")
        if effects := [effect for _, effect, source in edges if source != "assumed"]:
            fans[cause + _remark(graph, cause)] = effects
    width = max(map(len, fans), default=0) + 2
    lines: list[str] = []
    for label, effects in fans.items():
        stems = [f"{label} ".ljust(width, "-"), *[" " * width] * (len(effects) - 1)]
        arrow = "+->" if len(effects) > 1 else "-->"
        lines += (
            f"{stem}{arrow} {effect}{_remark(graph, effect)}"
            for stem, effect in zip(stems, effects, strict=True)
        )
    return "\n".join(lines)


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
