import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

from counterlend_models.errors import NotIdentifiedError
from counterlend_models.risk.metrics import Ranking, auc, brier, brier_split


def loans(rng, count=600):
    pd = rng.integers(1, 12, count) / 20
    return pd, rng.random(count) < pd, rng.choice([1.0, 20.0], count)


def test_weighted_metrics_with_ties_agree_with_scikit_learn():
    pd, defaulted, weights = loans(np.random.default_rng(0))
    false, true, _ = roc_curve(defaulted, pd, sample_weight=weights)
    given = {"defaulted": defaulted, "weights": weights}
    assert auc(score=pd, **given) == pytest.approx(
        roc_auc_score(defaulted, pd, sample_weight=weights)
    )
    assert Ranking(score=pd, **given).ks == pytest.approx(np.abs(true - false).max())
    assert brier(pd=pd, **given) == pytest.approx(
        brier_score_loss(defaulted, pd, sample_weight=weights)
    )


def test_murphys_three_parts_are_the_whole_when_a_band_has_one_pd():
    pd, defaulted, weights = loans(np.random.default_rng(1))
    split = brier_split(pd=pd, defaulted=defaulted, band=(pd * 40).astype(int), weights=weights)
    assert split.reliability - split.resolution + split.uncertainty == pytest.approx(split.brier)


def test_the_aucs_error_matches_its_spread():
    rng = np.random.default_rng(2)
    fits = [Ranking(score=s, defaulted=d, weights=w) for s, d, w in map(loans, [rng] * 500)]
    # A standard deviation from 500 draws is itself uncertain by 3%.
    assert np.mean([fit.auc_std_error for fit in fits]) == pytest.approx(
        np.std([fit.auc for fit in fits]), rel=0.1
    )


def test_one_outcome_alone_is_refused():
    with pytest.raises(NotIdentifiedError, match="both defaults and good"):
        auc(score=np.arange(5.0), defaulted=np.zeros(5, dtype=bool))
