"""The SQLite file of the registry that lives in the home folder."""

import counterlend.registry.environment  # noqa: F401  # isort: skip

from pathlib import Path

import sqlalchemy as sa
from mlflow.store.db.utils import _initialize_tables

from counterlend.disk import written_whole


def create_store(file: Path) -> None:
    """Run MLflow's migrations in memory, and only then write the file.

    On the file itself they wait for the disk hundreds of times, and an interruption leaves tables
    that MLflow can neither use nor finish.
    """
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool)
    try:
        _initialize_tables(engine)
        with written_whole(file) as draft, engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    finally:
        engine.dispose()
