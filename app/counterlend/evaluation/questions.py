"""What to estimate, as data, so that a registered estimate can be made again."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from counterlend_models.documents import Document
from counterlend_models.features import Name
from counterlend_models.product import ProductName
from counterlend_models.tape_settings import TapeSettings

type Kind = Literal["dml", "iv", "did", "rdd"]
type ColumnList = Annotated[list[Name], Field(max_length=200)]

_NEEDED_WITH_A_FILE = {
    "dml": ("outcome", "treatment", "controls"),
    "iv": ("outcome", "treatment"),
    "did": ("outcome", "treatment", "unit", "time"),
    "rdd": ("outcome", "running", "cutoff"),
}
# The log has its own, so these would be ignored.
_FILE_ONLY = {
    "dml": ("outcome", "cluster"),
    "iv": ("outcome", "treatment", "instrument", "officer", "cluster", "placebo"),
    "did": ("outcome", "treatment", "time", "controls"),
    "rdd": ("outcome", "treatment", "running", "cutoff", "ties"),
}
_ROLES = "outcome", "treatment", "instrument", "running", "controls", "placebo", "unit", "time"


class Question(Document):
    """Each field is the option of the same name."""

    design: Kind
    tape: str | None = None
    tape_settings: TapeSettings = TapeSettings()
    product: ProductName | None = None
    as_of: date | None = None
    outcome: Name | None = None
    treatment: Name | None = None
    controls: ColumnList = []
    cluster: Name | None = None
    method: Literal["linear", "aipw", "twfe", "staggered", "synthetic"] | None = None
    by: ColumnList = []
    learner: Literal["forest", "s", "t", "x"] | None = None
    folds: int = Field(default=5, ge=2, le=20)
    trees: int | None = Field(default=None, ge=1, le=5_000)
    depth: int = Field(default=3, ge=1, le=12)
    seed: int = Field(default=0, ge=0, lt=2**31)
    instrument: Name | None = None
    officer: Name | None = None
    balance: ColumnList = []
    placebo: ColumnList = []
    unit: Name | None = None
    time: Name | None = None
    treated: ColumnList = []
    since: date | None = None
    running: Name | None = None
    cutoff: float | None = None
    bandwidth: float | None = Field(default=None, gt=0)
    ties: Literal["above", "below"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.tape is None) == (self.product is None):
            raise ValueError("Give either a file or --product NAME.")
        given = {name for name, value in self if value is not None and value != []}
        if self.product:
            if extra := [name for name in _FILE_ONLY[self.design] if name in given]:
                raise ValueError(f"--{extra[0]} is for files. With --product, the log supplies it.")
            if given & {"unit", "treated"} and not {"unit", "treated", "since"} <= given:
                raise ValueError("A rollout by group needs --unit, --treated and --since.")
            return self
        if lacking := [name for name in _NEEDED_WITH_A_FILE[self.design] if name not in given]:
            raise ValueError(f"With a file, give {' and '.join(f'--{name}' for name in lacking)}.")
        if extra := sorted(given & {"as_of", "treated", "since"}):
            raise ValueError(f"--{extra[0].replace('_', '-')} needs --product.")
        if self.design == "iv" and (self.instrument is None) == (self.officer is None):
            raise ValueError("Give either --instrument or --officer.")
        return self

    def named(self, *options: str) -> list[tuple[str, str]]:
        """Each of these options' columns, with its option."""
        values = ((option, getattr(self, option)) for option in options)
        return [
            (option, name)
            for option, value in values
            for name in (value if isinstance(value, list) else [value] * bool(value))
        ]

    @property
    def roles(self) -> list[tuple[str, str]]:
        """No column can play two of these."""
        return self.named(*_ROLES, "officer")

    @property
    def columns(self) -> list[str]:
        return [name for _, name in self.roles + self.named("cluster", "by", "balance")]
