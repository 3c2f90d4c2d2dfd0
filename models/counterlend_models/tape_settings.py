"""The product file's `[outcome]` and `[tape]` tables: how a loan tape is read and labelled."""

import datetime
import itertools
import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from counterlend_models.documents import Document
from counterlend_models.expressions import parse_condition
from counterlend_models.features import Name

_TRUTHS = {"true": "1", "false": "0"}


def status_key(value: str) -> str:
    """One spelling for `Charged Off`, `charged_off.` and the like, and for `1`, `1.0`, `TRUE`."""
    text = unicodedata.normalize("NFKC", value).casefold().strip().rstrip(".")
    text = re.sub(r"(?<=\w)[\s_-]+", " ", re.sub(r"^(-?\d+)[.,]0+$", r"\1", text))
    return _TRUTHS.get(text, text)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_texts(value: Any) -> Any:
    return [str(item) if isinstance(item, int | float) else item for item in _as_list(value)]


def _checked_condition(source: str) -> str:
    parse_condition(source)
    return source


def _date_if_iso(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return datetime.date.fromisoformat(value)
    return value


Statuses = Annotated[list[str], BeforeValidator(_as_texts), Field(max_length=1_000)]
Condition = Annotated[str, AfterValidator(_checked_condition)]
DateOrColumn = Annotated[
    Name | Annotated[datetime.date, Field(strict=True)], BeforeValidator(_date_if_iso)
]


class Outcome(Document):
    """Each state of a loan is given by values of `column`, by a condition, or by either."""

    purpose: Literal["origination", "behavioural", "underwriter"] = "origination"
    column: Name | None = None
    default: Statuses = []
    repaid: Statuses = []
    open: Statuses = []
    default_when: Condition | None = None
    repaid_when: Condition | None = None
    open_when: Condition | None = None
    horizon_months: StrictInt = Field(default=12, ge=1, le=600)
    default_days_past_due: StrictInt = Field(default=90, ge=1, le=1_000)
    date: Name | None = None
    default_date: Name | None = None
    last_payment_date: Name | None = None
    as_of: DateOrColumn | None = None

    @property
    def is_timed(self) -> bool:
        """Whether the tape says when each default happened, so that the horizon can be applied."""
        return bool(self.default_date or self.last_payment_date)

    @property
    def measured(self) -> str:
        """What a default rate from the log means, in the words used for a model's PD."""
        return f"default within {self.horizon_months} months"

    @property
    def pd_meaning(self) -> str:
        if self.purpose == "underwriter":
            return "rejection by an underwriter, not default"
        if not self.is_timed:
            return "lifetime, resolved loans"
        start = " of the report" if self.purpose == "behavioural" else ""
        return self.measured + start

    @model_validator(mode="after")
    def _check_states(self) -> Self:
        listed = {"default": self.default, "repaid": self.repaid, "open": self.open}
        if (self.column is not None) != any(listed.values()):
            raise ValueError("Give column together with its default and repaid values.")
        if not (self.default or self.default_when):
            raise ValueError("Say which loans defaulted, with default or default_when.")
        if not (self.repaid or self.repaid_when or self.open or self.open_when):
            raise ValueError("Say which loans were repaid, with repaid or repaid_when.")
        for one, other in itertools.combinations(listed, 2):
            if {*map(status_key, listed[one])} & {*map(status_key, listed[other])}:
                raise ValueError(f"A value cannot mean both {one} and {other}.")
        return self

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.default_date and self.last_payment_date:
            raise ValueError("Give default_date or last_payment_date, not both.")
        by_horizon = self.is_timed or self.as_of or self.open or self.open_when
        if by_horizon and not (self.is_timed and self.as_of and self.date):
            raise ValueError(
                "Labelling by the horizon, which open loans need, takes all of date, as_of, and "
                "default_date or last_payment_date."
            )
        return self


class TapeSettings(Document):
    """What settles a file that could be read in more than one way, and which rows to train on."""

    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    encoding: Name | None = None
    header_row: Annotated[StrictInt, Field(ge=1, le=100)] | None = None
    pad_short_rows: StrictBool = False
    sheet: Name | None = None
    member: Name | None = None
    layout: Literal["abs-ee"] | None = None
    keep: Annotated[list[Condition], BeforeValidator(_as_list), Field(max_length=100)] = []
    from_date: datetime.date | None = None
    to_date: datetime.date | None = None
