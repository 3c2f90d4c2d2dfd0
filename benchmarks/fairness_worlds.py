"""The simulated lender with groups whose disparities are planted, and so are known."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from counterlend_models.arrays import Columns, FloatArray, expit, logit
from counterlend_models.assessment import REFER
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.monitors.fairness import fairness_report
from counterlend_models.monitors.fairness_results import FairnessReport
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan

type Plant = Literal["nothing", "features", "underwriters", "score", "rule"]
START, TODAY, MONTHS = dt.date(2024, 1, 1), dt.date(2025, 12, 31), 24
ATTRIBUTE, TARGET = "region", "g01"  # the second largest group
# The target's credit scores are this much lower, or its referrals win this much less often, or its
# true log-odds of default are this much under the model's, or this share of it meets a hard rule.
SCORE_POINTS, LOST_REFERRALS, OVERSTATED, RULED = 45, 0.75, 1.2, 0.15


@dataclass(frozen=True, slots=True)
class World:
    log: DecisionLog
    features: Columns
    true_pd: FloatArray
    # How much the plant lowers the approval rate of the target's referrals, on average.
    referral_effect: float

    def report(self) -> FairnessReport:
        return fairness_report(self.log, product=auto_loan(), features=self.features)


def simulate(plant: Plant, groups: int, per_month: int, rng: np.random.Generator) -> World:
    """Group sizes fall as 1, 1/2, 1/3 and so on. A second attribute, `sex`, is always innocent.

    Underwriters lean on a co-signer and on the credit score, so they widen any gap that the
    features open. That is explained, and must not pass for a residual.
    """
    lender = Lender(soft_effect=0.6)
    made = simulate_applications(lender, start=START, months=MONTHS, per_month=per_month, rng=rng)
    count, person, soft = len(made), made.applicant, made.applicants.soft_information
    shares = 1 / np.arange(1, groups + 1)
    names = np.array([f"g{index:02}" for index in range(groups)], dtype=object)
    region = rng.choice(names, count, p=shares / shares.sum())[person]
    sex = rng.choice(np.array(["female", "male"], dtype=object), count)[person]
    target, columns = region == TARGET, dict(made.applicants.columns)
    if plant == "features":
        columns["credit_score"] = (columns["credit_score"] - SCORE_POINTS * target).clip(300)
    # The model cannot see the soft information, so it is too hopeful, alike for every group.
    pd = lender.true_pd(columns, np.zeros(count))
    true_pd = expit(logit(lender.true_pd(columns, soft)) - OVERSTATED * target * (plant == "score"))
    if plant == "rule":
        ruled = target & (rng.random(count)[person] < RULED)
        columns["fraud_flag"] = np.maximum(columns["fraud_flag"], ruled)
    defaults = rng.random(count)[person] < true_pd
    favour = 0.03 * (columns["credit_score"] - 660) + 1.5 * columns["cosigner"] - soft
    wins = rng.random(count) < expit(favour)
    lost = LOST_REFERRALS * (plant == "underwriters")
    applications = replace(
        made,
        applicants=replace(
            made.applicants, columns=columns, groups={ATTRIBUTE: region, "sex": sex}
        ),
        ends_in_default=defaults,
        end_month=np.where(defaults, 6, 24),
        wins_review=wins & ~(target & (rng.random(count) < lost)),
    )
    desk, product = Desk(applications, rng), auto_loan()
    desk.decide(product, pd, before=TODAY + dt.timedelta(1))
    log = desk.log(product, as_of=TODAY, groups=True)
    referred = (log.verdict == REFER) & ~log.overridden
    return World(log, columns, true_pd, -lost * float(expit(favour)[referred].mean()))
