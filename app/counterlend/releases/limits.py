"""The product file's limits on a new model."""

from collections.abc import Iterator
from typing import Any

from counterlend.releases.release import Release
from counterlend.releases.schema import FeatureSchema
from counterlend_models.assessment import assess, give_ruling, undefined_formulas
from counterlend_models.bundle import Bundle
from counterlend_models.causal.grid import compare_grids
from counterlend_models.product import Product

# Fewer are too few to tell a share, and are likely someone's trial calls.
MIN_REQUESTS = 50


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
    # On rows that it was trained on, the live model would look better than it is.
    facts = bundle.training
    same_rows = facts.get("champion_version") == live.model_version and not facts.get(
        "champion_may_have_seen_test_rows"
    )
    to_beat = metrics.get("champion_auc") if same_rows else live.bundle.metrics.get("auc")
    if "auc" in metrics and to_beat and to_beat - metrics["auc"] > limits.max_auc_drop:
        yield (
            f"Its AUC is {metrics['auc']:.3f}, and the live model's is {to_beat:.3f} on "
            f"{'the same' if same_rows else 'its own'} test rows: release.max_auc_drop is "
            f"{limits.max_auc_drop:g}."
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
