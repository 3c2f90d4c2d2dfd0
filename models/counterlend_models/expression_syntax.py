"""From the text of a formula or rule to Python's syntax tree, within limits on its size."""

import ast
import re

from counterlend_models.errors import ExpressionError

MAX_LENGTH = 20_000
MAX_DEPTH = 100

_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]+)`""")


def names_in(source: str) -> set[str]:
    """The names that `source` reads, found without knowing their kinds."""
    nodes = list(ast.walk(syntax_tree(source)))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}


def syntax_tree(source: str) -> ast.expr:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        alias = f"__quoted{len(quoted)}__"
        quoted[alias] = match[2]
        return alias

    try:
        tree = ast.parse(f"(\n{_QUOTED.sub(stand_in, source)}\n)", mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(
            f"Cannot read {source!r}. Compare with ==, join with and/or, and put a name that has "
            "spaces or dashes in `backticks`."
        ) from error
    level: list[ast.AST] = [tree.body]
    for _ in range(MAX_DEPTH):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = quoted.get(node.id, node.id)
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ExpressionError(f"An expression may nest at most {MAX_DEPTH} deep.")
    return tree.body
