"""One model behind Counterlend and behind each of its peers."""

import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from benchmarks.serving_load import Target
from benchmarks.serving_shapes import USUAL, Shape, booster_of
from benchmarks.serving_textbook import DECISIONS
from counterlend.clock import system_clock
from counterlend.database.actions import Actor
from counterlend.database.migrate import open_database
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from counterlend.releases.bundles import Sealed
from counterlend.releases.changes import ModelRequest, release_model
from counterlend.releases.release import find_live_release
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from tests.support.postgres import Postgres
from tests.support.processes import PROGRAMS, Daemon, Server, free_port

WORKERS = 2
BATCH = 100
_PEER_ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
}


@dataclass(frozen=True)
class Running:
    server: Server
    keys: dict[Role, str]
    ready_seconds: float

    def targets(self, shape: Shape = USUAL) -> dict[str, Target]:
        singles = applications(shape)
        batches = [
            [
                row | {"application_id": f"A{n}-@", "applicant_id": f"C{n}-@"}
                for n, row in enumerate(singles[start : start + BATCH])
            ]
            for start in range(0, len(singles), BATCH)
        ]
        routes = {
            "decisions": ("/v1/decisions", singles),
            "batches": ("/v1/decisions/batch", [{"applications": rows} for rows in batches]),
            "counterfactuals": ("/v1/log_counterfactual", questions(shape)),
        }
        key = self.keys[Role.ORIGINATION]
        return {name: Target.of(self.server, *route, key) for name, route in routes.items()}


def applications(shape: Shape) -> list[dict[str, Any]]:
    ids = {"product": shape.name, "application_id": "A-@", "applicant_id": "C-@"}
    return [ids | {"features": features} for features in shape.features()]


def questions(shape: Shape) -> list[dict[str, Any]]:
    return [
        {"product": shape.name, "features": row, "intervention": {"feature_1": {"by": -0.25}}}
        for row in shape.features()
        if abs(row["feature_1"]) < 1  # further out, some are rightly refused
    ]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def processes_of(server: Daemon) -> list[psutil.Process]:
    leader = psutil.Process(server.process.pid)
    return [leader, *leader.children(recursive=True)]


def wait_for_idle(server: Daemon, postgres: Postgres | None = None) -> None:
    """The background process goes on importing after the start, and tallies a new log."""
    time.sleep(0.6)  # by when it has been started
    for _ in range(100):
        processes = processes_of(server) + (postgres.processes() if postgres else [])
        before = cpu_seconds(processes)
        time.sleep(0.4)
        if cpu_seconds(processes) - before < 0.035:
            return


@contextlib.contextmanager
def counterlend(settings: Settings, *bundles: Bundle) -> Iterator[Running]:
    """Use it for under a minute, after which the server starts its six-hourly reports."""
    settings.home.parent.mkdir(parents=True, exist_ok=True)
    actor = Actor("benchmark", system_clock)
    with contextlib.closing(open_database(settings)) as database:
        keys = {role: create_key(database, actor, role) for role in Role}
        for bundle in bundles:
            with database.read() as connection:
                live = find_live_release(connection, bundle.product.name)
            if live is None:
                request = ModelRequest(bundle.product.name, 1, Sealed.of(bundle))
                release_model(database, actor, request)
    started = time.perf_counter()
    with Server(settings, WORKERS) as server:
        yield Running(server, keys, time.perf_counter() - started)


@contextlib.contextmanager
def mlflow_serve(folder: Path, bundle: Bundle) -> Iterator[Target]:
    import counterlend.registry.environment  # noqa: F401  # isort: skip
    import mlflow.xgboost

    model, port = folder / "mlflow-model", free_port()
    mlflow.xgboost.save_model(booster_of(bundle), str(model), pip_requirements=[])
    options = "--port", port, "--workers", WORKERS, "--env-manager", "local"
    with Daemon(
        [PROGRAMS / "mlflow", "models", "serve", "--model-uri", model, *options],
        port=port,
        ready_path="/ping",
        log=folder / "mlflow.log",
        env=_PEER_ENVIRONMENT | {"MLFLOW_ALLOW_MODEL_CODE_EXECUTION": "true"},
        cwd=folder,
    ) as server:
        # Its quickest input format, which builds no data frame.
        bodies = [{"inputs": [[*row.values()]]} for row in USUAL.features()]
        yield Target.of(server, "/invocations", bodies)


@contextlib.contextmanager
def mlserver(
    folder: Path, bundle: Bundle, program: Path, *, batch: int, workers: int = 0, ms: int = 1
) -> Iterator[Target]:
    """With its access log, metrics and compression off. With no workers, one process does all."""
    folder, port = folder / f"mlserver-{batch}-{workers}-{ms}", free_port()
    folder.mkdir()
    booster_of(bundle).save_model(folder / "model.json")
    server_settings = {
        **{"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()},
        **{"debug": False, "metrics_endpoint": None, "gzip_enabled": False},
        "parallel_workers": workers,
    }
    model_settings = {
        "name": "model",
        "implementation": "mlserver_xgboost.XGBoostModel",
        "parameters": {"uri": "./model.json"},
        **({"max_batch_size": batch, "max_batch_time": ms / 1_000} if batch else {}),
    }
    (folder / "settings.json").write_text(json.dumps(server_settings))
    (folder / "model-settings.json").write_text(json.dumps(model_settings))
    with Daemon(
        [program, "start", folder],
        port=port,
        ready_path="/v2/models/model/ready",
        log=folder / "mlserver.log",
        env=_PEER_ENVIRONMENT,
        cwd=folder,
    ) as server:
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, USUAL.numbers]}
        bodies = [{"inputs": [tensor | {"data": [*row.values()]}]} for row in USUAL.features()]
        yield Target.of(server, "/v2/models/model/infer", bodies)


@contextlib.contextmanager
def textbook(folder: Path, bundle: Bundle, url: str) -> Iterator[Target]:
    model, port, engine = folder / "textbook.json", free_port(), sa.create_engine(url)
    booster_of(bundle).save_model(model)
    DECISIONS.create(engine)
    engine.dispose()
    options = "--factory", "--port", port, "--workers", WORKERS, "--no-access-log"
    with Daemon(
        [PROGRAMS / "uvicorn", "benchmarks.serving_textbook:create_app", *options],
        port=port,
        ready_path="/openapi.json",
        log=folder / "textbook.log",
        env=_PEER_ENVIRONMENT | {"TEXTBOOK_DATABASE_URL": url, "TEXTBOOK_MODEL": str(model)},
    ) as server:
        yield Target.of(server, "/v1/decisions", applications(USUAL))
