"""The product file's limits on a new model or policy."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from counterlend.releases.release import Release
from counterlend.releases.schema import FeatureSchema
from counterlend_models.assessment import VERDICTS, assess, give_ruling, undefined_formulas
from counterlend_models.bundle import Bundle
from counterlend_models.causal.grid import compare_grids
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

# Fewer are too few to tell a share, and are likely someone's trial calls.
MIN_REQUESTS = 50
_FITTED_CUTOFFS = {"wrong_approvals": "approve_below", "wrong_rejections": "decline_from"}


def breaches(
    bundle: Bundle, definition: Product, live: Release | None, recent: list[dict[str, Any]]
) -> Iterator[str]:
    limits, metrics = definition.release, bundle.metrics
    if "default_rate" in metrics:
        predicted, observed = metrics["mean_pd"], metrics["default_rate"]
        if abs(predicted - observed) > limits.max_calibration_gap:
            yield (
                f"On unseen loans its mean PD is {predicted:.1%} and the default rate is "
                f"{observed:.1%}: release.max_calibration_gap is {limits.max_calibration_gap:g}."
            )
    if live is None:
        return
    to_beat, rows = _auc_to_beat(bundle, live)
    if "auc" in metrics and to_beat and to_beat - metrics["auc"] > limits.max_auc_drop:
        yield (
            f"Its AUC is {metrics['auc']:.3f}, and the live model's is {to_beat:.3f} on "
            f"{rows} test rows: release.max_auc_drop is {limits.max_auc_drop:g}."
        )
    if (changed := _changed_share(bundle, definition, live, recent)) > limits.max_changed_decisions:
        yield (
            f"It would change {changed:.1%} of recent decisions: release.max_changed_decisions is "
            f"{limits.max_changed_decisions:g}."
        )
    flips = compare_grids(live.bundle.grid, bundle.grid).sign_flips
    if limits.max_sign_flips is not None and len(flips) > limits.max_sign_flips:
        yield (
            f"{len(flips)} effects in the counterfactual grid change sign, such as {flips[0]}: "
            f"release.max_sign_flips is {limits.max_sign_flips}."
        )


def policy_breaches(
    model: RiskModel, definition: Product, live: Release, recent: list[dict[str, Any]]
) -> Iterator[str]:
    """The live policy's limit applies, so that a file cannot loosen its own check."""
    if definition.policy.mode == live.product.policy.mode == "shadow":
        return
    if _lends_without_limit(definition) and not _lends_without_limit(live.product):
        yield "Its holdout would lend with no limit: it has no monthly_budget or monthly_count."
    rows = [row for row in recent if not live.schema.faults(row)]
    if len(rows) < MIN_REQUESTS:
        return
    limit = live.product.release.max_changed_by_policy
    answers = zip(
        _answers(live.bundle.model, live.product, rows),
        _answers(model, definition, rows),
        strict=True,
    )
    moves = Counter(f"{before} to {after}" for before, after in answers if before != after)
    if (changed := moves.total() / len(rows)) > limit:
        how = ", ".join(
            f"{count / len(rows):.1%} from {move}" for move, count in moves.most_common()
        )
        yield (
            f"Its policy would change {changed:.1%} of recent decisions ({how}): "
            f"release.max_changed_by_policy is {limit:g}."
        )


def tolerance_breaches(file: Product, live: Release) -> Iterator[str]:
    """Training fits some cut-offs to tolerances, and the file still holds its own."""
    trained = live.bundle.product
    for tolerance, cutoff in _FITTED_CUTOFFS.items():
        asked, fitted, now = (getattr(one.policy, cutoff) for one in (file, trained, live.product))
        is_fitted = getattr(file.model, tolerance) and getattr(trained.model, tolerance)
        if is_fitted and asked not in (fitted, now):
            yield (
                f"Training set policy.{cutoff} to {fitted:g}, to hold model.{tolerance}, and the "
                f"file has {asked:g}. Copy that value into the file, or remove the tolerance."
            )


def _lends_without_limit(product: Product) -> bool:
    holdout = product.holdout
    is_limited = holdout.monthly_budget is not None or holdout.monthly_count is not None
    return product.policy.mode == "live" and holdout.is_on and not is_limited


def _answers(model: RiskModel, product: Product, rows: list[dict[str, Any]]) -> list[str]:
    schema = FeatureSchema(product.feature_set)
    taken = [index for index, row in enumerate(rows) if not schema.faults(row)]
    answers = ["a 422 error"] * len(rows)
    if taken:
        verdicts = assess(product, model, schema.columns([rows[index] for index in taken])).verdict
        for index, verdict in zip(taken, verdicts.tolist(), strict=True):
            answers[index] = VERDICTS[verdict]
    return answers


def _auc_to_beat(bundle: Bundle, live: Release) -> tuple[float | None, str]:
    """The live model's AUC, and on which rows."""
    facts, its_own = bundle.training, live.bundle.metrics.get("auc")
    if facts.get("champion_version") == live.model_version:
        same = bundle.metrics["champion_auc"]
        # Rows that it was trained on can only flatter it, so a lower figure there still stands.
        if not facts.get("champion_may_have_seen_test_rows") or (its_own and same < its_own):
            return same, "the same"
    return its_own, "its own"


def _changed_share(
    bundle: Bundle, definition: Product, live: Release, recent: list[dict[str, Any]]
) -> float:
    """Under the live policy both times, so that a deliberate change of cut-offs does not count."""
    schema = FeatureSchema(definition.feature_set)
    rows = [row for row in recent if not (schema.faults(row) or live.schema.faults(row))]
    if len(rows) < MIN_REQUESTS:
        return 0.0
    before = assess(live.product, live.bundle.model, live.schema.columns(rows))
    columns = definition.feature_set.derive(schema.columns(rows))
    undefined = undefined_formulas(definition.feature_set, bundle.model.never_missing, columns)
    after = give_ruling(live.product, before.columns, bundle.model.pd(columns), undefined).verdict
    return float((after != before.verdict).mean())
