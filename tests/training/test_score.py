import numpy as np
import polars as pl
import pytest

from counterlend.database.decision_tables import decisions
from counterlend.errors import InvalidInputError, NotFoundError
from counterlend.training import scoring
from counterlend_models.arrays import take_rows
from counterlend_models.risk.splits import unseen_rows
from tests.risk.loans import QUICK, loans, product
from tests.support.bank import GOOD, NAME, Bank, application, simulated_applications
from tests.training.office import Office

COLUMNS, DEFAULTED, _ = loans(1_500)


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


@pytest.fixture
def bank(office, bundle):
    with Bank(office.settings, bundle) as bank:
        yield bank


def tape_of(office, rows):
    cells = [{k: None if v is None else str(v) for k, v in row.items()} for row in rows]
    return office.write("tape.csv", pl.DataFrame(cells, infer_schema_length=None).write_csv())


@pytest.mark.parametrize(
    "model", [QUICK, {"family": "scorecard"}, QUICK | {"calibration": "isotonic"}], ids=str
)
def test_one_applicant_scores_the_same_alone_in_a_batch_by_score_and_at_training(office, model):
    tape = office.tape(COLUMNS, bad=DEFAULTED * 1)
    trained = office.json(
        "train", office.file(product(model | {"compare": False})), tape, "--promote"
    )
    scores = office.scores("small", tape)
    pd = scores["pd"].cast(float).to_numpy()
    unseen = unseen_rows(defaulted=DEFAULTED, dates=None, seed=0)
    # Only the order of the sum differs.
    assert pd[unseen].mean() == pytest.approx(trained["metrics"]["mean_pd"], abs=1e-15)
    bundle = office.bundle("small", 1)
    assert np.array_equal(pd[unseen], bundle.model.pd(take_rows(COLUMNS, unseen)))

    rows = pl.read_csv(tape).drop("bad").head(40).to_dicts()
    with Bank(office.settings, bundle) as bank:
        alone = [bank.decide(row, product="small") for row in rows]
        batch = bank.decide_all([application(row, product="small") for row in rows[::-1]])[::-1]
    for replies in (alone, batch):
        assert [reply["pd"] for reply in replies] == pd[:40].tolist()
        codes = ["; ".join(r["code"] for r in reply["reasons"]) or None for reply in replies]
        assert codes == scores["reason_codes"][:40].to_list()


def test_score_gives_the_apis_answers_in_order_and_stores_nothing(office, bank, monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK_CELLS", 1)
    bank.set_policy(policy={"approve_below": 0.03}, holdout={"epsilon": 0.0})
    requests = simulated_applications(450)
    requests[5]["features"] |= {"fraud_flag": True}
    requests[6]["features"] |= {"employment": "astronaut"}
    tape = tape_of(office, [{"loan_id": f"00{n}"} | r["features"] for n, r in enumerate(requests)])
    scores = office.scores(NAME, tape)
    assert not bank.rows(decisions)
    assert scores["loan_id"].to_list() == [f"00{n}" for n in range(450)]
    for row, reply in zip(scores.to_dicts(), bank.decide_all(requests), strict=True):
        assert (row["decision"], int(row["score"])) == (reply["decision"], reply["score"])
        assert float(row["expected_loss"]) == reply["expected_loss"]
        assert (row["reasons"] or "") == "; ".join(reason["text"] for reason in reply["reasons"])
        assert (row["warnings"] or "") == " ".join(reply["warnings"])
    assert set(scores["decision"]) == {"approve", "refer", "decline"}


def test_rows_that_the_api_refuses_get_their_error_and_no_score(office, bank):
    faults = [
        {"credit_score": "excellent"},
        {"loan_amount": None},
        {"loan_amount": -5},
        {"income": 1e39},
        {"fraud_flag": None},
        {"cosigner": "maybe"},
        {"employment": "x" * 201},
    ]
    scores = office.scores(NAME, tape_of(office, [GOOD, *(GOOD | f for f in faults), GOOD]))
    assert scores["decision"].to_list() == ["approve", *[None] * len(faults), "approve"]
    for fault, row in zip(faults, scores[1:-1].to_dicts(), strict=True):
        [(name, value)] = fault.items()
        assert bank.post(application(GOOD | fault)).status_code == 422
        assert row["error"].startswith(f"{name}: ")
        assert str(value) not in row["error"]
        assert row["pd"] is row["reasons"] is row["score"] is None


def test_text_stays_text_in_a_spreadsheet_and_is_untouched_elsewhere(office, bank):
    notes = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-5", 'a,"b"']
    tape = tape_of(office, [GOOD | {"=note": note, "pd": "0.1"} for note in notes])
    scores = office.scores(NAME, tape, "--keep", "=note", "--keep", "pd")
    assert scores["'=note"].to_list() == [*(f"'{note}" for note in notes[:4]), *notes[4:]]
    assert scores["tape_pd"][0] == "0.1"
    for name, read in (("s.parquet", pl.read_parquet), ("s.jsonl", pl.read_ndjson)):
        office.run("score", NAME, tape, "--out", office.folder / name, "--keep", "=note")
        assert read(office.folder / name)["=note"].to_list() == notes


def test_a_rule_whose_column_is_absent_approves_nobody(office, bank):
    tape = tape_of(
        office, [{k: v for k, v in GOOD.items() if k != "fraud_flag"} | {"employment": "x"}]
    )
    result = office.json("score", NAME, tape, "--out", office.folder / "s.csv")
    assert (result["scored"], result["refused"], result["warned"]) == (1, 0, 1)
    assert "no fraud_flag, so the rule fraud refers" in result["notes"][0]
    [row] = pl.read_csv(office.folder / "s.csv").to_dicts()
    assert row["decision"] == "refer"
    assert row["pd"] < bank.bundle.product.policy.approve_below


def test_a_run_that_fails_leaves_existing_files_alone(office, bank):
    tape, out = tape_of(office, [GOOD | {"loan_amount": None}]), office.write("s.csv", "before")
    for arguments, error, message in (
        ((NAME, tape, "--out", out), InvalidInputError, "Row 2: loan_amount: missing"),
        ((NAME, tape, "--out", tape), InvalidInputError, "the tape itself"),
        ((NAME, tape, "--out", out.with_suffix(".doc")), InvalidInputError, "must end in"),
        ((NAME, tape, "--out", out / "x.csv"), InvalidInputError, "folder that exists"),
        ((NAME, tape, "--out", out, "--version", 9), NotFoundError, "no version 9"),
        (("other", tape, "--out", out), NotFoundError, "No product"),
    ):
        with pytest.raises(error, match=message):
            office.run("score", *arguments)
    assert out.read_text() == "before"
