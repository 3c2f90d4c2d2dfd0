import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.counterfactual_worlds import product_of
from counterlend_models.causal.graph import GraphError, build_graph, check_graph, open_path
from counterlend_models.causal.identification import ask_separation, find_adjustment, identify
from counterlend_models.causal.independence import implied_independences
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.simulator.lender import auto_loan
from tests.causal.asking import with_counterfactual


def graph_of(features, *edges, **more):
    columns = dict.fromkeys(features.split(), np.zeros(1))
    return build_graph(product_of(columns, graph=list(edges), **more))


def routes(features, *edges, **more):
    graph = graph_of(features, *edges, **more)
    return identify(graph, "t", graph.features)


def test_without_a_graph_everything_is_a_control_but_the_treatments_formulas():
    product = auto_loan()
    controls = find_adjustment(build_graph(product), "income", product.features).controls
    assert set(product.features) - set(controls) == {"income", "payment_to_income"}


def test_mediators_and_colliders_are_never_controls():
    found = routes(
        "t m c d k w",
        "w -> t -> m -> default",
        "w -> default",
        "t <- u -> c <- v -> default",
        "c -> d",
        "t -> k <- default",
        unobserved=["u", "v"],
    )
    assert found.adjust_for == ["w"]
    assert found.left_out == {
        "m": "a mediator",
        "c": "a collider",
        "d": "no cause of it or of default",
        "k": "a result of t",
    }


def test_a_partial_graph_drops_no_possible_confounder():
    assert routes("t a b c d", "t -> a", "b -> c").adjust_for == ["b", "c", "d"]
    assert routes("t a b", "t -> a -> default").adjust_for == ["b"]
    assert routes("t a b", "t -> default", "a -> b").adjust_for == ["a", "b"]


def test_a_refusal_names_the_open_path():
    found = routes("t w", "t <- w <- u -> default", "t <- u", unobserved=["u"])
    assert found.adjust_for is None
    assert "t <- u -> default" in found.refusal


def test_a_confounder_that_the_tape_lacks_is_unobserved():
    with pytest.raises(NotIdentifiedError, match="t <- w -> default"):
        find_adjustment(graph_of("t w", "t <- w -> default"), "t", ["t"])


def test_a_front_door_must_carry_the_whole_effect_and_be_unconfounded():
    edges = "t -> m -> default", "t <-> default"
    assert routes("t m", *edges).front_door == ["m"]
    for spoiler in "t -> default", "m <-> default", "t <-> m":
        assert routes("t m", *edges, spoiler).front_door == []


def test_an_instrument_reaches_default_only_through_the_treatment():
    edges = "z -> t -> default", "t <-> default", "z <- w -> default"
    [instrument] = routes("t z w", *edges).instruments
    assert (instrument.name, instrument.given) == ("z", ["w"])
    for spoiler in "z -> default", "z <-> default":
        assert routes("t z w", *edges, spoiler).instruments == []


def test_selection_matters_only_when_it_used_what_the_controls_lack():
    edges = "t -> default", "w -> default", "t -> approved <- w"
    assert routes("t w", *edges, selection="approved").selection_path is None
    found = routes(
        "t w", *edges, "approved <- u -> default", selection="approved", unobserved=["u"]
    )
    assert found.selection_path == "approved <- u -> default"


def test_fixing_a_formulas_inputs_fixes_the_formula():
    graph = build_graph(auto_loan())
    question = graph, "loan_to_value", "default"
    assert ask_separation(*question, ["loan_amount", "vehicle_value"]).separated
    assert not ask_separation(*question, ["loan_amount"]).separated


def test_implied_independences_hold_unmentioned_features_fixed():
    graph = graph_of("t m w", "t -> m -> default")
    [claim] = implied_independences(graph, graph.features)
    assert (claim.left, claim.right, claim.given) == ("t", "default", ["m", "w"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": ["incme -> default"]}, "Did you mean 'income'"),
        ({"graph": ["zzz -> default"]}, "counterfactual.unobserved"),
        ({"graph": ["income default"]}, "as an edge"),
        ({"graph": ["income ->"]}, "as an edge"),
        ({"graph": ["income -> income"]}, "circle: income -> income"),
        ({"graph": ["payment_to_income -> income"]}, "circle"),
        ({"graph": ["cosigner -> loan_to_value"]}, "only its inputs"),
        ({"unobserved": ["income"]}, "is a feature"),
        ({"unobserved": ["luck"]}, "Add its edges"),
        ({"graph": ["approved -> default"], "selection": "approved"}, "No edge may leave"),
        ({"grid": {"applicants": {"a": {"incme": 1.0}}}}, "Did you mean 'income'"),
        ({"grid": {"applicants": {"a": {"income": "high"}}}}, "does not suit a number"),
        ({"grid": {"interventions": [{"income": {"by": 1.0}}]}}, "no treatment"),
    ],
)
def test_a_faulty_graph_or_grid_is_explained(settings, message):
    with pytest.raises(GraphError, match=message):
        check_graph(with_counterfactual(auto_loan(), **settings))


def test_a_feature_called_default_is_not_the_outcome():
    found = routes("t default", "t <- default -> bad")
    assert found.adjust_for == ["default"]


NODES = ["a", "b", "t", "c", "d", "default", "e"]
EDGES = st.sets(st.sampled_from(list(itertools.combinations(NODES, 2))), max_size=12)
SOME = st.sets(st.sampled_from("abcde"))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(EDGES, SOME)
def test_open_paths_agree_with_networkx(edges, held):
    dag = nx.DiGraph(sorted(edges))
    dag.add_nodes_from(NODES)
    path = open_path(dag, "t", "default", held)
    assert (path is None) == nx.is_d_separator(dag, "t", "default", held)
    if path:
        assert len(set(path)) == len(path)
        for before, node, after in zip(path, path[1:], path[2:], strict=False):
            if dag.has_edge(before, node) and dag.has_edge(after, node):
                assert ({node} | nx.descendants(dag, node)) & held
            else:
                assert node not in held


@settings(max_examples=100, derandomize=True, deadline=None)
@given(EDGES, SOME)
def test_controls_are_found_exactly_when_some_set_meets_the_back_door_criterion(edges, hidden):
    graph = graph_of("a b t c d e", *(f"{cause} -> {effect}" for cause, effect in sorted(edges)))
    back_doors = graph.dag.copy()
    back_doors.remove_edges_from(list(graph.dag.out_edges("t")))
    allowed = set("abcde") - hidden - nx.descendants(graph.dag, "t")
    valid = [
        set(subset)
        for size in range(len(allowed) + 1)
        for subset in itertools.combinations(allowed, size)
        if nx.is_d_separator(back_doors, "t", "default", set(subset))
    ]
    found = identify(graph, "t", set(graph.features) - hidden)
    assert set(found.adjust_for) in valid if valid else found.adjust_for is None
