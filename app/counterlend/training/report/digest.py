"""The report's main points, for a terminal."""

from collections.abc import Iterator

from counterlend.training.report.wording import cautions, words_for
from counterlend_models.bundle import Bundle
from counterlend_models.risk.findings import Findings


def digest(bundle: Bundle) -> str:
    sections = [_source(bundle)]
    if bundle.findings:
        sections += _results(bundle, bundle.findings), _rivals(bundle.findings)
    sections += _effects(bundle), (f"Caution: {caution}" for caution in cautions(bundle))
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _source(bundle: Bundle) -> Iterator[str]:
    facts, words = bundle.training, words_for(bundle)
    origin = (
        f"imported from {facts['imported']}"
        if "imported" in facts
        else f"from {facts['rows']:,} {words.loans}, {facts['defaults']:,} {words.went_bad}"
    )
    yield f"{bundle.model.description}, {origin}."
    yield f"PD means: {facts['pd_meaning']}."
    yield from facts["notes"]


def _results(bundle: Bundle, findings: Findings) -> Iterator[str]:
    facts, metrics, words = bundle.training, bundle.metrics, words_for(bundle)
    auc, reach, policy = findings.figures["auc"], facts["holdout_reach"], bundle.product.policy
    yield (
        f"On all {facts['test_rows']:,} {words.loans} of the tape:"
        if facts["split"] == "whole tape"
        else f"On {facts['test_rows']:,} unseen {words.loans} ({facts['split']} split):"
    )
    yield (
        f"  AUC {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f}), KS {metrics['ks']:.3f}, "
        f"Brier {metrics['brier']:.4f}"
    )
    yield (
        f"  {words.mean_pd} {metrics['mean_pd']:.1%}, against a {words.rate.lower()} of "
        f"{metrics['default_rate']:.1%}"
    )
    mix = ", ".join(f"{verdict} {share:.1%}" for verdict, share in facts["decision_mix"].items())
    yield f"  Decisions: {mix}"
    if "wrong_rejections" in metrics:
        yield (
            f"  Wrong rejections {metrics['wrong_rejections']:.1%}, wrong approvals "
            f"{metrics['wrong_approvals']:.1%}"
        )
    if bundle.product.model.wrong_rejections or bundle.product.model.wrong_approvals:
        yield (
            f"  The tolerances set approve_below = {policy.approve_below} and decline_from = "
            f"{policy.decline_from}. Copy them into [policy] before any `policy apply`."
        )
    yield (
        f"  The holdout can reach {reach['reachable']:,} of the {reach['not_approved']:,} not "
        f"approved, and would approve about {reach['expected_overrides']:,.0f}, budget allowing."
        if bundle.product.holdout.is_on
        else "  The holdout is off, so declined applicants will stay unmeasured."
    )
    for name in facts["rules_not_tried"]:
        yield f"  The tape lacks the inputs of the rule {name}."


def _rivals(findings: Findings) -> Iterator[str]:
    if findings.contenders:
        yield "On the same rows:"
    for rival in findings.contenders:
        result = "not compared."
        if rival.auc and rival.lead:
            result = (
                f"AUC {rival.auc.value:.3f}; this version's lead is {rival.lead.value:+.3f} "
                f"({rival.lead.low:+.3f} to {rival.lead.high:+.3f})."
            )
        yield f"  {rival.name}: {result} {rival.caveat or ''}".rstrip()


def _effects(bundle: Bundle) -> Iterator[str]:
    for effect in bundle.effects.summary():
        yield f"Effect of {effect['treatment']}: {effect['reading']}"
    if changes := bundle.training.get("grid_changes"):
        counts = {**changes["counts"], "not comparable": changes["not_comparable"]}
        listed = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        yield f"Counterfactual grid, against live version {changes['against_version']}: {listed}."
        yield from (f"  {flip}" for flip in changes["sign_flips"])
