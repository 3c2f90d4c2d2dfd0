"""`backup` and `restore` for the embedded default, and pg_dump for PostgreSQL."""

import contextlib
import dataclasses
import resource
import shutil
import sqlite3
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterlend.backups.restoring import restore
from counterlend.backups.taking import back_up
from counterlend.clock import system_clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.errors import ConflictError, CounterlendError, InvalidInputError, NotFoundError
from counterlend.registry.client import CHAMPION, Registry
from counterlend.registry.versions import add_version, restore_versions
from counterlend.releases.changes import set_paused
from counterlend.settings import Settings
from tests.support.bank import NAME, Bank, application
from tests.support.continuity import Continuity
from tests.support.processes import PROGRAMS, environment, run_json
from tests.support.programs import need_program

ACTOR = Actor("test", system_clock)


def query(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement).fetchall()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def taken(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("taken")
    with Bank(Settings(folder / "home"), bundle) as bank:
        back_up(bank.settings, ACTOR, folder / "backup.zip")
    return folder / "backup.zip"


def test_the_service_and_its_registry_carry_on_in_another_folder(tmp_path, bundle):
    old, new = Settings(tmp_path / "100% öld"), Settings(tmp_path / "new home #2")
    with Bank(old, bundle) as bank:
        continuity, registry = Continuity(bank), Registry(old)
        restore_versions(bank.database, registry, NAME)
        version, sealed = add_version(bank.database, registry, bank.clock, bundle, {"a.md": "A"})
        registry.set_alias(NAME, CHAMPION, 1)
        saved = run_json(old, "backup", "monday.zip")
    assert (saved["decisions"], saved["has_registry"], saved["warnings"]) == (4, True, [])
    shutil.rmtree(old.home)

    restored = run_json(new, "restore", "monday.zip")
    assert (restored["decisions"], restored["paused"]) == (4, [NAME])

    for path in (tmp_path / "monday.zip", new.home, *new.home.glob("*.db")):
        assert not path.stat().st_mode & 0o077
    assert query(new.home / "counterlend.db", "PRAGMA journal_mode") == [("wal",)]
    logged = query(new.home / "counterlend.db", "SELECT action FROM actions ORDER BY id")
    assert logged[-1] == ("backup restored",)
    assert query(new.home / "counterlend.db", "SELECT paused FROM products") == [(1,)]
    set_paused(Database(new), ACTOR, NAME, paused=False)
    continuity.check(new)
    registry, nothing = Registry(new), {"parameters": {}, "metrics": {}, "documents": {}}
    assert (registry.aliased(NAME, CHAMPION), registry.download(NAME, version)) == (1, sealed)
    assert registry.register(NAME, sealed, **nothing) == version + 1
    assert len([*new.home.rglob("bundle.json")]) == 3
    assert not old.home.exists()

    shutil.rmtree(next(new.home.rglob("a.md")).parent / "model")
    (warning,) = back_up(new, ACTOR, tmp_path / "tuesday.zip").warnings
    assert f"{NAME} version {version} " in warning


def test_a_backup_taken_among_writes_is_one_instant(sqlite_bank, tmp_path):
    sqlite_bank.set_policy(holdout={"epsilon": 1.0, "monthly_budget": 1e9})
    acknowledged, copies = sqlite_bank.decide_all([application()]), []

    def take_three():
        for number in range(3):
            before = len(acknowledged)
            back_up(sqlite_bank.settings, ACTOR, tmp_path / f"{number}.zip")
            copies.append((tmp_path / f"{number}.zip", before))

    with ThreadPoolExecutor(1) as thread:
        taking = thread.submit(take_three)
        while not taking.done():
            acknowledged += sqlite_bank.decide_all([application() for _ in range(5)])
        taking.result()

    assert copies[0][1] < copies[-1][1]
    for file, before in copies:
        home = file.with_suffix("")
        count = restore(Settings(home), ACTOR, file).decisions
        assert count >= before
        # Every one of these decisions is logged as a draw, in the same commit.
        assert query(home / "counterlend.db", "SELECT count(*) FROM holdout_draws") == [(count,)]


def test_a_backup_says_what_it_cannot_do(sqlite_bank, tmp_path):
    settings, file = sqlite_bank.settings, tmp_path / "backup.zip"
    elsewhere = dataclasses.replace(settings, tracking_uri="http://127.0.0.1:1")
    assert "MLFLOW_TRACKING_URI" in back_up(elsewhere, ACTOR, file).warnings[0]
    content = file.read_bytes()
    with pytest.raises(ConflictError, match="exists"):
        back_up(settings, ACTOR, file)
    assert file.read_bytes() == content
    with pytest.raises(NotFoundError, match="no folder"):
        back_up(settings, ACTOR, tmp_path / "absent/backup.zip")
    with pytest.raises(NotFoundError, match="COUNTERLEND_HOME"):
        back_up(Settings(tmp_path / "mistyped"), ACTOR, tmp_path / "empty.zip")
    with pytest.raises(InvalidInputError, match="pg_dump"):
        back_up(Settings(settings.home, "postgresql://127.0.0.1:1/a"), ACTOR, tmp_path / "pg.zip")


def test_a_backup_that_runs_out_of_room_leaves_nothing(sqlite_bank, tmp_path):
    (tmp_path / "out").mkdir()
    result = subprocess.run(
        [PROGRAMS / "counterlend", "backup", tmp_path / "out/backup.zip"],
        env=environment(sqlite_bank.settings),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (65_536, 65_536)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "Error: SQLite failed" in result.stderr
    assert names(tmp_path / "out") == []


@pytest.mark.parametrize("name", ["counterlend.db", "counterlend.db-wal", "mlflow.db", "artifacts"])
def test_a_restore_replaces_nothing(taken, tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ConflictError, match=name):
        restore(Settings(tmp_path), ACTOR, taken)
    assert (names(tmp_path), (tmp_path / name).read_text()) == ([name], "precious")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"", "cut short at 0 bytes"),
        (lambda content: content[:-100], "cut short"),
        (lambda content: content[:5_000] + bytes([content[5_000] ^ 1]) + content[5_001:], ""),
        (lambda content: content.replace(b"counterlend.db", b"counterlend.dx"), ""),
        (lambda content: content.replace(b"backup.json", b"backup.jsox"), "at its top"),
    ],
    ids=["empty", "cut short", "one bit", "no database", "another zip"],
)
def test_a_damaged_backup_restores_nothing(taken, tmp_path, damage, cause):
    (tmp_path / "bad.zip").write_bytes(damage(taken.read_bytes()))
    with pytest.raises(InvalidInputError, match=f"damaged.*{cause}"):
        restore(Settings(tmp_path / "home"), ACTOR, tmp_path / "bad.zip")
    assert names(tmp_path / "home") == []


