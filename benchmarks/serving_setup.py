"""One model of 22 features and 300 trees of depth 4, behind Counterlend and each of its peers."""

import contextlib
import json
import os
import subprocess
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
import xgboost

from benchmarks.serving_textbook import DECISIONS
from counterlend.clock import system_clock
from counterlend.settings import Settings
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend_models.arrays import expit
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from tests.support.bank import Bank
from tests.support.processes import PROGRAMS, Daemon, Server, free_port

WORKERS = 2
NAMES = ["amount", *(f"feature_{number}" for number in range(1, 22))]
PRODUCT = Product.model_validate(
    {
        "name": "benchmark",
        "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"]},
        "features": {name: {"type": "number"} for name in NAMES},
        "model": {"trees": 300, "depth": 4},
        "economics": {"amount": "amount"},
        "policy": {
            "approve_below": 0.15,
            "decline_from": 0.25,
            "rules": [
                {"name": "size", "when": "amount > 60000", "action": "refer", "reason": "Size"}
            ],
        },
        # Large enough that draws go on throughout a run.
        "holdout": {"epsilon": 0.05, "max_pd": 0.8, "max_amount": 50000, "monthly_budget": 1e9},
        "counterfactual": {"treatments": ["feature_1"]},
    }
)
_PEER_ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
}


@dataclass(frozen=True)
class Target:
    server: Daemon
    path: str
    bodies: Path
    key: str = "none"

    def load(self, *, connections: int, seconds: int) -> dict[str, float]:
        script = Path(__file__).with_name("serving_load.lua")
        options = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{script}"
        arguments = str(self.bodies), self.key, f"{uuid.uuid4().hex[:8]}-"
        command = ["wrk", *options, self.server.url + self.path, "--", *arguments]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        result: dict[str, float] = json.loads(output.splitlines()[-1])
        if result["failed"]:
            raise RuntimeError(f"{result['failed']} requests to {self.path} failed.")
        return result


def applicants(count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, len(NAMES)))
    rows[:, 0] = np.exp(9.6 + 0.5 * rows[:, 0])
    return rows.round(3)


def train() -> Bundle:
    rows, rng = applicants(20_000, seed=0), np.random.default_rng(1)
    risk = -2.2 + rows[:, 1:] @ np.linspace(0.45, 0.02, 21) + 0.3 * rows[:, 2] * rows[:, 3]
    loans = TrainingSet(dict(zip(NAMES, rows.T, strict=True)), rng.random(len(rows)) < expit(risk))
    source = {"pd_meaning": PRODUCT.outcome.pd_meaning}
    return fit_bundle(PRODUCT, loans, source=source, progress=lambda _: None)


def _bodies(path: Path, bodies: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    return path


def _features() -> list[dict[str, float]]:
    return [dict(zip(NAMES, row, strict=True)) for row in applicants(2_000, seed=2).tolist()]


def _applications() -> list[dict[str, Any]]:
    ids = {"product": PRODUCT.name, "application_id": "A-@", "applicant_id": "C-@"}
    return [ids | {"features": features} for features in _features()]


def _booster(bundle: Bundle) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(bundle.model.booster.encode()))


@contextlib.contextmanager
def counterlend(folder: Path, bundle: Bundle, url: str | None) -> Iterator[dict[str, Target]]:
    folder.mkdir()
    with Bank(Settings(folder / "home", url), bundle, system_clock) as bank:
        key = bank.keys["origination"]
    applications = _applications()
    batch = [
        row | {"application_id": f"A{n}-@", "applicant_id": f"C{n}-@"}
        for n, row in enumerate(applications[:100])
    ]
    questions = [
        {"product": PRODUCT.name, "features": row, "intervention": {"feature_1": {"by": -0.25}}}
        for row in _features()
        if abs(row["feature_1"]) < 1  # further out, some are rightly refused
    ]
    routes = {
        "decisions": ("/v1/decisions", applications),
        "batches of 100": ("/v1/decisions/batch", [{"applications": batch}]),
        "counterfactuals": ("/v1/log_counterfactual", questions),
    }
    with Server(bank.settings, WORKERS) as server:
        yield {
            name: Target(server, path, _bodies(folder / name, bodies), key)
            for name, (path, bodies) in routes.items()
        }


@contextlib.contextmanager
def mlflow_serve(folder: Path, bundle: Bundle) -> Iterator[Target]:
    import counterlend.registry.environment  # noqa: F401  # isort: skip
    import mlflow.xgboost

    model, port = folder / "mlflow-model", free_port()
    mlflow.xgboost.save_model(_booster(bundle), str(model), pip_requirements=[])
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
        bodies = [{"inputs": [[*row.values()]]} for row in _features()]
        yield Target(server, "/invocations", _bodies(folder / "mlflow-bodies", bodies))


@contextlib.contextmanager
def textbook(folder: Path, bundle: Bundle, url: str) -> Iterator[Target]:
    model, port, engine = folder / "textbook.json", free_port(), sa.create_engine(url)
    _booster(bundle).save_model(model)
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
        yield Target(server, "/v1/decisions", _bodies(folder / "textbook-bodies", _applications()))
