"""What each kind of job does. Only a job's own process imports the function."""

import pkgutil
from collections.abc import Mapping

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.errors import NotFoundError
from counterlend.jobs.claims import Claims, Job
from counterlend.logs import log

# Each is called as `function(database, clock, product, arguments)`, and returns what JSON can hold.
KINDS = {
    "report": "counterlend.outcomes.reports:report_job",
    "stress": "counterlend.counterfactuals.portfolios:stress_book",
    "shadow": "counterlend.monitoring.shadow:shadow_job",
    "challenger": "counterlend.monitoring.challenger:challenger_job",
    "drift": "counterlend.monitoring.drift:drift_job",
    "fairness": "counterlend.monitoring.fairness:fairness_job",
    "refresh": "counterlend.monitoring.refresh:refresh_job",
    "release": "counterlend.releases.requests:release_job",
    "identification": "counterlend.evaluation.rechecking:recheck",
}


def perform(database: Database, clock: Clock, job: Job, kinds: Mapping[str, str] = KINDS) -> None:
    """Do a claimed job, and store its result or its error."""
    claims = Claims(database, clock)
    try:
        if job.kind not in kinds:
            raise NotFoundError(f"This version of Counterlend has no job called {job.kind!r}.")
        function = pkgutil.resolve_name(kinds[job.kind])
        claims.finish(job, function(database, clock, job.product, job.arguments))
    except Exception as error:
        if not claims.fail(job, error):
            log.exception("job failed", kind=job.kind, job_id=job.id)
