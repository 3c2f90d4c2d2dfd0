import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from counterlend.cli.init import commands
from counterlend.errors import ConflictError, InvalidInputError
from counterlend.releases.product_file import parse_product, read_product_file
from counterlend.tapes.loans import read_loans
from counterlend.training.column_names import protected_basis
from counterlend.training.screening import check_features
from counterlend_models.arrays import expit, take_rows
from counterlend_models.risk.boosting import fit_risk_model

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="The public data is not here.")
HONEST = ["amount", "score", "vehicle_age", "lates", 'say "when"', "job", "owner"]


@pytest.fixture
def init(tmp_path):
    def run(tape, *options):
        out = tmp_path / "p.toml"
        arguments = [str(tape), "--name", "p", "--out", str(out), "--json", *options]
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        return json.loads(result.stdout), read_product_file(out)

    return run


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    """The leaks have names that give nothing away."""
    rng, count = np.random.default_rng(1), 1_500
    risk, amount = rng.normal(size=count), rng.integers(10, 300, count) * 100
    bad = rng.random(count) < expit(1.3 * risk - 2)
    columns = {
        "ref": [f"L{n:05d}" for n in range(count)],
        "n": rng.permutation(count),
        "amount": amount,
        "score": (680 - 50 * risk).round(),
        "vehicle_age": rng.integers(0, 12, count),
        "lates": rng.choice(["0", "1", "2", "98", "unknown"], count),
        'say "when"': rng.random(count),
        "job": rng.choice(["Office", "Sales", ""], count),
        "owner": rng.random(count) < 0.5,
        "applicantAge": rng.integers(18, 80, count),
        "q1": rng.choice(["Male", "Female"], count),
        "q2": bad * 4 + rng.normal(size=count),
        "q3": np.where(bad & (rng.random(count) < 0.4), rng.random(count) * 900, 0),
        "q4": amount * np.where(bad, rng.uniform(0.6, 0.99, count), 1),
        "q5": np.ones(count),
        "status": np.where(bad, "Charged Off", rng.choice(["Fully Paid"] * 9 + ["Current"], count)),
    }
    path = tmp_path_factory.mktemp("init") / "tape.csv"
    pl.DataFrame(columns).write_csv(path)
    return path


def test_the_draft_keeps_honest_columns_and_says_why_not_the_others(init, tape):
    summary, product = init(tape, "--outcome", "STATUS", "--amount", "amount")
    assert summary["features"] == HONEST
    expected = {
        **dict.fromkeys(["ref", "n"], "identifier"),
        **dict.fromkeys(["applicantAge", "q1"], "protected"),
        **dict.fromkeys(["q2", "q3", "q4"], "leaks"),
        "q5": "the same",
    }
    assert summary["left_out"].keys() == expected.keys()
    assert all(word in summary["left_out"][name] for name, word in expected.items())
    assert (product.outcome.default, product.outcome.repaid) == (["Charged Off"], ["Fully Paid"])
    assert product.features["lates"].sentinels == ["unknown", 98]
    assert [name for name in HONEST if product.features[name].optional] == ["lates", "job"]
    assert {(spec.min, spec.max) for spec in product.features.values()} == {(0, None), (None, None)}
    assert product.policy.rules[0].when == "amount > 29900"
    assert not product.holdout.is_on
    check_features(product, read_loans(tape, product))


def test_epsilon_comes_with_caps_and_a_budget(init, tape):
    options = "--outcome", "status", "--epsilon", "0.05", "--force"
    holdout = init(tape, *options, "--amount", "amount")[1].holdout
    assert (holdout.epsilon, holdout.max_pd, holdout.max_amount) == (0.05, 0.6, 27_000)
    assert holdout.monthly_budget > holdout.max_amount
    assert init(tape, *options)[1].holdout.monthly_count == 30


