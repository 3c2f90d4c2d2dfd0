"""What to call the outcome, and what a reader must be told before trusting a version."""

from dataclasses import dataclass

from counterlend_models.bundle import Bundle

_FEW_DEFAULTS = 50
_MATERIAL_GAP = 0.05  # of the default rate
_SUSPICIOUS_AUC = 0.98


@dataclass(frozen=True, slots=True)
class Words:
    loans: str = "loans"
    bad: str = "defaults"
    good: str = "good loans"
    went_bad: str = "defaulted"
    rate: str = "Default rate"
    pd: str = "PD"
    mean_pd: str = "Mean PD"


_REJECTION = Words(
    loans="applications",
    bad="rejections",
    good="approvals",
    went_bad="rejected",
    rate="Rejection rate",
    pd="chance of rejection",
    mean_pd="Mean chance of rejection",
)


def words_for(bundle: Bundle) -> Words:
    return _REJECTION if bundle.product.outcome.purpose == "underwriter" else Words()


def cautions(bundle: Bundle) -> list[str]:
    return _about_purpose(bundle) + _about_evidence(bundle) + _about_rivals(bundle)


def _about_purpose(bundle: Bundle) -> list[str]:
    return {
        "origination": [],
        "underwriter": [
            "This model predicts underwriters' rejections, not default. It repeats their "
            "mistakes and biases, and gives no expected loss."
        ],
        "behavioural": [
            "This behavioural model reads fields written after origination. It scores a book "
            "with `counterlend score --version`, and cannot decide applications."
        ],
    }[bundle.product.outcome.purpose]


def _about_evidence(bundle: Bundle) -> list[str]:
    findings, facts, words = bundle.findings, bundle.training, words_for(bundle)
    if findings is None:
        return ["No tape was given, so neither its ranking nor its calibration has been measured."]
    found, gap = [], findings.figures["pd_less_default_rate"]
    if "imported" in facts and bundle.model.family == "xgboost":
        found.append("If the model was trained on this tape's loans, every figure flatters it.")
    is_material = abs(gap.value) > _MATERIAL_GAP * findings.figures["default_rate"].value
    if is_material and not gap.low <= 0 <= gap.high:
        found.append(
            f"On the test rows the mean {words.pd} is {abs(gap.value) * 100:.1f} points "
            f"{'above' if gap.value > 0 else 'below'} the {words.rate.lower()}, which is more "
            "than their sampling error."
        )
    if findings.figures["auc"].low <= 0.5:
        found.append("On the test rows it ranks no better than chance, within sampling error.")
    if findings.figures["auc"].value >= _SUSPICIOUS_AUC:
        found.append("An AUC this high is rare in lending: check that no feature leaks.")
    if (bad := round(sum(bad for bad, _ in findings.confusion.values()))) < _FEW_DEFAULTS:
        found.append(f"The test rows hold only {bad} {words.bad}, so every figure is rough.")
    if any(trial["result"] == "out of time" for trial in facts.get("search", ())):
        found.append("The search ran to its time limit, so another run may choose another model.")
    return found


def _about_rivals(bundle: Bundle) -> list[str]:
    found = [
        f"{rival.name} ranks the test rows better, by {-rival.lead.value:.3f} of AUC. "
        f"{rival.caveat or ''}".strip()
        for rival in (bundle.findings.contenders if bundle.findings else ())
        if rival.lead and rival.lead.high < 0
    ]
    changes = bundle.training.get("grid_changes", {})
    if flips := changes.get("sign_flips"):
        found.append(
            f"Against live version {changes['against_version']}, the counterfactual grid flips "
            f"sign in {len(flips)} of its answers."
        )
    return found
