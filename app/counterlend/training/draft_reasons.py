"""A first wording of each feature's reason, for the lender to edit."""

import re

from counterlend.training.column_names import phrase, words

# Names that are common on loan tapes and cannot be spelled out word by word.
_KNOWN = {
    r"(original )?loan ?(amnt|amt|amount)?|amount|amt": "Amount requested",
    r"mortdue": "Amount owed on the existing mortgage",
    r"(property |home )?value": "Value of the collateral",
    r"reason|purpose": "Purpose of the loan",
    r"job|occupation": "Type of employment",
    r"yoj|emp length": "Length of employment",
    r"derog": "Derogatory credit reports",
    r"delinq": "Delinquent credit lines",
    r"clage": "Length of credit history",
    r"ninq": "Number of recent credit inquiries",
    r"clno": "Number of credit lines",
    r"debtinc|dti|debt ratio": "Debt in relation to income",
    r"ltv": "Amount of the loan in relation to the collateral",
    r"pti": "Payment in relation to income",
    r"limit bal": "Credit limit",
    r"(original loan )?term": "Length of the loan",
    r"pay \d": "Recent repayment record",
    r"bill amt \d": "Recent statement balances",
    r"pay amt \d": "Size of recent payments",
    r"fico( range (low|high))?|obligor credit score": "Credit bureau score",
}
_SHORT = {
    **dict.fromkeys(("amt", "amnt"), "amount"),
    **dict.fromkeys(("acc", "acct", "accts", "tl"), "accounts"),
    **dict.fromkeys(("mths", "mo", "mos"), "months"),
    **dict.fromkeys(("rev", "revol"), "revolving"),
    **dict.fromkeys(("delinq", "dlq"), "delinquency"),
    **{"num": "number of", "bal": "balance", "inc": "income", "inq": "inquiries", "tot": "total"},
    **{"util": "utilisation", "yrs": "years", "pub": "public", "rec": "records", "int": "interest"},
    **{"bc": "bank card", "il": "instalment", "mort": "mortgage", "avg": "average", "sin": "since"},
    **{"cur": "current", "lim": "limit", "pct": "percentage", "actv": "active", "rcnt": "recent"},
    **{"derog": "derogatory report", "dpd": "days past due", "emp": "employment", "hi": "high"},
}


def draft_reason(name: str) -> str:
    for pattern, reason in _KNOWN.items():
        if re.fullmatch(pattern, phrase(name)):
            return reason
    text = " ".join(_SHORT.get(word, word) for word in words(name)) if name.isascii() else name
    text = re.sub(r"(?<=\d) (?=\d)", "-", text) or name
    return text[0].upper() + text[1:]
