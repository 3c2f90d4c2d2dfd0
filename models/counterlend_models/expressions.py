"""The language of formulas and rules, evaluated on columns.

It borrows Python's syntax and parser, but nothing is ever executed as Python. A result is missing
when a missing input could change it, and when it is not a finite number (`x / 0`, `log(-1)`).
"""

import ast
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from counterlend_models.arrays import (
    LARGEST,
    Columns,
    FloatArray,
    is_missing,
    normalise_level,
    row_count,
)
from counterlend_models.documents import did_you_mean
from counterlend_models.errors import ExpressionError
from counterlend_models.expression_syntax import names_in, syntax_tree

type Kind = Literal["number", "boolean", "category"]
type _Operation = Callable[..., Any]

_TRUTHS = {"true": 1.0, "false": 0.0}
_ARITHMETIC: dict[type[ast.AST], _Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    # NumPy makes NaN ** 0 and 1 ** NaN equal to 1.
    ast.Pow: lambda base, exponent: np.power(base, exponent) + 0 * base * exponent,
}
_ORDERINGS: dict[type[ast.AST], _Operation] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_EQUALITIES: dict[type[ast.AST], _Operation] = {ast.Eq: np.equal, ast.NotEq: np.not_equal}
_OF_ONE: dict[str, _Operation] = {"abs": np.abs, "log": np.log, "sqrt": np.sqrt}
_OF_MANY: dict[str, _Operation] = {
    "min": np.minimum,
    "max": np.maximum,
    "coalesce": lambda first, second: np.where(np.isnan(first), second, first),
}


@dataclass(frozen=True, slots=True)
class _Term:
    kind: Kind
    run: Callable[[Columns], Any]


@dataclass(frozen=True, slots=True)
class Expression:
    kind: Kind
    inputs: frozenset[str]
    _run: Callable[[Columns], Any]

    def evaluate(self, columns: Columns) -> FloatArray:
        """One value per applicant. A condition gives 1, 0 or NaN."""
        values = np.empty(row_count(columns))
        with np.errstate(all="ignore"):
            values[:] = self._run(columns)
        return values


def parse_expression(source: str, kinds: Mapping[str, Kind]) -> Expression:
    """Check `source` against the features' kinds. Names with odd characters go in backticks."""
    compiler = _Compiler(kinds)
    term = compiler.term(syntax_tree(source))
    if term.kind == "category":
        raise ExpressionError(f"{source!r} must give a number or a condition, not a category.")
    return Expression(term.kind, frozenset(compiler.inputs), term.run)


def parse_condition(
    source: str, known: Mapping[str, Kind] | None = None
) -> tuple[Expression, dict[str, Kind]]:
    """Parse a condition on a tape's columns, and give the kind of each name that it reads.

    A tape declares no types, so a name that is not `known` takes the kind that its use implies.
    """
    kinds = _implied_kinds(syntax_tree(source), names_in(source) - _TRUTHS.keys(), known or {})
    condition = parse_expression(source, kinds)
    if condition.kind != "boolean":
        raise ExpressionError(f"{source!r} must be a condition, such as x > 0.")
    return condition, kinds


def _implied_kinds(tree: ast.expr, names: set[str], known: Mapping[str, Kind]) -> dict[str, Kind]:
    def kind_of(node: ast.AST) -> Kind | None:
        match node:
            case ast.Constant(value=str()):
                return "category"
            case ast.Constant(value=bool()) | ast.Name(id="true" | "false"):
                return "boolean"
            case ast.Name(id=name):
                return known.get(name)
            case ast.List(elts=[first, *_]) | ast.Tuple(elts=[first, *_]):
                return kind_of(first)
        return None

    uses: dict[ast.AST, Kind] = {tree: "boolean"}
    only_tested: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.BoolOp(values=operands):
                uses |= dict.fromkeys(operands, "boolean")
            case ast.UnaryOp(op=ast.Not(), operand=test) | ast.IfExp(test=test):
                uses[test] = "boolean"
            case ast.Compare(left=left, ops=[op], comparators=[right]) if (
                type(op) not in _ORDERINGS
            ):
                uses |= dict.fromkeys((left, right), kind_of(left) or kind_of(right) or "number")
            case ast.Call(func=ast.Name(id="missing"), args=arguments):
                only_tested.update(arguments)
            case ast.Call(func=ast.Name(id="coalesce"), args=arguments) if node in uses:
                uses |= dict.fromkeys(arguments, uses[node])
    # Any cell can be read as a category, which is all that missing(x) needs.
    kinds: dict[str, Kind] = dict.fromkeys(sorted(names), "category")
    for node in ast.walk(tree):
        is_read = isinstance(node, ast.Name) and node.id in names and node not in only_tested
        if is_read and isinstance(node, ast.Name) and kinds[node.id] != "boolean":
            kinds[node.id] = uses.get(node, "number")
    return {name: known.get(name, kind) for name, kind in kinds.items()}


def _constant(kind: Kind, value: object) -> _Term:
    array = np.array(value, dtype=object if kind == "category" else np.float64)
    return _Term(kind, lambda _: array)


