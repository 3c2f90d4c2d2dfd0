"""What validation found, as totals. A bundle carries these, and no applicant's record."""

from counterlend_models.documents import Document


class Estimate(Document):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Slice(Document):
    label: str
    loans: int
    default_rate: Estimate
    mean_pd: float
    approved: float  # the share under the approval cut-off
    auc: float | None = None  # where there are enough of both outcomes


class Breakdown(Document):
    """`tape` covers training and test rows alike, so its PDs are partly in-sample."""

    name: str
    tape: list[Slice]
    test: list[Slice]


class Contender(Document):
    """Another model on the same test rows. `lead` is the served model's AUC less its own."""

    name: str
    detail: str = ""
    cross_validated_loss: float | None = None
    rows: int = 0
    auc: Estimate | None = None
    ks: float | None = None
    brier: float | None = None
    lead: Estimate | None = None
    p_value: float | None = None
    caveat: str | None = None


class FeatureProfile(Document):
    name: str
    missing: float
    percentiles: tuple[float, float, float] | None  # 1st, 50th and 99th
    # Spearman's for a number; for a category Cramér's V, which has no sign.
    correlation: float | None
    importance: float  # the mean size of its Shapley value, in the raw score's log-odds
    # These two are kept for the most important features only.
    bins: list[Slice] = []
    dependence: list[tuple[float | str, float]] = []  # the mean PD, were everyone's value this


class Findings(Document):
    figures: dict[str, Estimate]
    roc: list[tuple[float, float]]
    precision_recall: list[tuple[float, float]]
    calibration: list[Slice]
    # Defaults and good loans, by what the cut-offs alone make of them.
    confusion: dict[str, tuple[float, float]]
    score_bands: list[Slice]
    periods: Breakdown | None
    groups: list[Breakdown]
    features: list[FeatureProfile]
    correlated: list[str]
    correlations: list[list[float | None]]
    contenders: list[Contender]
    surveyed: int  # the rows behind the figures for the whole tape
