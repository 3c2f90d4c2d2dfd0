import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from counterlend.cli.init import commands
from counterlend.errors import InvalidInputError
from counterlend.releases.product_file import read_product_file
from counterlend.tapes.loans import read_applicants, read_loans
from counterlend.tapes.reader import read_tape
from counterlend_models.tape_settings import TapeSettings
from tests.tapes.files import filing

DATA = Path(__file__).parents[3] / "shared" / "data" / "absee"
PERIODS = ["01-31-2020", "02-29-2020", "03-31-2020"]
# What each loan's three reports add to a plain one; None once it is no longer reported.
HISTORIES = {
    "001": [{}, {"currentDelinquencyStatus": 2}, {"currentDelinquencyStatus": 59}],
    "01": [{}, {"currentDelinquencyStatus": 60}, {}],
    "3": [{}, {}, {"repossessedIndicator": "true"}],
    "4": [{}, {"zeroBalanceCode": [99, 4]}, None],
    "5": [{}, {"zeroBalanceCode": 1, "chargedoffPrincipalAmount": 3.2}, None],
    "6": [{}, {"zeroBalanceCode": 3}, None],
    "7": [{"obligorCreditScore": "None"}, None, None],
    "8": [{"currentDelinquencyStatus": 75, "obligorCreditScore": 0}, {}, {}],
}


def report(asset, month, **fields):
    return {
        "assetNumber": asset,
        "reportingPeriodEndingDate": PERIODS[month],
        "originatorName": "A Bank",
        "originationDate": "01/2020",
        "originalLoanAmount": "20000.00000000",
        "originalInterestRatePercentage": 6.5 if month else 0.065,
        "vehicleModelYear": 2017,
        "vehicleValueAmount": 16_000,
        "obligorCreditScore": 700,
        "reportingPeriodActualEndBalanceAmount": 20_000 - 1_000 * month,
        "reportingPeriodScheduledPaymentAmount": 400,
        "totalActualAmountPaid": 300,
        "currentDelinquencyStatus": 0,
    } | fields


@pytest.fixture
def filings(tmp_path):
    folder = tmp_path / "filings"
    folder.mkdir()
    for month, name in enumerate(["jan.xml", "feb.xml", "mar.xml.gz"]):
        records = [
            report(a, month, **h[month]) for a, h in HISTORIES.items() if h[month] is not None
        ]
        content = filing(records).encode()
        (folder / name).write_bytes(gzip.compress(content) if month == 2 else content)
    return folder


@pytest.mark.parametrize("zipped", [False, True])
def test_filings_are_joined_by_asset(filings, tmp_path, zipped):
    path = Path(shutil.make_archive(tmp_path / "all", "zip", filings)) if zipped else filings
    tape = read_tape(path)
    assert tape.texts("assetNumber").tolist() == list(HISTORIES)
    assert " ".join(tape.categories("loanStatus")) == (
        "open default default default repaid removed open default"
    )
    assert tape.dates("defaultDate")[:3].astype(str).tolist() == ["NaT", "2020-02-29", "2020-03-31"]
    assert np.isnan(tape.numbers("obligorCreditScore")).tolist() == [False] * 6 + [True] * 2
    latest = read_tape(path, latest=True)
    assert set(latest.numbers("originalInterestRatePercentage")) == {0.065}
    assert sorted(latest.numbers("seasoningMonths")) == [0, 1, 1, 1, 2, 2, 2, 2]


def test_the_template_keeps_servicing_out_of_the_origination_model(filings, tmp_path):
    out = tmp_path / "auto.toml"
    options = ["--name", "auto", "--template", "auto-loan", "--horizon-months", "2", "--json"]
    result = CliRunner().invoke(commands, [str(filings), *options, "--out", str(out)])
    first = read_product_file(out)
    second = read_product_file(Path(json.loads(result.stdout)["behavioural"]["file"]))
    assert (first.outcome.purpose, second.outcome.purpose) == ("origination", "behavioural")
    servicing = {"seasoning_months", "days_past_due", "balance_ratio", "shortfall"}
    assert {*second.feature_set.modelled} - {*first.feature_set.modelled} == servicing

    loans = read_loans(filings, first)
    assert loans.tape.texts("assetNumber").tolist() == ["001", "01", "3", "4", "5", "8"]
    # The third defaults after two months from origination, but within two of its first report.
    assert loans.defaulted.tolist() == [False, True, False, True, False, True]
    assert (loans.columns["loan_to_value"][0], loans.columns["vehicle_age"][0]) == (1.25, 3)
    watched = read_loans(filings, second)
    assert watched.defaulted.tolist() == [False, True, True, True, False]
    assert watched.dates is None
    assert (watched.columns["shortfall"][0], watched.columns["balance_ratio"][0]) == (0.25, 1)
    assert read_applicants(filings, second).columns["balance_ratio"].min() == 0.9


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><assetData>&d;</assetData>', "DOCTYPE"),
        ("<assetData><assets>" + "<a>" * 1_000, "plain fields"),
        ('<?xml version="1.0"?><other/>', "exhibit 102"),
        ("<assetData><assets><a>" + "x" * 2_000_000, "one record"),
        (filing([report("1", 0)])[:-20], "not well-formed XML at line 3"),
        (filing([{"assetNumber": 1, "propertyName": "Mall"}]), "not ABS-EE data on auto loans"),
        (filing([report("", 0)]), "row 1: assetNumber is empty"),
    ],
    ids=range(7),
)
def test_other_xml_is_refused(tmp_path, content, cause):
    (tmp_path / "a.xml").write_text(content)
    with pytest.raises(InvalidInputError, match=cause):
        read_tape(tmp_path / "a.xml")


@pytest.mark.skipif(not DATA.is_dir(), reason="The public data is not here.")
def test_real_filings_come_out_in_one_set_of_units():
    assert read_tape(DATA / "ex102_two_records.xml").numbers("originalLoanAmount")[0] == 32914.85
    tape = read_tape(DATA / "eight_trusts.xlsx", settings=TapeSettings(layout="abs-ee"))
    trusts = tape.texts("securitizationKey")
    assert (len(tape), len(set(trusts))) == (653, 8)
    for trust in set(trusts):
        own = tape.take(trusts == trust)
        assert 0.01 < np.nanmax(own.numbers("originalInterestRatePercentage")) < 0.3
        assert 0.03 < np.nanmedian(own.numbers("paymentToIncomePercentage")) < 0.15
