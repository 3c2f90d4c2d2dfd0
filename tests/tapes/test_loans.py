import numpy as np
import pytest

from counterlend.errors import InvalidInputError
from counterlend.releases.product_file import parse_product, read_product_file
from counterlend.tapes.loans import read_applicants, read_loans

FLAG = 'column = "bad"\ndefault = [1]\nrepaid = [0]'
TIMED = """column = "status"
default = ["charged off"]
repaid = ["paid"]
open = ["current"]
date = "made"
"""


def product_text(outcome=FLAG, features='x = { type = "number" }', tape=""):
    return (
        f'name = "p"\n[outcome]\n{outcome}\n[tape]\n{tape}\n[features]\n{features}\n'
        "[policy]\napprove_below = 0.1\ndecline_from = 0.2\n[holdout]\nepsilon = 0\n"
    )


def product(*parts, **named):
    return parse_product(product_text(*parts, **named), "p.toml")


@pytest.fixture
def tape(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return write


def test_an_unknown_outcome_is_never_repaid_and_every_row_is_counted(tape):
    path = tape("x,bad,state\n1,1.0,GA\n2,FALSE,TX\n\n3,,NY\n4,2,NY\n,0,NY\n-1,0,NY\n5,0,OH\n")
    loans = read_loans(path, product(features='x = { type = "number", min = 0 }'))
    assert loans.columns["x"].tolist() == [1, 2, 5]
    assert loans.defaulted.tolist() == [True, False, False]
    assert loans.tape.categories("state").tolist() == ["ga", "tx", "oh"]
    assert loans.left_out == {
        "empty row": 1,
        "outcome missing or unresolved": 2,
        "x is missing, but not optional": 1,
        "x is below its min of 0": 1,
    }
    assert (loans.dates, loans.pd_meaning) == (None, "lifetime, resolved loans")


def test_loans_are_labelled_by_the_horizon(tape):
    path = tape(
        """x,status,made,fell
1,Charged Off,2020-01-15,2021-01-15
2,Charged Off,2020-01-15,2021-01-16
3,Current,2020-06-30,
4,Paid,2020-02-15,
5,Current,2020-07-01,
6,Charged Off,2021-01-01,2021-05-01
7,Paid,2021-01-01,
8,Charged Off,2020-01-15,
9,Late,2020-01-15,
10,Paid,,
11,Charged Off,2020-01-15,2019-01-01
"""
    )
    loans = read_loans(path, product(TIMED + 'default_date = "fell"\nas_of = 2021-06-30'))
    assert loans.columns["x"].tolist() == [1, 2, 3, 4]
    assert loans.defaulted.tolist() == [True, False, False, False]
    assert str(loans.dates[2]) == "2020-06-30"
    assert loans.pd_meaning == "default within 12 months"
    assert loans.left_out == {
        "made is missing": 1,
        "too recent to have passed the 12-month horizon": 3,
        "outcome missing or unresolved": 1,
        "defaulted on an unknown date": 1,
        "defaulted before made": 1,
    }


def test_the_last_payment_dates_a_default_and_shows_how_long_a_loan_performed(tape):
    path = tape(
        """x,status,made,last
1,Charged Off,Jan-2020,Sep-2020
2,Charged Off,Jan-2020,Oct-2020
3,Charged Off,Jan-2020,
4,Current,Jan-2020,Jan-2021
5,Current,Jan-2020,Dec-2020
"""
    )
    loans = read_loans(path, product(TIMED + 'last_payment_date = "last"\nas_of = "last"'))
    assert loans.defaulted.tolist() == [True, False, True, False]
    assert loans.left_out == {"open, and not seen to pass the 12-month horizon": 1}


def test_horizon_labels_recover_the_true_rate_where_ended_loans_overstate_it(tape):
    rng, count = np.random.default_rng(0), 8_000
    today = np.datetime64("2024-01-01")
    made = today - rng.integers(0, 1_200, count).astype("m8[D]")
    fell, paid = (made + rng.exponential(days, count).astype("m8[D]") for days in (3_650, 1_500))
    status = np.where(
        np.minimum(fell, paid) > today, "current", np.where(fell < paid, "charged off", "paid")
    )
    rows = "".join(f"1,{s},{m},{f}\n" for s, m, f in zip(status, made, fell, strict=True))
    path = tape("x,status,made,fell\n" + rows)
    loans = read_loans(path, product(TIMED + 'default_date = "fell"\nas_of = "2024-01-01"'))
    hazard = 1 / 3_650 + 1 / 1_500
    truth = (1 - np.exp(-365 * hazard)) / (3_650 * hazard)
    # Three standard errors of a rate of 8.5% in 5,500 loans.
    assert loans.defaulted.mean() == pytest.approx(truth, abs=0.012)
    ended = product('column = "status"\ndefault = "charged off"\nrepaid = "paid"')
    assert read_loans(path, ended).defaulted.mean() > 3 * truth


def test_default_by_expression_is_unresolved_where_it_cannot_be_checked(tape):
    path = tape("x,days late,taken,left\n1,60,no,5\n2,,yes,0\n3,2,no,0\n4,,no,0\n5,0,no,9\n")
    outcome = 'default_when = "`days late` >= 60 or taken"\nrepaid_when = "left == 0"'
    loans = read_loans(path, product(outcome))
    assert loans.columns["x"].tolist() == [1, 2, 3]
    assert loans.defaulted.tolist() == [True, True, False]


def test_filters_count_their_rows_and_skip_their_faults(tape):
    path = tape("x,bad,kind,made\n1,1,Auto,2020-05-01\nabc,0,boat,\n3,0,,\n4,0,auto,2019-05-01\n")
    settings = "keep = \"kind == 'auto'\"\nfrom_date = 2020-01-01"
    loans = read_loans(path, product(FLAG + '\ndate = "made"', tape=settings))
    assert loans.columns["x"].tolist() == [1]
    assert list(loans.left_out.values()) == [1, 1, 1]
    with pytest.raises(InvalidInputError, match=r"No loan .* \(fails bad > 5: 4\)"):
        read_loans(path, product(tape='keep = ["bad > 5"]'))


def test_sentinels_are_missing_on_a_tape_and_in_a_request_alike(tape):
    coded = product(
        features="""x = { type = "number", optional = true, max = 20, sentinels = [98, "unknown"] }
job = { type = "category", column = "Job Code", optional = true, sentinels = [9, "Other"] }
twice = { formula = "2 * x" }"""
    )
    loans = read_loans(tape("x,job_code,bad\n98.0,9,1\nUnknown,OTHER,0\n3,1.0,0\n"), coded)
    request = {"x": np.array([98.0, np.nan, 3]), "job": np.array(["9", "other", "1"], dtype=object)}
    for columns in (loans.columns, coded.feature_set.derive(request)):
        np.testing.assert_array_equal(columns["twice"], [np.nan, np.nan, 6])
        assert columns["job"].tolist() == [None, None, "1"]
    assert "Missing values: x 2, job 2, twice 2." in loans.notes


def test_applicants_come_in_order_with_no_outcome_and_no_filter(tape):
    features = 'x = { type = "number", max = 5 }\nfraud = { type = "boolean", model = false }'
    chosen = product(features=features, tape='keep = ["x > 100"]')
    applicants = read_applicants(tape("id,x\n1,3\n2,\n3,9\n"), chosen)
    np.testing.assert_array_equal(applicants.columns["x"], [3, np.nan, 9])
    assert list(applicants.refusals) == [
        None,
        "x is missing, but not optional",
        "x is above its max of 5",
    ]
    assert "fraud" not in applicants.columns
    assert read_applicants(tape("x,fraud\n3,yes\n"), chosen).columns["fraud"] == 1
    with pytest.raises(InvalidInputError, match="no column 'x'"):
        read_applicants(tape("id,y\n1,3\n"), chosen)


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        (TIMED, "takes all of date, as_of"),
        ('column = "a"\ndefault = ["Bad"]\nrepaid = ["bad "]', "both default and repaid"),
        ('default_when = "a > 1"', "which loans were repaid"),
        ('default_when = "a + 1"\nrepaid_when = "b"', "must be a condition"),
        (FLAG + '\npurpose = "behavioral"', "'behavioural'"),
        (FLAG + '\nasof = "a"', "Did you mean 'as_of'"),
        ("column = \u201ca\u201d", "straight quotes"),
    ],
)
def test_a_wrong_outcome_table_is_explained(outcome, cause):
    with pytest.raises(InvalidInputError, match=cause):
        product(outcome)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_product_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = product_text(features='x = { type = "number", reason = "Durée du crédit très élevée" }')
    (tmp_path / "p.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_product_file(tmp_path / "p.toml") == parse_product(text, "")
