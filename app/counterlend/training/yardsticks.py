"""The models that are fitted only to be compared with the one that is served."""

from collections.abc import Callable

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, Matrix, expit
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.risk.boosting import Candidates, Fit
from counterlend_models.risk.metrics import auc
from counterlend_models.risk.network import LAYERS, fit_network
from counterlend_models.risk.validation import Rival


def other_families(
    candidates: Candidates, test: Matrix, progress: Callable[[str], None]
) -> list[Rival]:
    """One that cannot be fitted is reported as such, and costs the training nothing else."""
    chosen, sample, rivals = candidates.chosen, candidates.sample, []
    fitters: dict[str, Callable[[], Fit]] = {
        "XGBoost": lambda: candidates.trees,
        "Scorecard": lambda: candidates.scorecard,
    }
    if len(sample.encoder.names) > 1:
        fitters["XGBoost, fewer features"] = lambda: candidates.reduced
    for name, fitter in fitters.items():
        try:
            fit = fitter()
        except NotIdentifiedError as error:
            rivals.append(Rival(name, None, caveat=str(error)))
            continue
        if fit is not chosen:
            model, detail = fit.model, fit.model.description
            if name == "XGBoost, fewer features":
                detail += f": {', '.join(model.used)}"
            same_rows = np.array_equal(fit.held_out.defaulted, chosen.held_out.defaulted)
            loss = fit.log_loss if same_rows else None
            rivals.append(Rival(name, expit(model.log_odds(test)), detail, True, loss))
    progress("Fitting the neural network")
    name, detail = "Neural network", f"layers of {', '.join(map(str, LAYERS))}; never served"
    try:
        return [*rivals, Rival(name, fit_network(sample)(test), detail)]
    except NotIdentifiedError as error:
        return [*rivals, Rival(name, None, detail, caveat=str(error))]


def incumbent(name: str, scores: FloatArray, defaulted: BoolArray, unseen: BoolArray) -> Rival:
    """The lender's present score. Which way it runs is read from the training rows, if any."""
    rows = (unseen if unseen.all() else ~unseen) & ~np.isnan(scores)
    if len(np.unique(defaulted[rows])) < 2:
        return Rival(name, None, caveat="Too few loans have this score.")
    rises = auc(score=scores[rows], defaulted=defaulted[rows]) >= 0.5
    detail = f"the incumbent score; higher is {'riskier' if rises else 'safer'}"
    return Rival(name, scores[unseen] * (1 if rises else -1), detail, is_pd=False)
