"""A bundle's self-test: made-up applicants, scored by something other than the serving kernel."""

import numpy as np
import xgboost

from counterlend_models.arrays import FloatArray, Matrix
from counterlend_models.bundle import Probes
from counterlend_models.risk.model import RiskModel

_PROBES = 64


def probe_matrix(model: RiskModel) -> Matrix:
    """Missing values, known levels, and numbers on and just below the model's thresholds."""
    rng, columns = np.random.default_rng(0), []
    for index, name in enumerate(model.encoder.names):
        if name in model.encoder.levels:
            values = np.arange(1, len(model.encoder.levels[name]) + 1, dtype=np.float32)
        else:
            edges = model.forest.thresholds(index)
            edges = edges[np.abs(edges) < np.finfo(np.float32).max]
            values = np.r_[edges, np.nextafter(edges, np.float32(-np.inf))]
        missing = np.full(1 + len(values) // 8, np.nan, dtype=np.float32)
        columns.append(rng.choice(np.r_[values, missing], _PROBES))
    return np.ascontiguousarray(np.array(columns, dtype=np.float32).T)


def as_probes(matrix: Matrix, margins: FloatArray) -> Probes:
    cells = np.where(np.isnan(matrix), np.array(None), matrix)
    return Probes(matrix=cells.tolist(), margins=margins.tolist())


def probes_of(model: RiskModel) -> Probes:
    matrix = probe_matrix(model)
    if model.scorecard:
        return as_probes(matrix, model.scorecard.margins(matrix))
    booster = xgboost.Booster(model_file=bytearray(model.booster.encode()))
    return as_probes(matrix, booster.inplace_predict(matrix, predict_type="margin"))