def test_a_backup_from_a_newer_version_restores_nothing(taken, tmp_path):
    with zipfile.ZipFile(taken) as archive:
        archive.extractall(tmp_path / "old")
    query(tmp_path / "old/counterlend.db", "UPDATE counterlend_version SET version_num = 'later'")
    back_up(Settings(tmp_path / "old"), ACTOR, tmp_path / "newer.zip")
    with pytest.raises(CounterlendError, match="Upgrade Counterlend"):
        restore(Settings(tmp_path / "home"), ACTOR, tmp_path / "newer.zip")
    assert names(tmp_path / "home") == []


def test_the_documented_postgresql_procedure(postgres, tmp_path, bundle):
    old, new = (Settings(tmp_path / "home", postgres.new_database()) for _ in range(2))
    pg_dump, pg_restore = (need_program(name, "postgresql") for name in ("pg_dump", "pg_restore"))
    dump = tmp_path / "counterlend.dump"
    with Bank(old, bundle) as bank:
        continuity = Continuity(bank)
        save = ["--format=custom", "--exclude-table-data=console_sessions", f"--file={dump}"]
        subprocess.run([pg_dump, *save, old.database_url], check=True)
    load = ["--single-transaction", "--no-owner", f"--dbname={new.database_url}", dump]
    subprocess.run([pg_restore, *load], check=True)
    continuity.check(new)
    over_data = subprocess.run([pg_restore, *load], capture_output=True)
    assert b"already exists" in over_data.stderr
