"""The auto-loan template: an origination and a behavioural product for SEC ABS-EE data."""

import dataclasses
from typing import Any

import numpy as np

from counterlend.errors import InvalidInputError
from counterlend.tapes.absee import DEFAULT_DAYS
from counterlend.tapes.tape import Tape
from counterlend.training.draft import Draft, Request, Writer, write_terms

_AMOUNT = "originalLoanAmount"
# Filed name, type and reason. With no reason, a field only feeds formulas.
_AT_ORIGINATION = {
    "amount": (_AMOUNT, "number", "Amount requested"),
    "term_months": ("originalLoanTerm", "number", "Length of the loan"),
    "credit_score": ("obligorCreditScore", "number", "Credit bureau score"),
    "payment_to_income": ("paymentToIncomePercentage", "number", "Payment in relation to income"),
    "new_or_used": ("vehicleNewUsedCode", "category", "Whether the vehicle is new or used"),
    "vehicle_type": ("vehicleTypeCode", "category", "Type of vehicle"),
    "income_verification": ("obligorIncomeVerificationLevelCode", "category", "Proof of income"),
    "co_obligor": ("coObligorIndicator", "boolean", "Support of a co-signer"),
    "rate": ("originalInterestRatePercentage", "number", None),
    "vehicle_value": ("vehicleValueAmount", "number", None),
    "model_year": ("vehicleModelYear", "number", None),
    "origination_year": ("originationYear", "number", None),
}
_FROM_SERVICING = {
    "seasoning_months": ("seasoningMonths", "number", "Time since the loan was made"),
    "days_past_due": ("currentDelinquencyStatus", "number", "Days past due"),
    "balance": ("reportingPeriodActualEndBalanceAmount", "number", None),
    "payment_due": ("reportingPeriodScheduledPaymentAmount", "number", None),
    "payment_made": ("totalActualAmountPaid", "number", None),
}
# Formula, the fields that it needs, and reason.
_FORMULAS = {
    "loan_to_value": (
        "amount / vehicle_value",
        {"vehicle_value"},
        "Amount in relation to the vehicle's value",
    ),
    "vehicle_age": ("max(origination_year - model_year, 0)", set(), "Age of the vehicle"),
    "balance_ratio": ("balance / amount", {"balance"}, "Share of the loan still owed"),
    "shortfall": (
        "max(payment_due - payment_made, 0) / payment_due",
        {"payment_due", "payment_made"},
        "Share of the last payment that was not made",
    ),
}
_MONOTONE = {
    "credit_score": "decreasing",
    **dict.fromkeys(("payment_to_income", "loan_to_value", "rate_spread"), "increasing"),
    **dict.fromkeys(("days_past_due", "shortfall"), "increasing"),
}


def draft_auto_loans(tape: Tape, request: Request) -> list[Draft]:
    """The model that decides applications, then the one that watches loans already made."""
    watching = dataclasses.replace(request, name=f"{request.name}-behavioural", treatments=())
    return [_draft(tape, request, behavioural=False), _draft(tape, watching, behavioural=True)]


def _draft(tape: Tape, request: Request, *, behavioural: bool) -> Draft:
    horizon = request.horizon_months or 12
    outcome = {
        "purpose": "behavioural" if behavioural else "origination",
        "column": "loanStatus",
        **{state: [state] for state in ("default", "repaid", "open")},
        "horizon_months": horizon,
        "default_days_past_due": DEFAULT_DAYS,
        "date": "reportingPeriodEndingDate" if behavioural else "originationDate",
        "default_date": "defaultDate",
        "as_of": "lastReportDate",
    }
    if behavioural:
        keep = "not inDefault and not hasEnded"
        why = "Loans already in default, or ended, at their first report are not learnt from."
    else:
        keep = f"seasoningMonths <= {horizon // 2}"
        why = (
            "Only loans first reported in the first half of the horizon are learnt from. Pools "
            "exclude loans that failed before they were formed, so the PD still understates."
        )
    writer = Writer(request)
    defined = f"Default is {DEFAULT_DAYS} days past due, a repossession or a charge-off."
    writer.table("outcome", outcome, {"column": defined})
    settings = request.settings.model_dump(exclude_defaults=True)
    writer.table("tape", settings | {"keep": [keep]}, {"keep": why})
    features = _features(tape, _AT_ORIGINATION | (_FROM_SERVICING if behavioural else {}))
    spread = "rate_spread is the rate, as a fraction, less what this tape charges for the score."
    writer.table("features", features, {"rate_spread": spread})
    if behavioural:
        write_terms(writer, 0.0, None, None, exposure="balance" if "balance" in features else None)
    else:
        write_terms(writer, request.epsilon, "amount", tape.numbers(_AMOUNT))
        writer.table("counterfactual", {"treatments": list(request.treatments)})
    try:
        return writer.finish(tape, {})
    except InvalidInputError as error:
        raise InvalidInputError(
            f"{error} The template needs monthly filings that span the {horizon}-month horizon; "
            "--horizon-months shortens it."
        ) from None


def _features(tape: Tape, fields: dict[str, tuple[str, str, str | None]]) -> dict[str, Any]:
    features: dict[str, dict[str, Any]] = {}
    for name, (column, kind, reason) in fields.items():
        if column in tape:
            features[name] = {"type": kind, "column": column}
            features[name] |= {"min": 0} if name == "amount" else {"optional": True}
            features[name] |= {"reason": reason} if reason else {"model": False}
    if "credit_score" in features:
        features["credit_score"]["sentinels"] = [0]
    for name, (formula, needs, reason) in _FORMULAS.items():
        if needs <= features.keys():
            features[name] = {"formula": formula, "reason": reason}
    if {"rate", "credit_score"} <= features.keys():
        features["rate_spread"] = {
            "formula": f"rate - ({_usual_rate(tape)})",
            "reason": "Interest rate in relation to the credit score",
        }
    for name in _MONOTONE.keys() & features.keys():
        features[name]["monotone"] = _MONOTONE[name]
    return features


def _usual_rate(tape: Tape) -> str:
    """The line of rate on score, fixed in the file so that a loan scores alike on any tape."""
    rate, score = (tape.numbers(_AT_ORIGINATION[name][0]) for name in ("rate", "credit_score"))
    known = ~np.isnan(rate + score)
    if len(np.unique(score[known])) < 2:
        return "0"
    slope, intercept = np.polyfit(score[known], rate[known], 1)
    typical = np.median(score[known])
    sign = "-" if slope < 0 else "+"
    return f"{intercept:.4f} {sign} {abs(slope):.7f} * coalesce(credit_score, {typical:.0f})"
