"""How often each design's 95% interval holds the truth, and how often its live check cries wolf.

python -m benchmarks.evaluation_coverage [CASE ...]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import evaluation_worlds as worlds
from counterlend.evaluation.entries import LIVE_CHECKS
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.evaluation.dml import estimate_dml
from counterlend_models.evaluation.iv import estimate_iv
from counterlend_models.evaluation.rdd import estimate_rdd
from counterlend_models.evaluation.results import Evaluation

_NEVER = 99
_dml = partial(estimate_dml, effect_learner=None)
CASES: dict[str, tuple[Callable[..., Evaluation], Callable[..., worlds.World], int]] = {
    "iv": (estimate_iv, worlds.encouraged, 1_000),
    "leniency": (estimate_iv, worlds.officers, 1_000),
    "twfe": (estimate_did, partial(worlds.rollout, adoption=[5] * 15 + [_NEVER] * 25), 1_000),
    "twfe-few": (estimate_did, partial(worlds.rollout, adoption=[5] * 5 + [_NEVER] * 7), 1_000),
    "staggered": (
        estimate_did,
        partial(worlds.rollout, adoption=[3, 5, 7] * 8 + [_NEVER] * 16, growth=0.005),
        1_000,
    ),
    "synthetic": (estimate_did, partial(worlds.rollout, adoption=[7] + [_NEVER] * 20), 1_000),
    "sharp": (estimate_rdd, worlds.threshold, 1_000),
    "tied": (estimate_rdd, partial(worlds.threshold, tied=True), 1_000),
    "fuzzy": (estimate_rdd, partial(worlds.threshold, fuzzy=True), 1_000),
    "dml": (_dml, partial(worlds.confounded, binary=False), 400),
    "aipw": (partial(_dml, method="aipw"), worlds.confounded, 400),
}


def measure(case: str, runs: int | None = None) -> dict[str, float]:
    estimate, world, usual = CASES[case]
    found, runs = [], runs or usual
    for seed in range(runs):
        data, truth = world(np.random.default_rng(seed))
        try:
            result = estimate(**data)
        except NotIdentifiedError:
            continue
        (low, high), check = result.interval, result.check(LIVE_CHECKS[result.design])
        found.append((low <= truth <= high, check.status == "failed", result.estimate - truth))
    covered, flagged, errors = np.array(found).T
    return {
        "answered": len(found) / runs,
        "coverage": covered.mean(),
        "flagged": flagged.mean(),
        "bias in standard deviations": errors.mean() / errors.std(),
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        figures = ", ".join(f"{key} {value:.3f}" for key, value in measure(name).items())
        print(f"{name} ({CASES[name][2]:,} runs): {figures}", flush=True)