def test_an_existing_file_is_kept(init, tape, tmp_path):
    (tmp_path / "p.toml").write_text("mine")
    with pytest.raises(ConflictError, match="--force"):
        init(tape, "--outcome", "status")
    assert (tmp_path / "p.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--outcome statos", "Did you mean 'status'"),
        ("--outcome score", "no outcome"),
        ("--outcome job", "--default and --repaid"),
        ("--outcome status --default Lost", "never has the value 'Lost'"),
        ("--outcome status --treatment applicantAge", "protected"),
        ("--outcome status --amount job", "column 'job': not a number"),
        ("--outcome status --tape decimals=,", "Did you mean 'decimal'"),
        ("--outcome status --name ../p", "cannot name a product"),
        ("", "Give --outcome"),
    ],
)
def test_wrong_options_are_explained(init, tape, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        init(tape, *options.split())


def test_an_empty_outcome_is_called_empty(init, tmp_path):
    (tmp_path / "t.csv").write_text("x,status\n1,\n2,\n")
    with pytest.raises(InvalidInputError, match="status is empty in every row"):
        init(tmp_path / "t.csv", "--outcome", "status")


def test_one_is_not_taken_for_default_in_a_column_called_paid(init, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Loans\npaid;x\n1;1.200\n0;2.500\n1;900\n")
    with pytest.raises(InvalidInputError, match="--default and --repaid"):
        init(path, "--outcome", "paid")
    with pytest.raises(InvalidInputError, match=r"Set decimal.*--tape"):
        init(path, "--outcome", "paid", "--default", "0")
    settings = "--tape", "decimal=,", "--tape", "header_row=2", "--tape", "pad_short_rows=true"
    product = init(path, "--outcome", "paid", "--default", "0", *settings)[1]
    loans = read_loans(path, product)
    assert (loans.columns["x"][1], loans.defaulted.tolist()) == (2_500, [False, True, False])


@pytest.mark.parametrize(
    "status", ["Not Fully Paid", "Never defaulted", "Non-Default", "wasn't charged off", "Unpaid"]
)
def test_a_negated_status_is_asked_about(init, tmp_path, status):
    path = tmp_path / "t.csv"
    path.write_text(f"s,x\nFully Paid,1\nCharged Off,2\n{status},3\nNot taken up,4\n")
    with pytest.raises(InvalidInputError, match=f"^.{status}. in s .*--default and --repaid"):
        init(path, "--outcome", "s")
    summary, _ = init(path, "--outcome", "s", "--default", "Charged Off", "--repaid", "Fully Paid")
    assert (summary["rows"], summary["defaults"]) == (2, 1)


def test_one_is_not_taken_for_default_under_a_negated_name(init, tmp_path):
    (tmp_path / "t.csv").write_text("never_defaulted,x\n1,1\n0,2\n")
    with pytest.raises(InvalidInputError, match="--default and --repaid"):
        init(tmp_path / "t.csv", "--outcome", "never_defaulted")


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ('q2 = { type = "number"@ }', "q2 predicts the outcome almost perfectly"),
        ('q1 = { type = "category"@ }', r"q1 looks like a protected attribute \(sex\)"),
        ('a = { type = "number", column = "applicantAge"@ }', r"a looks like .*\(age\)"),
        (
            'applicantAge = { type = "number", model = false@ }\nb = { formula = "applicantAge" }',
            "applicantAge looks like",
        ),
    ],
)
def test_training_refuses_what_is_not_named_as_intended(tape, features, cause):
    def check(extra):
        text = (
            'name = "p"\noutcome = { column = "status", default = "charged off", repaid = '
            '"fully paid" }\npolicy = { approve_below = 0.1, decline_from = 0.2 }\n'
            f"holdout.epsilon = 0\n[features]\n{features.replace('@', extra)}"
        )
        product = parse_product(text, "")
        check_features(product, read_loans(tape, product))

    with pytest.raises(InvalidInputError, match=cause):
        check("")
    check(", intended = true")


def test_words_about_things_are_not_protected():
    assert all(map(protected_basis, ["AGE", "age_years", "isBlack", "DateOfBirth", "co_app_sex"]))
    things = ["CLAGE", "vehicle_age", "loanAge", "black_book_value", "Middlesex", "grace_days"]
    assert not any(map(protected_basis, things))


@needs_data
@pytest.mark.parametrize(
    ("file", "outcome", "counts", "left_out"),
    [
        ("hmeq.csv", "BAD", (5_960, 1_189), ""),
        (
            "taiwan_two_header_rows.csv",
            "default payment next month",
            (30_000, 6_636),
            "ID SEX MARRIAGE AGE",
        ),
        (
            "give_me_some_credit.csv.zip",
            "SeriousDlqin2yrs",
            (150_000, 10_026),
            "column 1 age NumberOfDependents",
        ),
    ],
)
def test_public_tapes_give_their_published_counts(init, file, outcome, counts, left_out):
    summary, _ = init(DATA / "credit" / file, "--outcome", outcome)
    assert (summary["rows"], summary["defaults"]) == counts
    assert " ".join(summary["left_out"]) == left_out


@needs_data
@pytest.mark.parametrize(
    ("file", "outcome", "leaks", "believable"),
    [
        (
            "credit/lending_club.csv",
            "loan_status",
            "out_prncp total_pymnt total_rec_int recoveries last_pymnt_amnt last_fico_range_low "
            "debt_settlement_flag hardship_flag",
            (0.52, 0.8),
        ),
        (
            "absee/ally_2017.csv",
            "D",
            "BAL1 PMT20 REC3 REP43 X Xc Y C R currentDelinquencyStatus "
            "remainingTermtoMaturityNumber",
            (0.52, 0.75),
        ),
        (
            "credit/boston_applications.csv",
            "reject",
            "approve action gdlin inson unver typur black old",
            (0.7, 0.9),
        ),
    ],
)
def test_leaky_public_tapes_come_out_believable(init, file, outcome, leaks, believable):
    summary, product = init(DATA / file, "--outcome", outcome)
    assert {*leaks.split()} <= summary["left_out"].keys()
    loans = read_loans(DATA / file, product)
    check_features(product, loans)
    unseen = np.arange(len(loans)) % 3 == 0
    model = fit_risk_model(
        features=product.feature_set,
        columns=take_rows(loans.columns, ~unseen),
        defaulted=loans.defaulted[~unseen],
        settings=product.model.model_copy(update={"depth": 2, "trees": 60}),
    ).model
    score = model.log_odds(model.encoder.encode(take_rows(loans.columns, unseen)))
    bad = loans.defaulted[unseen]
    # The ranges are wide, as few defaults are unseen. With the leaks in, each AUC is near 1.
    assert believable[0] < (score[bad, None] > score[~bad]).mean() < believable[1]


@needs_data
def test_no_open_lending_club_loan_is_good_before_its_horizon(init):
    path = DATA / "credit" / "lending_club.csv"
    loans = read_loans(path, init(path, "--outcome", "loan_status")[1])
    rows = pl.read_csv(path, infer_schema=False).filter(
        pl.col("id").is_in(loans.tape.texts("id").tolist()),
        ~pl.col("loan_status").str.contains("Paid|Charged"),
    )
    made, paid = (
        ("1-" + rows[name]).str.to_date("%d-%b-%Y") for name in ("issue_d", "last_pymnt_d")
    )
    assert len(rows) > 400
    assert (paid - made).dt.total_days().min() >= 365
