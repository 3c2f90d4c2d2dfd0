"""What the console would otherwise wait for: a challenger, and a result of every report."""

from collections.abc import Callable

from counterlend.clock import Clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.demo.lender import TAPE
from counterlend.evaluation.rechecking import recheck
from counterlend.monitoring.activity import count_settled
from counterlend.monitoring.refresh import refresh_job
from counterlend.monitoring.schedule import note_asked
from counterlend.monitoring.stored import REPORTS
from counterlend.registry.aliases import Aliases
from counterlend.registry.client import Registry
from counterlend.training.retraining import retrain
from counterlend_models.simulator.lender import auto_loan


def prepare(
    database: Database, registry: Registry, clock: Clock, progress: Callable[[str], None]
) -> None:
    name, tape = auto_loan().name, database.settings.in_home(TAPE)
    retrain(database, registry, clock, name, tape=tape, progress=progress)
    Aliases(database, registry, Actor("demo", clock)).see_challenger(name)
    for kind in REPORTS:
        progress(f"Writing the {kind} report")
        with database.write() as connection:
            note_asked(connection, clock, name, kind)
        refresh_job(database, clock, name, {"report": kind})
    recheck(database, clock, name, {})
    count_settled(database, clock, name)
