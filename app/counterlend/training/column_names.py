"""What a column's name, or its levels, say about it."""

import re
from collections.abc import Collection

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")

# Bases of the Equal Credit Opportunity Act and the Fair Housing Act. These words count anywhere.
_PROTECTED = {
    "sex": r"sex|gender|female|male|pregnan\w*|sexual|maternity",
    "race or ethnicity": r"race|racial|ethnic\w*|hispan\w*|latin[oax]|minority|caucasian|african",
    "national origin": r"nationality|citizen\w*|national origin|country of origin|birthplace",
    "religion": r"religio\w*",
    "marital status": r"marital\w*|married|marriage|divorced|widowed|spouse|civil status",
    "age": r"dob|birth\w*|dateofbirth|yob|years old",
    "disability": r"disab\w*|handicap\w*",
    "receipt of public assistance": r"public assistance|welfare",
}
# These count only when said of a person: not `vehicle_age`, nor `black_book_value`.
_OF_A_PERSON = {
    **dict.fromkeys(("age", "old"), "age"),
    **dict.fromkeys(("black", "white", "asian", "color", "colour"), "race or ethnicity"),
    "single": "marital status",
}
_PERSONAL = re.compile(
    r"\d+|applicant|app|borrower|customer|cust|client|person|obligor|holder|co|primary|secondary|"
    r"sec|is|of|in|at|the|years?|yrs?|application|origination|group|band|bucket|range|flag|"
    r"current|over|under|squared|sq|log|s|cat|category|bin"
)
_LEVELS = {
    "sex": [{"male", "female"}, {"man", "woman"}],
    "marital status": [{"married", "single"}, {"married", "divorced"}, {"married", "unmarried"}],
    "race or ethnicity": [{"white", "hispanic"}, {"white", "asian"}, {"black", "asian"}],
}
_PROXIES = {
    "where the applicant lives": r"\b(zip\w*|postal|postcode|post code|tract|county|city|msa|"
    r"addr\w*|geographic|latitude|longitude)\b|^((applicant|borrower|property) )?state$|^min 30$",
    "family status": r"\b(dependents?|dependants?|children|kids)\b|^dep$",
}
_IDENTIFIER = re.compile(
    r"\b(id|uuid|guid|ssn|iban|email|url)$|^(id|unnamed|index|row|key)( \d+)?$|"
    r"^(loan|account|acct|asset|application|customer|contract|case|member|phone|row) ?"
    r"(id|number|no|num|nr|ref|reference|key)$|^((first|last|full|applicant|borrower) )?name$"
)
# Fields that servicing or a sale writes: LendingClub's, the SEC's, HMDA's and the usual words.
_AFTER_ORIGINATION = re.compile(
    r"\b(recover(y|ies|ed)|hardship|settlement|deferral|forbearance|repossessed|repurchase\w*|"
    r"servic(er|ing)|reporting (period|pool)|zero balance|chargedoff|pymnt|prncp|modification|"
    r"typur|purchaser type|type of purchaser|"
    r"payoff|paid through|payment plan|payment extended|remaining term\w*|loan age|seasoning|"
    r"months on book|current delinquency|loan status|account status|in default|has ended|"
    r"(charged?|writ(e|ten)) ?off (amount|amt|date|principal|balance|flag)|"
    r"(outstanding|remaining|unpaid|scheduled?) (principal|interest)|loss (amount|amt)|"
    r"(principal|interest|total|amount) (paid|received|collected|repaid|outstanding))\b|"
    r"^(total rec|last (fico|credit|payment|paid)|latest|next|actual|total actual|funded amnt|"
    r"orig projected|other (principal|assessed)|asset (added|subject)|default|defaulted)\b|"
    r"^(current )?(dpd|days past due|days late|arrears)$"
)


# What an underwriter records in the course of deciding, and a mortgage insurer's own verdict.
_VERDICT = re.compile(
    r"\b(gdlin|guidelines?|(meets|within) policy|(denial|decline|reject\w*) (reason|code)s?)\b|"
    r"\b(inson|p?mi (approved|denied)|unver|unverifiable|unable to verify)\b|"
    r"^(action|decision|reviews?)( taken)?$"
)


def words(name: str) -> list[str]:
    """`NumberOfTimes90DaysLate` is number, of, times, 90, days, late."""
    return [word.lower() for word in _WORD.findall(name)]


def phrase(name: str) -> str:
    return " ".join(words(name))


def protected_basis(name: str, levels: Collection[str] = ()) -> str | None:
    for basis, pattern in _PROTECTED.items():
        if re.search(rf"\b({pattern})\b", phrase(name)):
            return basis
    subject = " ".join(word for word in words(name) if not _PERSONAL.fullmatch(word))
    if subject in _OF_A_PERSON:
        return _OF_A_PERSON[subject]
    seen = set(levels)
    if seen == {"m", "f"}:
        return "sex"
    return next((basis for basis, sets in _LEVELS.items() if any(s <= seen for s in sets)), None)


def proxy_for(name: str) -> str | None:
    """What the column tells of, where that commonly stands in for a protected attribute."""
    return next((what for what, form in _PROXIES.items() if re.search(form, phrase(name))), None)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(phrase(name)))


def is_part_of_the_verdict(name: str) -> bool:
    return bool(_VERDICT.search(phrase(name)))


def is_written_after_origination(name: str) -> bool:
    return bool(_AFTER_ORIGINATION.search(phrase(name)))