def _level(text: str) -> str:
    if (level := normalise_level(text)) is None:
        raise ExpressionError(f"{text!r} is read as missing, so nothing equals it. Use missing(x).")
    return level


def _apply(kind: Kind, operation: _Operation, *terms: _Term) -> _Term:
    runs = [term.run for term in terms]
    return _Term(kind, lambda columns: operation(*[run(columns) for run in runs]))


def _fold(kind: Kind, operation: _Operation, terms: list[_Term]) -> _Term:
    return _apply(kind, lambda *values: functools.reduce(operation, values), *terms)


def _finite(term: _Term) -> _Term:
    return _apply("number", lambda value: np.where(np.abs(value) <= LARGEST, value, np.nan), term)


def _unless_missing(test: _Operation) -> _Operation:
    def guarded(*values: Any) -> Any:
        unknown = functools.reduce(np.logical_or, map(is_missing, values))
        return np.where(unknown, np.nan, test(*values))

    return guarded


def _both(left: Any, right: Any) -> Any:
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _either(left: Any, right: Any) -> Any:
    return np.where((left == 1) | (right == 1), 1.0, left + right)


def _choose(test: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test == 1, if_true, if_false))


class _Compiler:
    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self._kinds = kinds
        self.inputs: set[str] = set()

    def term(self, node: ast.expr, *wanted: Kind) -> _Term:
        term = self._build(node)
        if wanted and term.kind not in wanted:
            raise ExpressionError(
                f"{ast.unparse(node)!r} is a {term.kind}; expected a {wanted[0]}."
            )
        return term

    def _number(self, node: ast.expr) -> _Term:
        return self.term(node, "number", "boolean")

    def _build(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(value=bool(truth)):
                return _constant("boolean", truth)
            case ast.Constant(value=int(number) | float(number)) if number <= LARGEST:
                return _constant("number", number)
            case ast.Constant(value=str(text)):
                return _constant("category", _level(text))
            case ast.Name(id=name):
                return self._name(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _apply("number", np.negative, self._number(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _apply("boolean", lambda x: 1 - x, self.term(operand, "boolean"))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                sides = self._number(left), self._number(right)
                return _finite(_apply("number", _ARITHMETIC[type(op)], *sides))
            case ast.BoolOp(op=joint, values=values):
                terms = [self.term(value, "boolean") for value in values]
                return _fold("boolean", _both if isinstance(joint, ast.And) else _either, terms)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                links = zip([left, *rights], ops, rights, strict=False)
                return _fold("boolean", _both, [self._compare(*link) for link in links])
            case ast.IfExp(test=test, body=body, orelse=orelse):
                arms = self._number(body), self._number(orelse)
                kind = arms[0].kind if arms[0].kind == arms[1].kind else "number"
                return _apply(kind, _choose, self.term(test, "boolean"), *arms)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self._call(function, arguments)
        raise ExpressionError(f"{ast.unparse(node)!r} is not part of the expression language.")

    def _name(self, name: str) -> _Term:
        if name in self._kinds:
            self.inputs.add(name)
            return _Term(self._kinds[name], lambda columns: columns[name])
        if name in _TRUTHS:
            return _constant("boolean", _TRUTHS[name])
        raise ExpressionError(f"{name!r} is not a feature.{did_you_mean(name, self._kinds)}")

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> _Term:
        if type(op) in _ORDERINGS:
            sides = self._number(left), self._number(right)
            return _apply("boolean", _unless_missing(_ORDERINGS[type(op)]), *sides)
        subject = self.term(left)
        if type(op) in _EQUALITIES:
            other = self.term(right, subject.kind)
            return _apply("boolean", _unless_missing(_EQUALITIES[type(op)]), subject, other)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple):
            members = frozenset(self._literal(item, subject.kind) for item in right.elts)
            wanted = isinstance(op, ast.In)
            test = np.frompyfunc(lambda value: (value in members) == wanted, 1, 1)
            belongs = _unless_missing(lambda values: np.asarray(test(values), dtype=bool))
            return _apply("boolean", belongs, subject)
        raise ExpressionError("Compare with <, <=, >, >=, ==, != or `in [...]`; or use missing(x).")

    def _literal(self, node: ast.expr, kind: Kind) -> object:
        if any(isinstance(part, ast.Name) for part in ast.walk(node)):
            raise ExpressionError(
                f"A list holds plain values, not {ast.unparse(node)!r}. Quote text."
            )
        return self.term(node, kind).run({}).item()

    def _call(self, function: str, arguments: list[ast.expr]) -> _Term:
        if function == "missing" and len(arguments) == 1:
            return _apply("boolean", lambda x: is_missing(x) * 1.0, self.term(arguments[0]))
        terms = [self._number(argument) for argument in arguments]
        if function in _OF_ONE and len(terms) == 1:
            return _finite(_apply("number", _OF_ONE[function], *terms))
        if function in _OF_MANY and len(terms) > 1:
            all_conditions = all(term.kind == "boolean" for term in terms)
            return _fold("boolean" if all_conditions else "number", _OF_MANY[function], terms)
        raise ExpressionError(
            f"There is no function {function!r} of {len(terms)} values. Use abs, log, sqrt or "
            "missing of one; min, max or coalesce of several."
        )
