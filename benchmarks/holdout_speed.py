"""CPU seconds to label a log and to compute each report from it, with no database.

python -m benchmarks.holdout_speed
"""

import datetime as dt
import time
from collections.abc import Callable

import numpy as np

from counterlend.cli.terminal import print_table
from counterlend_models.holdout.cutoffs import cutoff_report
from counterlend_models.holdout.labels import label_loans
from counterlend_models.holdout.report import holdout_report
from counterlend_models.product import Holdout
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import loan_events, simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan

AS_OF = dt.date(2027, 3, 1)  # every vintage is mature, which is the most work


def seconds(work: Callable[[], object]) -> str:
    started = time.process_time()
    work()
    return f"{time.process_time() - started:.2f}"


def measure(decisions: int) -> list[str]:
    rng = np.random.default_rng(0)
    product = auto_loan().model_copy(update={"holdout": Holdout(epsilon=0.05)})
    applications = simulate_applications(
        Lender(), start=dt.date(2024, 1, 1), months=25, per_month=decisions // 25, rng=rng
    )
    desk = Desk(applications, rng)
    desk.decide(product, applications.applicants.true_pd, before=AS_OF)
    log = desk.log(product, as_of=AS_OF, groups=True)
    events = loan_events(applications, approved=log.approved, until=AS_OF)
    draft = np.maximum(log.ruled, log.pd > 0.2) * 2
    return [
        f"{len(log):,}",
        f"{len(events.loan):,}",
        seconds(
            lambda: label_loans(
                decided_on=log.decided_on,
                approved=log.approved,
                events=events,
                as_of=AS_OF,
                outcome=product.outcome,
            )
        ),
        seconds(lambda: holdout_report(log, economics=product.economics)),
        seconds(lambda: cutoff_report(log, product=product, draft_verdict=draft, min_parity=0.8)),
    ]


if __name__ == "__main__":
    print_table(
        ["decisions", "events", "labels", "holdout", "cut-off"],
        [measure(100_000), measure(1_000_000)],
    )
