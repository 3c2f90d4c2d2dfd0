import numpy as np
import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

from counterlend.cli.main import app
from counterlend.errors import InvalidInputError
from counterlend_models.arrays import expit

PRODUCT = """
name = "chain"
outcome = { column = "bad", default = ["1"], repaid = ["0"] }
policy = { approve_below = 0.1, decline_from = 0.2 }
holdout = { epsilon = 0.0 }

[features]
region = { type = "category" }
rate = { type = "number" }
'the "payment"' = { type = "number" }

[counterfactual]
treatments = ["rate"]
"""
TRUE = ['region -> rate -> the "payment" -> default', "rate <-> default"]


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    rng = np.random.default_rng(0)
    region = rng.integers(3, size=3_000)
    hidden, own, noise = rng.normal(size=(3, 3_000))
    rate = region + hidden + own
    payment = np.tanh(rate) + 0.5 * noise
    bad = rng.random(3_000) < expit(-1.5 + payment + hidden)
    names = np.array(["north", "south", "west"])[region]
    path = tmp_path_factory.mktemp("graph") / "tape.csv"
    table = {"region": names, "rate": rate, 'the "payment"': payment, "bad": bad.astype(int)}
    pl.DataFrame(table).write_csv(path)
    return path


@pytest.fixture
def run(tmp_path):
    def run(edges, *arguments):
        path = tmp_path / "chain.toml"
        path.write_text(f"{PRODUCT}graph = {orjson.dumps(edges).decode()}\n")
        words = ["graph", *map(str, (path, *arguments))]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


def test_it_names_the_open_path_the_front_door_and_the_instrument(run):
    text = run(TRUE)
    assert "rate <- (hidden cause of default and rate) -> default" in text
    assert 'A front-door path runs through: the "payment".' in text
    assert "Instrument: region, given nothing." in text


def test_it_answers_d_separation_questions(run):
    question = "--separated", "region", 'the "payment"'
    assert 'the path region -> rate -> the "payment" is open' in run(TRUE, *question)
    assert orjson.loads(run(TRUE, *question, "--given", "rate", "--json"))["separation"][
        "separated"
    ]


def test_the_tape_agrees_with_the_true_graph(run, tape):
    [claim] = orjson.loads(run(TRUE, tape, "--json"))["independences"]
    assert (claim["given"], claim["contradicted"]) == (["rate"], False)


def test_the_tape_contradicts_a_graph_that_omits_the_hidden_cause(run, tape):
    claims = orjson.loads(run(TRUE[:1], tape, "--json"))["independences"]
    assert ("rate", "default") in [(c["left"], c["right"]) for c in claims if c["contradicted"]]
    assert "The tape contradicts" in run(TRUE[:1], tape)


def test_names_stay_text_in_a_graphviz_drawing(run):
    assert '"rate" -> "the \\"payment\\"";' in run(TRUE, "--dot")


@pytest.mark.parametrize(
    ("edges", "arguments", "message"),
    [
        (["rate -> region -> rate"], [], "circle"),
        (TRUE, ["--separated", "regin", "rate"], "Did you mean 'region'"),
        (TRUE, ["--separated", "rate", "rate"], "two different"),
        (TRUE, ["--given", "rate"], "goes with"),
        (TRUE, ["--dot", "--json"], "alone"),
    ],
)
def test_bad_input_is_explained(run, edges, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        run(edges, *arguments)
