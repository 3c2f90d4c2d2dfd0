"""What the console keeps, across a restore or a move."""

import contextlib

import pytest

from counterlend.backups.moving import move_to_postgresql
from counterlend.backups.restoring import restore
from counterlend.backups.taking import back_up
from counterlend.clock import system_clock
from counterlend.console.sessions import create_link, find_caller
from counterlend.database.actions import Actor
from counterlend.database.migrate import open_database
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from counterlend.monitoring.stored import read_reports, store
from counterlend.settings import Settings

ACTOR = Actor("test", system_clock)


def restored(old, request):
    new, file = Settings(old.home.with_name("new")), old.home.with_name("backup.zip")
    back_up(old, ACTOR, file)
    restore(new, ACTOR, file)
    return new


def moved(old, request):
    new = Settings(old.home, request.getfixturevalue("postgres").new_database())
    move_to_postgresql(old.home / "counterlend.db", new, ACTOR, lambda _: None)
    return new


@pytest.mark.parametrize("carry_over", [restored, moved])
def test_reports_come_along_and_everyone_signs_in_again(carry_over, request, tmp_path):
    old, now = Settings(tmp_path / "old"), system_clock()
    with contextlib.closing(open_database(old)) as database:
        link = create_link(database, system_clock, create_key(database, ACTOR, Role.ADMIN))
        token = link.partition("=")[2]
        assert find_caller(database, system_clock, token, is_link=True)
        with database.write() as connection:
            store(connection, "auto", "drift", computed_at=now, result='{"psi": 0.25}')

    with contextlib.closing(open_database(carry_over(old, request))) as database:
        assert find_caller(database, system_clock, token, is_link=True) is None
        with database.read() as connection:
            report = read_reports(connection, "auto", ["drift"])["drift"]
    assert (report.computed_at, report.result) == (now, {"psi": 0.25})
