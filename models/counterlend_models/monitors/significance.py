"""How the drift monitor spends its half of the error budget, and the exact tests that it shares."""

from scipy.stats import hypergeom

from counterlend_models.monitors.alerts import ERROR_BUDGET

_SHARES = {
    "distributions": 0.25,
    "rates": 0.1,
    "tape": 0.05,
    "flips": 0.05,
    "signs": 0.05,
    "level": 0.1,
    "relationships": 0.1,
    "policy": 0.05,
    "calibration": 0.05,
    "arrears": 0.15,
    "overrides": 0.05,
}


def threshold(family: str, tests: int = 1) -> float:
    """Bonferroni's, which holds however the tests depend on each other."""
    return ERROR_BUDGET / 2 * _SHARES[family] / max(tests, 1)


def rise_p_value(*, before: int, of_before: int, after: int, of_after: int) -> float:
    """Fisher's exact test that a rate has not risen."""
    if not (after and of_before):
        return 1.0
    return float(hypergeom.sf(after - 1, of_before + of_after, before + after, of_after))
