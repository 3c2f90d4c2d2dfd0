"""Promotion through a real MLflow server, and service without one."""

import dataclasses
import pickle
import socket

import pytest

from counterlend.clock import system_clock
from counterlend.errors import UnavailableError
from counterlend.registry.aliases import Aliases
from counterlend.registry.client import CHAMPION, GATE_TAG, Registry
from counterlend.releases.bundles import Sealed
from counterlend.releases.changes import history, roll_back
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from tests.support.bank import NAME, Bank, application
from tests.support.processes import Server, mlflow_server, run_json, scraped, wait_until
from tests.support.traffic import Traffic, audit


def live_version(bank):
    return history(bank.database, NAME)[-1]["model_version"]


def test_a_moved_alias_is_judged_once_and_no_request_fails(tmp_path, bundle):
    import mlflow

    with mlflow_server(tmp_path) as remote:
        settings = Settings(tmp_path / "home", tracking_uri=remote.url)
        registry, client = Registry(settings), mlflow.MlflowClient(remote.url, remote.url)
        with Bank(settings, bundle, system_clock) as bank:
            good = bank.register(registry, bundle)
            sealed, nothing = Sealed.of(bundle), {"parameters": {}, "metrics": {}, "documents": {}}
            renamed = Bundle.from_bytes(sealed.content.replace(b"vehicle_age", b"car_age"))
            cut_short = dataclasses.replace(sealed, content=sealed.content[:-9])
            (tmp_path / "model.pkl").write_bytes(pickle.dumps({"a": "model"}))
            run = client.create_run("0").info
            client.log_artifact(run.run_id, tmp_path / "model.pkl")
            refused = {
                "hash": registry.register(NAME, cut_short, **nothing),
                "car_age": bank.register(registry, renamed),
                "not a Counterlend bundle": int(
                    client.create_model_version(NAME, run.artifact_uri, run.run_id).version
                ),
            }
            with (
                Server(settings) as server,
                Traffic([server], bank.keys["admin"], callers=2, per_second=50) as load,
            ):
                load.wait_for(1)
                wait_until(lambda: registry.aliased(NAME, CHAMPION) == 1)
                registry.set_alias(NAME, CHAMPION, good)
                wait_until(lambda: [*load.acknowledged.values()][-1]["model_version"] == good)
                for cause, version in refused.items():
                    registry.set_alias(NAME, CHAMPION, version)
                    wait_until(lambda: registry.aliased(NAME, CHAMPION) == good)
                    assert cause in client.get_model_version(NAME, str(version)).tags[GATE_TAG]
                    assert cause in server.log.read_text()
                with server.client(bank.keys["admin"]) as metrics:
                    assert scraped(metrics, "releases_refused_total{.*}") == ["3.0"]
                assert run_json(settings, "promote", NAME, 1)["model_version"] == 1
                wait_until(lambda: registry.aliased(NAME, CHAMPION) == 1)
            audit(bank, load)
            assert not load.failures
            assert [row["model_version"] for row in history(bank.database, NAME)] == [1, good, 1]


def test_serving_starts_with_the_registry_hung_and_says_how_stale_it_is(tmp_path, bundle):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = Settings(tmp_path / "home", tracking_uri=uri)
        with (
            Bank(settings, bundle, system_clock) as bank,
            Server(settings, workers=1) as server,
            server.client(bank.keys["admin"]) as client,
            silent.accept()[0],
        ):
            staleness = "registry_staleness_seconds"
            before = float(wait_until(lambda: scraped(client, staleness))[0])
            assert client.post("/v1/decisions", json=application()).is_success
            wait_until(lambda: float(scraped(client, staleness)[0]) > before + 1)
            server.process.terminate()
            assert server.process.wait(60) == 0


@pytest.fixture
def embedded(sqlite_bank, bundle):
    """Version 2 is live through the alias, in the embedded registry."""
    registry = Registry(sqlite_bank.settings)
    aliases = Aliases(sqlite_bank.database, registry, sqlite_bank.actor)
    registry.set_alias(NAME, CHAMPION, sqlite_bank.register(registry, bundle))
    aliases.watch_all()
    assert live_version(sqlite_bank) == 2
    return registry, aliases


def test_the_alias_follows_what_was_released_while_the_registry_was_away(sqlite_bank, embedded):
    registry, aliases = embedded
    roll_back(sqlite_bank.database, sqlite_bank.actor, NAME)
    for _ in range(2):
        aliases.watch_all()
    assert (live_version(sqlite_bank), registry.aliased(NAME, CHAMPION)) == (1, 1)

    registry.delete(NAME, 1)
    aliases.watch_all()
    assert (live_version(sqlite_bank), registry.aliased(NAME, CHAMPION)) == (1, None)
    registry.set_alias(NAME, CHAMPION, 2)
    aliases.watch_all()
    assert live_version(sqlite_bank) == 2


def test_a_move_is_not_judged_again_because_its_tag_failed(sqlite_bank, bundle):
    class Flaky(Registry):
        def tag(self, *_):
            raise UnavailableError

    registry = Flaky(sqlite_bank.settings)
    aliases = Aliases(sqlite_bank.database, registry, sqlite_bank.actor)
    registry.set_alias(NAME, CHAMPION, sqlite_bank.register(registry, bundle))
    aliases.watch_all()
    roll_back(sqlite_bank.database, sqlite_bank.actor, NAME)
    aliases.watch_all()
    assert (live_version(sqlite_bank), registry.aliased(NAME, CHAMPION)) == (1, 1)
