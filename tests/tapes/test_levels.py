"""A category means the same on a tape, in a request, in the log and in a rule."""

import json

import numpy as np
import polars as pl
import pytest

from counterlend.errors import InvalidInputError
from counterlend.outcomes.inputs import as_columns, decode_features
from counterlend.releases.schema import FeatureSchema
from counterlend.tapes.loans import read_applicants
from counterlend.tapes.reader import read_tape
from counterlend.training.score_inputs import read_inputs
from counterlend_models.errors import ExpressionError
from counterlend_models.expressions import parse_expression
from tests.tapes.test_loans import product

LEVELS = {
    **dict.fromkeys(["n/a", "NA", " Null ", "#N/A", "n.a.", "N/A.", "\u200b"]),
    **dict.fromkeys(["1", "1.0", "1.00"], "1"),
    **{"1.5": "1.5", "01": "01", ".": ".", "Rent.": "rent", "None": "none", "\ufeffRENT ": "rent"},
}


def tape_of(tmp_path, texts):
    path = tmp_path / "t.csv"
    path.write_text("id,job\n" + "".join(f"1,{text}\n" for text in texts), encoding="utf-8")
    return path


def test_every_path_spells_a_level_alike(tmp_path):
    chosen = product(features='job = { type = "category", optional = true }')
    path, features = tape_of(tmp_path, LEVELS), chosen.feature_set
    schema, requests = FeatureSchema(features), [{"job": text} for text in LEVELS]
    stored = pl.lit(pl.Series([*map(json.dumps, requests)]))
    for columns in (
        read_applicants(path, chosen).columns,
        read_inputs(read_tape(path), chosen).columns,
        schema.columns([*map(schema.check, requests)]),
        as_columns(pl.select(decode_features(stored, features, ["job"])).to_series()),
    ):
        assert columns["job"].tolist() == [*LEVELS.values()]


def test_every_path_refuses_the_same_required_levels(tmp_path):
    chosen = product(features='job = { type = "category" }')
    texts, schema = [*LEVELS, "x" * 201], FeatureSchema(chosen.feature_set)
    path, refused = tape_of(tmp_path, texts), [LEVELS.get(text) is None for text in texts]
    assert [bool(schema.faults({"job": text})) for text in texts] == refused
    assert read_inputs(read_tape(path), chosen).errors.is_not_null().to_list() == refused
    assert [*map(bool, read_applicants(path, chosen).refusals)] == refused
    with pytest.raises(InvalidInputError, match=r"features\.job: Required"):
        schema.check({"job": "NA"})


def test_a_rule_reads_levels_alike_and_cannot_wait_for_one_that_is_missing():
    kinds = {"job": "category"}
    assert parse_expression("job == '1.0'", kinds).evaluate({"job": np.array(["1"], object)}) == 1
    for source in ("job == 'n/a'", "job in ['sales', 'NULL']"):
        with pytest.raises(ExpressionError, match=r"Use missing\(x\)"):
            parse_expression(source, kinds)
