"""Which loans have had the time to default, where reports stop on different dates."""

import numpy as np
import pytest

from counterlend.tapes.labels import label
from counterlend.tapes.reader import read_tape
from counterlend_models.tape_settings import Outcome
from tests.tapes.files import filing
from tests.tapes.test_absee import report

STATES = {state: [state] for state in ("default", "repaid", "open")}
OUTCOME = Outcome(column="s", **STATES, date="made", default_date="fell", as_of="seen")


def book(last_report, count=4_000):
    """Every tenth loan defaults after 100 days, and every tenth is repaid by then."""
    last, rows = np.datetime64(last_report), []
    for n in range(count):
        made = np.datetime64("2022-07-01") + np.timedelta64(n // 10 * 7 % 700, "D")
        fell = made + np.timedelta64(100, "D")
        state = ["default", "repaid", *["open"] * 8][n % 10] if fell <= last else "open"
        rows.append(f"{state},{made},{fell},{last}\n")
    return rows


def kept_labels(path, outcome):
    labels = label(read_tape(path), outcome)
    return labels.defaulted[~np.any([*labels.excluded.values()], axis=0)]


@pytest.fixture
def labelled(tmp_path):
    def run(rows, outcome=OUTCOME):
        (tmp_path / "t.csv").write_text("s,made,fell,seen\n" + "".join(rows))
        return kept_labels(tmp_path / "t.csv", outcome)

    return run


@pytest.mark.parametrize("ended_only", [False, True])
def test_a_mistyped_year_matures_no_other_loan(labelled, ended_only):
    rows = [row for row in book("2024-06-30") if not (ended_only and "open" in row)]
    assert labelled([*rows, "repaid,2023-01-01,,2025-06-30\n"]).tolist() == [*labelled(rows), False]


def test_books_reported_to_different_dates_keep_the_true_rate(labelled):
    assert labelled(book("2024-06-30") + book("2025-06-30")).mean() == 0.1


def test_each_trust_matures_by_its_own_last_filing(tmp_path):
    periods = ["01-31-2020", "02-29-2020", "03-31-2020", "04-30-2020"]
    for trust, months in (("a", 2), ("b", 4)):
        for month, period in enumerate(periods[:months]):
            records = [
                report(f"{trust}{n}", 0, reportingPeriodEndingDate=period)
                | {"repossessedIndicator": str(n == 0 and month > 0).lower()}
                for n in range(10)
            ]
            (tmp_path / f"{trust}{month}.xml").write_text(filing(records))
    dates = {"date": "originationDate", "default_date": "defaultDate", "as_of": "lastReportDate"}
    outcome = Outcome(column="loanStatus", **STATES, **dates, horizon_months=3)
    assert kept_labels(tmp_path, outcome).tolist() == [True] + [False] * 9


@pytest.mark.parametrize(("purpose", "bad"), [("origination", False), ("behavioural", True)])
def test_a_horizon_from_a_report_runs_to_the_end_of_a_period(labelled, purpose, bad):
    outcome = OUTCOME.model_copy(update={"purpose": purpose, "horizon_months": 6})
    assert labelled(["default,2023-06-30,2023-12-31,2024-06-30\n"], outcome).tolist() == [bad]
