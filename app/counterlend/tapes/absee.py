"""From monthly SEC ABS-EE auto-loan reports to one row per loan, with what became of it.

Field meanings are those of 17 CFR 229.1125, Item 3.
"""

import polars as pl

from counterlend.errors import InvalidInputError
from counterlend.tapes.tape import ColumnKind, Tape
from counterlend_models.wording import counted

# currentDelinquencyStatus counts days, not months.
DEFAULT_DAYS = 60
POOL = "reportingPool"
_PAID_OFF, _CHARGED_OFF = "1", "4"
_RATES = (
    "originalInterestRatePercentage",
    "reportingPeriodInterestRatePercentage",
    "nextInterestRatePercentage",
    "paymentToIncomePercentage",
)
# Asset numbers are unique only within a trust.
_IDENTITY = ("assetNumber", "securitizationKey", "originatorName", "originationDate")
_PERIOD = "reportingPeriodEndingDate"
_SCORE = "obligorCreditScore"


def join_reports(reports: Tape, *, latest: bool) -> Tape:
    """Each loan's first or latest report, with rates as fractions and these columns added.

    `loanStatus` is default, repaid, open or removed (sold or repurchased), over all reports.
    `defaultDate` ends the first period in default, and `lastReportDate` the last one reported.
    `inDefault` and `seasoningMonths` are as of the chosen report.
    `reportingPool` numbers the sets of loans that were first reported together, as a trust's are.
    """
    if "originalLoanAmount" not in reports or "vehicleModelYear" not in reports:
        raise InvalidInputError(
            f"{reports.source} is not ABS-EE data on auto loans: it lacks originalLoanAmount or "
            "vehicleModelYear."
        )
    reports = _with_clean_fields(reports)
    loans = _histories(reports, latest)
    tape = reports.take(loans["row"].to_numpy())
    period, start = tape.series(_PERIOD, "date"), tape.series("originationDate", "date")
    tape = tape.with_columns(
        {
            **loans.drop("row").to_dict(),
            "originationYear": start.dt.year(),
            "seasoningMonths": 12 * (period.dt.year() - start.dt.year())
            + (period.dt.month() - start.dt.month()),
        }
    )
    joined = counted(len(reports), "monthly report")
    tape.notes.append(f"Joined {joined} into {counted(len(tape), 'loan')}.")
    return tape


def _field(reports: Tape, name: str, kind: ColumnKind) -> pl.Series:
    """Filers leave out the fields that do not apply."""
    if name in reports:
        return reports.series(name, kind)
    dtype = pl.Float64 if kind in ("number", "boolean") else pl.String
    return pl.Series(name, dtype=dtype).clear(len(reports))


def _with_clean_fields(reports: Tape) -> Tape:
    fields, notes = {}, []
    # Some issuers change units from one month's filing to the next.
    issuers = [_field(reports, name, "text") for name in ("filing", _PERIOD, *_IDENTITY[1:3])]
    for name in (name for name in _RATES if name in reports):
        rate = pl.col(name)
        # No pool has a tenth of its rates above 100%, or nine tenths below 1%.
        in_percent = ((rate > 1).sum() > 0.1 * (rate > 0).sum()).over([s.name for s in issuers])
        rates = pl.DataFrame([*issuers, reports.series(name, "number")]).select(
            rate=pl.when(in_percent).then((rate / 100).round(12)).otherwise(rate),
            scaled=in_percent,
        )
        fields[name] = rates["rate"]
        if scaled := rates["scaled"].sum():
            notes.append(
                f"{name} was filed in percent in {counted(scaled, 'report')}; it is now a fraction."
            )
    if _SCORE in reports:
        # The schema makes the score free text, and filers word "no score" as they please.
        score = reports.checked(_SCORE, "number").values
        fields[_SCORE] = score.set((score <= 0).fill_null(False), None)
        if unscored := fields[_SCORE].null_count():
            where = counted(unscored, "report")
            notes.append(f"{_SCORE} is empty, 0 or not a number in {where}: no score.")
    cleaned = reports.with_columns(fields)
    cleaned.notes += notes
    return cleaned


def _histories(reports: Tape, latest: bool) -> pl.DataFrame:
    for name in ("assetNumber", _PERIOD):
        if len(empty := reports.series(name, "text").is_null().arg_true()):
            row = reports.row_numbers[empty[0]]
            raise InvalidInputError(f"{reports.source}, row {row:,}: {name} is empty.")
    frame = pl.DataFrame(
        {
            **{name: _field(reports, name, "text") for name in (*_IDENTITY[:3], "filing")},
            "originationDate": reports.series("originationDate", "date"),
            "period": reports.series(_PERIOD, "date"),
            "days_late": _field(reports, "currentDelinquencyStatus", "number"),
            "repossessed": _field(reports, "repossessedIndicator", "boolean"),
            "charged_off": _field(reports, "chargedoffPrincipalAmount", "number"),
            "ended": _field(reports, "zeroBalanceCode", "category"),
        }
    )
    codes = pl.col("ended").str.extract_all(r"\d+")
    paid_off = codes.list.contains(_PAID_OFF).fill_null(False)
    in_default = pl.any_horizontal(
        pl.col("days_late") >= DEFAULT_DAYS,
        pl.col("repossessed") == 1,
        codes.list.contains(_CHARGED_OFF),
        # Servicers write off the last few dollars of a loan that is paid off.
        (pl.col("charged_off") > 0) & ~paid_off,
    ).fill_null(False)
    flags = frame.with_row_index("row").with_columns(
        bad=in_default,
        paid=paid_off,
        # 99 is "unavailable", which some filers put on every live loan.
        gone=codes.list.eval(pl.element() != "99").list.any().fill_null(False),
    )
    bad, period, chosen = pl.col("bad"), pl.col("period"), -1 if latest else 0
    return (
        flags.sort("period", "row")
        .group_by(_IDENTITY)
        .agg(
            pl.col("row").get(chosen).cast(pl.Int64),
            loanStatus=pl.when(bad.any())
            .then(pl.lit("default"))
            .when(pl.col("paid").any())
            .then(pl.lit("repaid"))
            .when(pl.col("gone").any())
            .then(pl.lit("removed"))
            .otherwise(pl.lit("open")),
            defaultDate=period.filter(bad).min(),
            lastReportDate=period.max(),
            inDefault=bad.get(chosen),
            hasEnded=pl.col("gone").get(chosen),
            filing=pl.col("filing").first(),
            period=period.first(),
        )
        .with_columns(pl.struct("filing", "period", *_IDENTITY[1:3]).rank("dense").alias(POOL))
        .drop(*_IDENTITY, "filing", "period")
        .sort("row")
    )
