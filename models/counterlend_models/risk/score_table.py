"""A lender's table from a bureau score to a PD, as a model."""

import numpy as np

from counterlend_models.arrays import FloatArray, expit, logit
from counterlend_models.encoding import Encoder
from counterlend_models.risk.calibration import Isotonic
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.scorecard import (
    POINTS_PER_LOG_ODDS,
    SCORE_AT_EVEN_ODDS,
    Bins,
    Characteristic,
    Scorecard,
)


def score_table_model(
    *, feature: str, starts: list[float], pds: FloatArray, unscored_pd: float | None
) -> RiskModel:
    """`starts` are the bands' lowest scores, rising. With no PD of its own, no score is worst."""
    pds = np.append(pds, pds.max() if unscored_pd is None else unscored_pd)
    log_odds = logit(pds)
    # A PD that equals a cut-off must not come back one rounding error below it.
    while (short := expit(log_odds) < pds).any():
        log_odds[short] += 2e-16 * (1 + np.abs(log_odds[short]))
    characteristic = Characteristic(
        column=0,
        bins=Bins(edges=starts[1:], bin_of_range=list(range(len(starts)))),
        points=(-POINTS_PER_LOG_ODDS * log_odds).tolist(),
        loans=[1.0] * len(pds),
    )
    # Trees hold single-precision values, which the knots turn back into the table's own.
    leaves = (-np.array(characteristic.points) / POINTS_PER_LOG_ODDS).astype(np.float32)
    return RiskModel(
        family="score table",
        encoder=Encoder(names=[feature], levels={}),
        scorecard=Scorecard(base_points=SCORE_AT_EVEN_ODDS, characteristics=[characteristic]),
        calibration=Isotonic(
            knots=sorted(dict(zip(leaves.tolist(), log_odds.tolist(), strict=True)).items())
        ),
        never_missing=[feature] if unscored_pd is None else [],
    )
