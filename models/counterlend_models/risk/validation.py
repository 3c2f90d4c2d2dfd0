"""Measure a model on the test rows, beside its rivals. Nothing here feeds back into a choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, DateArray, FloatArray, IntArray, take_rows
from counterlend_models.assessment import VERDICTS, Assessments, apply_cutoffs
from counterlend_models.product import Policy
from counterlend_models.risk.banding import Bands, by_pd, by_period, by_score, by_value
from counterlend_models.risk.findings import Breakdown, Contender, Findings
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.performance import Scored
from counterlend_models.risk.profiles import CHARTED, correlations, profile_features

_SURVEY_ROWS = 50_000
_EXPLAINED_ROWS = 400
_GROUP_LEVELS = 60
_GROUP_BANDS = 6


@dataclass(frozen=True, slots=True)
class Rival:
    """Another model's view of the test rows: higher is riskier, and NaN is no view.

    With no `risk` at all, `caveat` says why.
    """

    name: str
    risk: FloatArray | None
    detail: str = ""
    is_pd: bool = True
    cross_validated_loss: float | None = None
    caveat: str | None = None


def validate(
    *,
    model: RiskModel,
    policy: Policy,
    assessed: Assessments,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray,
    unseen: BoolArray,
    dates: DateArray | None,
    groups: Columns,
    rivals: Sequence[Rival],
) -> Findings:
    """`assessed` and each rival cover the `unseen` rows; the other arrays cover the whole tape."""
    test = Scored(assessed.pd, defaulted[unseen], weights[unseen] / weights[unseen].mean())
    surveyed = _some(len(unseen), _SURVEY_ROWS)
    survey = take_rows(columns, surveyed)
    tape = Scored(model.pd(survey), defaulted[surveyed], weights[surveyed])

    def breakdown(name: str, bands: Bands) -> Breakdown:
        labels, place = bands
        return Breakdown(
            name=name,
            tape=tape.slices(labels, place[surveyed], policy.approve_below),
            test=test.slices(labels, place[unseen], policy.approve_below),
        )

    explained = _some(len(test.pd), _EXPLAINED_ROWS)
    features = profile_features(
        model, survey, tape, assessed.matrix[explained], test.weights[explained]
    )
    numeric = [feature.name for feature in features[:CHARTED] if feature.percentiles]
    verdicts = apply_cutoffs(policy, test.pd)
    bad, good = (
        np.bincount(verdicts, test.weights * side, len(VERDICTS)).tolist()
        for side in (test.defaulted, ~test.defaulted)
    )
    roc, precision_recall = test.curves()
    bands = int(np.clip(len(test.pd) // 50, 1, 10))
    return Findings(
        figures=test.figures(),
        roc=roc,
        precision_recall=precision_recall,
        calibration=test.slices(*by_pd(test.pd, bands), policy.approve_below),
        confusion=dict(zip(VERDICTS, zip(bad, good, strict=True), strict=True)),
        score_bands=test.slices(*by_score(assessed.score), policy.approve_below),
        periods=None if dates is None else breakdown("period", by_period(dates)),
        groups=[
            breakdown(name, by_value(v, _GROUP_LEVELS if v.dtype == object else _GROUP_BANDS))
            for name, v in groups.items()
        ],
        features=features,
        correlated=numeric,
        correlations=correlations([survey[name] for name in numeric]),
        contenders=[_contend(test, rival) for rival in rivals],
        surveyed=len(surveyed),
    )


def _some(rows: int, most: int) -> IntArray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _contend(test: Scored, rival: Rival) -> Contender:
    described = Contender(
        name=rival.name,
        detail=rival.detail,
        cross_validated_loss=rival.cross_validated_loss,
        caveat=rival.caveat,
    )
    if rival.risk is None:
        return described
    scored = ~np.isnan(rival.risk)
    ours = test.take(scored)
    if not ours.can_rank:
        return described.model_copy(update={"caveat": "It scores too few of the test rows."})
    theirs = Scored(rival.risk[scored], ours.defaulted, ours.weights)
    lead, p_value = ours.lead_over(theirs)
    figures = {"auc": theirs.auc, "ks": theirs.ranking.ks, "lead": lead, "p_value": p_value}
    brier = theirs.brier if rival.is_pd else None
    return described.model_copy(update=figures | {"rows": int(scored.sum()), "brier": brier})
