"""Work out a tape's `[outcome]` table from its status column and its dates."""

import re
from collections.abc import Sequence
from typing import Any

from counterlend.errors import InvalidInputError
from counterlend.tapes.tape import Tape
from counterlend.training.column_names import phrase
from counterlend_models.arrays import normalise_level
from counterlend_models.tape_settings import status_key

MAX_STATUSES = 30
_MEANINGS = {
    r".*\b(charged? ?off|writ(e|ten) ?off|default(ed)?|repossess\w*|foreclos\w*)|bad|"
    r"rejected|declined|denied": "default",
    r"(.*\W)?(fully paid|paid off|paid in full)|paid|repaid|prepaid|matured|good|approved|"
    r"accepted": "repaid",
    r"current|open|active|performing|issued|in grace period|late\b.*|delinquent": "open",
}
# "Not fully paid" may be a default or a running loan, and "never defaulted" repaid or running.
_NEGATION = re.compile(
    r"\b(no|not|non|never|un|without|w/o|neither|nor)\b|n['\u2019]t\b|"
    r"\b(non?|not|un)(default|paid|repaid|perform|approv|accept)"
)
_OF_AN_OUTCOME = re.compile(
    r"default|paid|charge|writ|repossess|foreclos|perform|approv|accept|reject|declin|denied|"
    r"\b(good|bad|current|late|delinquent)\b"
)
_FLAGS = {
    **dict.fromkeys(("1", "yes", "y"), "default"),
    **dict.fromkeys(("0", "no", "n"), "repaid"),
}
_GOOD_NEWS = re.compile(r"^(is |fully |loan )?(good|paid|repaid|approv|accept|performing|no|non)")
_UNDERWRITING = re.compile(r"\b(reject|declin|den[iy]|approv|accept)")
_DATES = {
    "date": r"(loan )?(issued?|orig|origination|originated|funded|funding|disburse\w*|booked|"
    r"booking|open|opened|start|application)( (d|dt|date|on|at|month))?|date( issued| opened)?",
    "default_date": r"(default(ed)?|charged? ?off|writ(e|ten) ?off) (d|dt|date|on|at)|"
    r"date of default",
    "last_payment_date": r"last (pymnt|payment|paid|pmt) (d|dt|date|on|at)",
    "as_of": r"as ?of( date)?|(last )?(report|reporting|snapshot|extract) (d|dt|date)",
}
_WHY = {
    "date": "{} is the origination date, so validation is out of time.",
    "default_date": "{} is the date of default.",
    "last_payment_date": "{} dates each default: a month later, plus default_days_past_due.",
    "as_of": "{} is the last date on which each open loan was seen. A fixed date works too.",
}


def draft_outcome(
    tape: Tape, column: str, default: Sequence[str], repaid: Sequence[str], date: str | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """The table's keys, and for some of them what was assumed."""
    column = tape.find(column)
    states = _states(tape, column, default, repaid)
    table: dict[str, Any] = {"column": column, **states}
    assumed = {}
    if not default:
        assumed["default"] = f"{_listed(states['default'])} in {column} is the bad outcome."
    if not repaid:
        assumed["repaid"] = (
            f"{_listed(states['repaid'])} in {column} is the good outcome, and is final: a loan "
            "that may yet default within the horizon must not have it."
        )
    said = " ".join([phrase(column), *map(status_key, states["default"])])
    if _UNDERWRITING.search(said):
        table["purpose"] = "underwriter"
        assumed["purpose"] = "The outcome is an underwriter's rejection, not a default."

    dates = _date_columns(tape, date)
    if "date" in dates:
        table["date"] = dates["date"]
        timing = next((key for key in ("default_date", "last_payment_date") if key in dates), None)
        as_of = dates.get("as_of") or dates.get("last_payment_date")
        if timing and as_of and "purpose" not in table:
            table |= {timing: dates[timing], "as_of": as_of}
    assumed |= {key: why.format(table[key]) for key, why in _WHY.items() if key in table}
    if date:
        del assumed["date"]
    if "as_of" not in table or not table["open"]:
        del table["open"]
    return table, assumed


def _listed(values: Sequence[str]) -> str:
    return " or ".join(map(repr, values))


def _is_negated(status: str) -> bool:
    """An earlier sentence does not count: `Does not meet the credit policy. Status:Fully Paid`."""
    last = status.rpartition(". ")[2]
    return bool(_NEGATION.search(last) and _OF_AN_OUTCOME.search(last))


def _states(
    tape: Tape, column: str, default: Sequence[str], repaid: Sequence[str]
) -> dict[str, list[str]]:
    counted = tape.series(column, "text").drop_nulls().rename("status").value_counts()
    if (
        len(counted) > 10 * MAX_STATUSES
        or len({*map(status_key, counted["status"])}) > MAX_STATUSES
    ):
        raise InvalidInputError(
            f"{column} has over {MAX_STATUSES} different values, so it is no outcome. Name a "
            "status column, or write a product file with default_when."
        )
    if counted.is_empty():
        raise InvalidInputError(f"{column} is empty in every row, so it is no outcome.")
    spelling: dict[str, str] = {}
    for text in counted.sort("count", "status", descending=True)["status"]:
        spelling.setdefault(status_key(text), text)
    choices = f"Its values are {', '.join(map(repr, sorted(spelling.values())))}."
    given = {status_key(value): "default" for value in default}
    if given.keys() & {*map(status_key, repaid)}:
        raise InvalidInputError("A value cannot be both --default and --repaid.")
    given |= {status_key(value): "repaid" for value in repaid}
    if absent := [value for value in (*default, *repaid) if status_key(value) not in spelling]:
        raise InvalidInputError(f"{column} never has the value {absent[0]!r}. {choices}")

    real = [key for key in spelling if normalise_level(key)]
    # In a column of 0, 1 and 2, or one called `paid`, 1 need not be the bad outcome.
    is_flag = all(key in _FLAGS for key in real) and not (
        _GOOD_NEWS.search(phrase(column)) or _is_negated(phrase(column))
    )
    meaning = {}
    for key in real:
        worded = next((state for form, state in _MEANINGS.items() if re.fullmatch(form, key)), None)
        guess = None if _is_negated(key) else worded or (_FLAGS[key] if is_flag else None)
        if len(real) == 2 and given and guess != "open":
            guess = "repaid" if default else "default"
        meaning[key] = given.get(key) or (None if guess in given.values() else guess)
    states = {
        state: sorted(spelling[key] for key in real if meaning[key] == state)
        for state in ("default", "repaid", "open")
    }
    doubtful = [spelling[key] for key in real if _is_negated(key) and not meaning[key]]
    if doubtful and not (default and repaid):
        raise InvalidInputError(
            f"{_listed(sorted(doubtful))} in {column} says only what a loan is not. List every bad "
            f"and good value with --default and --repaid. {choices}"
        )
    if not (states["default"] and states["repaid"]):
        raise InvalidInputError(
            f"Say which values of {column} are bad and good, with --default and --repaid. {choices}"
        )
    return states


def _date_columns(tape: Tape, origination: str | None) -> dict[str, str]:
    found = {"date": tape.find(origination)} if origination else {}
    for key, pattern in _DATES.items():
        for name in tape.names:
            if key not in found and re.fullmatch(pattern, phrase(name)):
                checked = tape.checked(name, "date")
                ambiguous = checked.faults.str.contains("date_order").sum()
                if checked.values.count() + ambiguous > checked.faults.count() - ambiguous:
                    gaps = tape.series(name, "date").null_count()
                    if key != "date" or gaps <= 0.05 * len(tape):
                        found[key] = name
    return found
