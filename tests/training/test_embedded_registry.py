import contextlib
import sqlite3

import pytest
import sqlalchemy as sa

from counterlend.errors import UnavailableError
from counterlend.registry.client import Registry
from counterlend.settings import Settings


def test_a_first_start_that_is_interrupted_leaves_a_registry_that_opens(tmp_path):
    settings = Settings(tmp_path)

    def interrupt(connection, cursor, statement, *_):
        if "CREATE TABLE registered_model_tags" in statement:
            raise InterruptedError

    sa.event.listen(sa.Engine, "after_cursor_execute", interrupt)
    try:
        with pytest.raises(UnavailableError, match="InterruptedError"):
            Registry(settings).has_product("auto")
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", interrupt)
    assert not Registry(settings).has_product("auto")
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchone() == ("ok",)
