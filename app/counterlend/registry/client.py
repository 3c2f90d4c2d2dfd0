"""Bundles in and out of MLflow. They are downloaded as bytes, and never loaded by MLflow."""

import counterlend.registry.environment  # noqa: F401  # isort: skip

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import filelock
import mlflow
import sqlalchemy as sa
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.time import get_current_time_millis

from counterlend.errors import NotFoundError, ReleaseRefusedError, UnavailableError
from counterlend.registry.embedded import create_store
from counterlend.releases.bundles import Sealed
from counterlend.settings import Settings

CHAMPION, CHALLENGER = "champion", "challenger"
HASH_TAG = "counterlend.sha256"
GATE_TAG = "counterlend.gate"
_FOLDER, _FILE = "model", "bundle.json"
_STORE = "mlflow.db"
_MAX_TAG = 5_000
_BUILD_SECONDS = 120


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._uri = settings.tracking_uri or f"sqlite:///{settings.in_home(_STORE)}"
        self._is_server = self._uri.startswith(("http", "databricks"))

    @cached_property
    def _client(self) -> mlflow.MlflowClient:
        if self._is_server:
            return mlflow.MlflowClient(self._uri, self._uri)
        # A store builds its tables on first use, with no lock of its own.
        with filelock.FileLock(self._settings.in_home("mlflow.lock"), timeout=_BUILD_SECONDS):
            if not (self._settings.tracking_uri or self._settings.in_home(_STORE).exists()):
                create_store(self._settings.in_home(_STORE))
            client = mlflow.MlflowClient(self._uri, self._uri)
            client.search_registered_models(max_results=1)
        return client

    def has_product(self, name: str) -> bool:
        with outages_named():
            return bool(self._client.search_registered_models(f"name = '{name}'"))

    def register(
        self,
        name: str,
        sealed: Sealed,
        *,
        parameters: Mapping[str, object],
        metrics: Mapping[str, float],
        documents: Mapping[str, str],
    ) -> int:
        """Log one run, and register its bundle as the product's next version."""
        with outages_named(), tempfile.TemporaryDirectory() as folder:
            client, now = self._client, get_current_time_millis()
            run = client.create_run(self._experiment(name)).info
            client.log_batch(
                run.run_id,
                metrics=[Metric(key, value, now, 0) for key, value in metrics.items()],
                params=[Param(key, str(value)) for key, value in parameters.items()],
            )
            Path(folder, _FOLDER).mkdir()
            Path(folder, _FOLDER, _FILE).write_bytes(sealed.content)
            for file_name, text in documents.items():
                Path(folder, file_name).write_text(text, encoding="utf-8")
            client.log_artifacts(run.run_id, folder)
            client.set_terminated(run.run_id)
            with unless("RESOURCE_ALREADY_EXISTS"):
                client.create_registered_model(name)
            source, tags = f"{run.artifact_uri}/{_FOLDER}", {HASH_TAG: sealed.sha256}
            return int(client.create_model_version(name, source, run.run_id, tags).version)

    def delete(self, name: str, version: int) -> None:
        with outages_named():
            self._client.delete_model_version(name, str(version))

    def recorded_hash(self, name: str, version: int) -> str:
        with outages_named(), unless("RESOURCE_DOES_NOT_EXIST"):
            tags = self._client.get_model_version(name, str(version)).tags
            if HASH_TAG not in tags:
                raise ReleaseRefusedError("It is not a Counterlend bundle, so it is not loaded.")
            return str(tags[HASH_TAG])
        raise NotFoundError(f"The registry has no version {version} of {name!r}.")

    def download(self, name: str, version: int) -> Sealed:
        sha256 = self.recorded_hash(name, version)
        with outages_named(), tempfile.TemporaryDirectory() as folder:
            source = self._client.get_model_version_download_uri(name, str(version))
            files = get_artifact_repository(source, self._uri, self._uri)
            if _FILE not in {Path(file.path).name for file in files.list_artifacts("")}:
                raise ReleaseRefusedError(f"Its files in the registry include no {_FILE}.")
            return Sealed(Path(files.download_artifacts(_FILE, folder)).read_bytes(), sha256)

    def aliases(self, name: str) -> dict[str, int]:
        with outages_named(), unless("RESOURCE_DOES_NOT_EXIST"):
            found = self._client.get_registered_model(name).aliases
            return {alias: int(version) for alias, version in found.items()}
        return {}

    def aliased(self, name: str, alias: str) -> int | None:
        return self.aliases(name).get(alias)

    def set_alias(self, name: str, alias: str, version: int) -> bool:
        """False when the registry does not have that version."""
        with outages_named(), unless("RESOURCE_DOES_NOT_EXIST"):
            self._client.set_registered_model_alias(name, alias, str(version))
            return True
        return False

    def tag(self, name: str, version: int, key: str, text: str) -> None:
        with outages_named(), unless("RESOURCE_DOES_NOT_EXIST"):
            self._client.set_model_version_tag(name, str(version), key, text[:_MAX_TAG])

    def _experiment(self, name: str) -> str:
        # A server chooses where artifacts go. A store would choose the working directory.
        location = None if self._is_server else self._settings.in_home("artifacts").as_uri()
        with unless("RESOURCE_ALREADY_EXISTS"):
            self._client.create_experiment(f"counterlend-{name}", location)
        experiment = self._client.get_experiment_by_name(f"counterlend-{name}")
        assert experiment is not None
        return str(experiment.experiment_id)


@contextlib.contextmanager
def unless(harmless_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != harmless_code:
            raise


@contextlib.contextmanager
def outages_named() -> Iterator[None]:
    try:
        yield
    except (MlflowException, OSError, sa.exc.DBAPIError) as error:
        # MLflow's message quotes the address, which may hold a password.
        root = error.__cause__ or error.__context__ or error
        cause = getattr(root, "error_code", type(root).__name__)
        raise UnavailableError(
            f"The MLflow registry failed ({cause}). Check MLFLOW_TRACKING_URI and its server."
        ) from error
