import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterlend_models.errors import ExpressionError
from counterlend_models.expressions import parse_condition, parse_expression
from counterlend_models.features import Feature, FeatureSet

NAN = math.nan
KINDS = {"x": "number", "debt-to income": "number", "flag": "boolean", "job": "category"}
COLUMNS = {
    "x": np.array([4.0, 0.0, NAN]),
    "debt-to income": np.array([1.0, 2.0, 3.0]),
    "flag": np.array([1.0, 0.0, NAN]),
    "job": np.array(["self employed", "`x`", None], dtype=object),
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("`debt-to income` / x", [0.25, NAN, NAN]),
        ("log(x - 4) + 1", [NAN, NAN, NAN]),
        ("x ** 0", [1, 1, NAN]),
        ("9 ** 9 ** 9", [NAN, NAN, NAN]),
        ("-sqrt(x) + abs(-1)", [-1, 1, NAN]),
        ("coalesce(x, -1)", [4, 0, -1]),
        ("max(x, 1, 2) + min(x, 1)", [5, 2, NAN]),
        ("0 < x <= 4", [1, 0, NAN]),
        ("x != 4", [0, 1, NAN]),
        ("x not in [0, -1]", [1, 0, NAN]),
        ("job == ' Self  EMPLOYED'", [1, 0, NAN]),
        ("job in ['`x`']", [0, 1, NAN]),
        ("missing(job) and missing(x)", [0, 0, 1]),
        ("flag == true", [1, 0, NAN]),
        ("10 if flag else x", [10, 0, NAN]),
        ("x > 1\n or not flag", [1, 1, NAN]),
    ],
)
def test_values_and_missing_values(source, expected):
    np.testing.assert_array_equal(parse_expression(source, KINDS).evaluate(COLUMNS), expected)


@pytest.mark.parametrize("source", ["a and b", "a or b", "not a or b", "not (a and not b)"])
def test_a_condition_is_missing_exactly_when_the_missing_input_could_change_it(source):
    condition = parse_expression(source, {"a": "boolean", "b": "boolean"})
    for a, b in itertools.product([0.0, 1.0, NAN], repeat=2):
        fills = itertools.product(*([0, 1] if math.isnan(v) else [v] for v in (a, b)))
        possible = {bool(eval(source, {"a": p, "b": q})) for p, q in fills}
        result = condition.evaluate({"a": np.array([a]), "b": np.array([b])})
        np.testing.assert_array_equal(result, [possible.pop() if len(possible) == 1 else NAN])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.sampled_from(["x", "2.0", "0.5", "7.0"]),
        lambda inner: st.builds(
            str.format,
            st.sampled_from(["({} + {})", "{} - {}", "{} * {}", "min({}, {})", "-({}) * {}"]),
            inner,
            inner,
        ),
        max_leaves=8,
    ),
    st.floats(-100, 100),
)
def test_arithmetic_agrees_with_python(source, x):
    result = parse_expression(source, KINDS).evaluate({"x": np.array([x])})
    assert result[0] == eval(source, {"x": x})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1", "Compare with =="),
        ("flog", "Did you mean 'flag'"),
        ("job > 1", "is a category"),
        ("job == 1", "expected a category"),
        ("x and flag", "expected a boolean"),
        ("job", "not a category"),
        ("job in [sales]", "Quote text"),
        ("exp(x)", "no function 'exp'"),
        ("x.real", "not part of"),
        ("x[0]", "not part of"),
        ("(lambda: 1)()", "not part of"),
        ("1e999", "not part of"),
        ("x is flag", "Compare with"),
        ("-" * 150 + "x", "nest at most"),
        ("x" + " + x" * 6_000, "at most 20,000"),
        ("", "not part of"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_with_its_cause(source, cause):
    with pytest.raises(ExpressionError, match=cause):
        parse_expression(source, KINDS)


def test_a_tape_column_takes_the_kind_that_its_use_implies():
    source = (
        "(days >= 60 or taken or coalesce(sold, false)) and state in ['GA'] and code == 4 "
        "and not missing(note) and joint == true and (missing(paid) or paid / due < 1)"
    )
    assert parse_condition(source)[1] == {
        **dict.fromkeys(["days", "code", "paid", "due"], "number"),
        **dict.fromkeys(["taken", "sold", "joint"], "boolean"),
        **dict.fromkeys(["state", "note"], "category"),
    }


def test_formulas_run_in_dependency_order_and_never_in_a_circle():
    later = {"b": Feature(formula="1 if a else 2"), "a": Feature(formula="x > 1")}
    derived = FeatureSet({**later, "x": Feature(type="number")}).derive(COLUMNS)
    np.testing.assert_array_equal(derived["b"], [1, 2, NAN])
    with pytest.raises(ExpressionError, match="circle"):
        FeatureSet({"a": Feature(formula="b"), "b": Feature(formula="a")})
